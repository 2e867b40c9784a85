"""`@qd.perf_dispatch`: call whichever of several implementations has proved fastest."""

from __future__ import annotations

import functools
import inspect
import math
import os
import time
import types
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from quadrants.lang import session, state
from quadrants.lang.exception import QuadrantsRuntimeError, QuadrantsSyntaxError

Candidate = Callable[..., Any]
Registered = TypeVar("Registered", bound=Candidate)

DEFAULT_REPEAT_COUNT = 300
# Past this many geometries, the oldest is forgotten.
MAX_GEOMETRIES = 4096


class _Contest:
    """Candidates take turns, first untimed and then timed. The winner serves until the contest is due again."""

    def __init__(self, candidates: Sequence[Candidate], untimed_rounds: int) -> None:
        self.candidates = candidates
        self.turn = -untimed_rounds * len(candidates)  # The timed turns count from 0.
        self.seconds = [0.0] * len(candidates)
        self.winner: Candidate | None = None
        self.calls_left = math.inf
        self.deadline: float | None = None


class PerformanceDispatcher:
    def __init__(
        self,
        prototype: Callable[..., Any],
        geometry_of: Callable[..., Hashable],
        first_warmup: int,
        warmup: int,
        active: int,
        repeat_after_count: int,
        repeat_after_seconds: float,
    ) -> None:
        functools.update_wrapper(self, prototype)
        self._name = prototype.__name__
        self._parameters = list(inspect.signature(prototype).parameters)
        self._geometry_of = geometry_of
        self._first_warmup, self._warmup, self._active = first_warmup, warmup, active
        self._repeat_after_count, self._repeat_after_seconds = repeat_after_count, repeat_after_seconds
        self._forced = _forced_choices().get(self._name)
        self._candidates: list[tuple[Candidate, Callable[..., Any] | None]] = []
        self._contests: dict[int, _Contest] = {}

    def __repr__(self) -> str:
        return f"<perf_dispatch {self._name}>"

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def register(
        self, implementation: Registered | None = None, *, is_compatible: Callable[..., Any] | None = None
    ) -> Any:
        """Add a kernel or Python function as a candidate, for the calls that `is_compatible` accepts."""
        if implementation is None:
            return functools.partial(self.register, is_compatible=is_compatible)
        parameters = list(inspect.signature(implementation).parameters)
        if parameters != self._parameters:
            raise QuadrantsSyntaxError(
                f"{_name_of(implementation)}({', '.join(parameters)}) must have the same parameters as its prototype "
                f"{self._name}({', '.join(self._parameters)})"
            )
        self._candidates.append((implementation, is_compatible))
        return implementation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        compatible = []
        for candidate, is_compatible in self._candidates:
            if is_compatible is None or is_compatible(*args, **kwargs):
                compatible.append(candidate)
        if self._forced is not None:
            compatible = self._only_forced(compatible)
        # A geometry may be costly to hash, and a lone candidate needs none.
        if len(compatible) == 1:
            return compatible[0](*args, **kwargs)
        # Only the hash is kept, so that no argument is. A collision can cost time, but never changes a result.
        geometry = hash((self._geometry_of(*args, **kwargs), *map(id, compatible)))
        contest = self._contests.get(geometry)
        if contest is None:
            contest = self._begin(geometry, compatible, self._first_warmup)
        elif contest.winner is not None:
            if contest.calls_left > 0 and (contest.deadline is None or time.perf_counter() < contest.deadline):
                contest.calls_left -= 1
                return contest.winner(*args, **kwargs)
            contest = self._begin(geometry, compatible, self._warmup)
        return self._take_turn(contest, args, kwargs)

    def _only_forced(self, compatible: list[Candidate]) -> list[Candidate]:
        if chosen := [candidate for candidate in compatible if _name_of(candidate) == self._forced]:
            return chosen[:1]
        message = (
            f"QD_PERFDISPATCH_FORCE is ignored: {self._name} has no compatible candidate named {self._forced}, "
            f"only {', '.join(map(_name_of, compatible))}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return compatible

    def _begin(self, geometry: int, candidates: list[Candidate], untimed_rounds: int) -> _Contest:
        if not candidates:
            raise QuadrantsRuntimeError(
                f"{self._name} has no candidate that is compatible with these arguments, among "
                f"{len(self._candidates)} registered"
            )
        if state.program is not None:
            state.program.resources.add(self)
        if geometry not in self._contests and len(self._contests) >= MAX_GEOMETRIES:
            self._contests.pop(next(iter(self._contests)), None)
        contest = self._contests[geometry] = _Contest(candidates, untimed_rounds)
        return contest

    def _take_turn(self, contest: _Contest, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        turn, count = contest.turn, len(contest.candidates)
        candidate = contest.candidates[turn % count]
        if turn < 0:
            result = candidate(*args, **kwargs)
        else:
            start = _time_when_idle()
            result = candidate(*args, **kwargs)
            contest.seconds[turn % count] += _time_when_idle() - start
        contest.turn = turn + 1
        if contest.turn == self._active * count:
            contest.calls_left = self._repeat_after_count or math.inf
            if self._repeat_after_seconds:
                contest.deadline = time.perf_counter() + self._repeat_after_seconds
            contest.winner = contest.candidates[contest.seconds.index(min(contest.seconds))]
        return result

    def _release(self) -> None:
        """The next program may have another device, and compiles its kernels again."""
        self._contests = {}


def _time_when_idle() -> float:
    if state.program is not None:
        session.sync()
    return time.perf_counter()


def _name_of(candidate: Candidate) -> str:
    return getattr(candidate, "__name__", repr(candidate))


def _forced_choices() -> dict[str, str]:
    entries = [entry.split(":") for entry in os.environ.get("QD_PERFDISPATCH_FORCE", "").split(",") if entry.strip()]
    for entry in entries:
        if len(entry) != 2:
            raise ValueError(f"QD_PERFDISPATCH_FORCE must list prototype:candidate pairs, not {':'.join(entry)!r}")
    return {prototype.strip(): candidate.strip() for prototype, candidate in entries}


def perf_dispatch(
    *,
    get_geometry_hash: Callable[..., Hashable],
    first_warmup: int = 1,
    warmup: int = 0,
    active: int = 1,
    repeat_after_count: int | None = None,
    repeat_after_seconds: float | None = None,
) -> Callable[[Callable[..., Any]], PerformanceDispatcher]:
    """Turn a function with no body into one that calls the fastest of the candidates that are registered with it.

    Each geometry has a contest of its own, in which each candidate gets `first_warmup` untimed calls and then `active`
    timed ones. It recurs, with `warmup` untimed calls, after that many calls or seconds: by default, 300 calls.
    """
    if repeat_after_count is None and repeat_after_seconds is None:
        repeat_after_count = DEFAULT_REPEAT_COUNT
    count, seconds = repeat_after_count or 0, repeat_after_seconds or 0
    for name, value, least in (("first_warmup", first_warmup, 0), ("warmup", warmup, 0), ("active", active, 1)):
        if not isinstance(value, int) or value < least:
            raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    if count < 0 or seconds < 0:
        raise ValueError("repeat_after_count and repeat_after_seconds cannot be negative")
    return lambda prototype: PerformanceDispatcher(
        prototype, get_geometry_hash, first_warmup, warmup, active, count, seconds
    )
