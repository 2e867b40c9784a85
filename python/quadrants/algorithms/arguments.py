"""Checks an algorithm's arguments once, so that its loops need not check each index."""

from __future__ import annotations

import operator
from typing import Any

from quadrants.lang import atomics, control, expr, ops, state, structs
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.expr import Expr
from quadrants.storage.containers import Container
from quadrants.tracer.arrays import TracedArray, TracedStructField
from quadrants.types.scalars import DataType, f32, f64, i32, i64, is_integral, is_real, resolve, u8, u16, u32, u64

UNSIGNED = {8: u8, 16: u16, 32: u32, 64: u64}
_NUMBERS = (i32, u32, f32, i64, u64, f64)


def parts_of(n: Any, length: Any) -> Any:
    """Return how many parts of `length` cover `n`, and at least one. `n + length` might overflow."""
    if isinstance(n, Expr):
        return ops.max(n - 1, 0) // length + 1
    return max(operator.index(n) - 1, 0) // length + 1


def _first_scalar(element: Any) -> Expr:
    leaf = next(structs.leaves_of(element))
    return leaf[(0,) * leaf.ndim] if leaf.ndim else leaf


class Call:
    def __init__(self, name: str, n: Any, log256_max_n: int) -> None:
        self.name = f"qd.algorithms.{name}"
        self._trace = state.require_trace(self.name)
        if self._trace.builder.depth > 0:
            raise QuadrantsSyntaxError(f"{self.name} cannot be called inside a run-time branch or loop")
        if not 1 <= operator.index(log256_max_n) <= 4:
            raise QuadrantsCompilationError(f"log256_max_n must be from 1 to 4, not {log256_max_n}")
        if isinstance(n, (TracedArray, Container)):
            n = self._traced("n", n)[()]
        self._given = expr.to_expr(n).read()
        if self._given.get_shape() or not is_integral(self._given.dtype):
            raise QuadrantsTypeError(f"'n' of {self.name} must be an integer")
        self.n = self._given.cast(i32)
        self._lengths: list[tuple[str, TracedArray, Any]] = []
        self._may_overlap = 0

    def _traced(self, role: str, value: Any) -> TracedArray:
        array = self._trace.array(value) if isinstance(value, Container) else value
        if not isinstance(array, TracedArray):
            raise QuadrantsTypeError(
                f"'{role}' of {self.name} must be a field or an ndarray, not {type(value).__name__}"
            )
        return array

    def array(self, role: str, value: Any, length: Any = None) -> TracedArray:
        """Take an array of any elements. It must have `length` of them, or `n`."""
        array = self._traced(role, value)
        if array.rank != 1:
            raise QuadrantsTypeError(f"'{role}' of {self.name} must have rank 1, not {array.rank}")
        if any(part.indices().bounds[0][0] != 0 for part in self._parts(array)):
            raise QuadrantsTypeError(f"'{role}' of {self.name} cannot have an offset")
        self._lengths.append((role, array, self.n if length is None else length))
        return array

    def _parts(self, array: TracedArray) -> list[TracedArray]:
        return [*map(self._trace.array, array._field._leaves())] if isinstance(array, TracedStructField) else [array]

    def length_of(self, array: TracedArray) -> Expr:
        return expr.to_expr(ops.min(*(part.indices().bounds[0][1] for part in self._parts(array))))

    def scalars(self, role: str, value: Any, length: Any = None, dtype: DataType | None = None) -> TracedArray:
        array = self.array(role, value, length)
        if array.element_shape or isinstance(array, TracedStructField):
            raise QuadrantsTypeError(f"'{role}' of {self.name} must hold scalars")
        if dtype not in (None, array.dtype):
            raise QuadrantsTypeError(f"'{role}' of {self.name} must hold {dtype}, not {array.dtype}")
        return array

    def integers(self, role: str, value: Any, length: Any = None, bits: int = 1) -> TracedArray:
        array = self.scalars(role, value, length)
        if not is_integral(array.dtype) or array.dtype.bits < bits:
            wanted = UNSIGNED.get(bits, "integers")
            raise QuadrantsTypeError(f"'{role}' of {self.name} must hold {wanted}, not {array.dtype}")
        return array

    def number_type(self, dtype: Any) -> DataType:
        if resolve(dtype) not in _NUMBERS:
            raise QuadrantsTypeError(f"{self.name} works on 32-bit and 64-bit numbers, not on {resolve(dtype)}")
        return resolve(dtype)

    def refuse_gradients(self) -> None:
        """Floats pass through the integer scratch, where their derivatives would be lost."""
        arrays = (part for _, array, _ in self._lengths for part in self._parts(array))
        if self._trace.differentiates and any(is_real(array.dtype) for array in arrays):
            raise QuadrantsCompilationError(f"{self.name} of floats has no gradient; call it in a kernel of its own")

    def allow_overlap(self) -> None:
        """Among the arrays taken so far. Each later one is written, and must be apart from all the others."""
        self._may_overlap = len(self._lengths)

    def check_lengths(self) -> None:
        given = self._given
        control.fail_if(
            (given < 0) | (given != self.n), f"'n' of {self.name} must be a count that fits i32, not ", given
        )
        for role, array, needed in self._lengths:
            length = self.length_of(array)
            words = f"'{role}' of {self.name} needs ", expr.to_expr(needed), " elements, but has ", length
            control.fail_if(length < needed, *words)

    def check_apart(self) -> None:
        """Addresses arrive at launch, so one thread changes the target for a moment and looks at the source."""
        for place, (role, target, _) in enumerate(self._lengths):
            if place >= self._may_overlap:
                for earlier, source, _ in self._lengths[:place]:
                    self._probe(f"'{earlier}' and '{role}'", source, target)

    def _probe(self, roles: str, source: TracedArray, target: TracedArray) -> None:
        with control.when(ops.min(self.n, self.length_of(source), self.length_of(target)) > 0):
            watched, changed = _first_scalar(source[0]), _first_scalar(target[0])
            if watched.dtype is not changed.dtype or watched.dtype.bits not in UNSIGNED:
                return
            word = UNSIGNED[watched.dtype.bits]
            before, kept = ops.bit_cast(watched, word), changed.read()
            expr.store(changed, ops.bit_cast(~before, changed.dtype))
            after = ops.bit_cast(atomics.volatile_load(watched), word)
            expr.store(changed, kept)
            control.fail_if(after != before, f"{roles} of {self.name} must be different arrays")

    def check(self) -> None:
        self.check_lengths()
        self.check_apart()
