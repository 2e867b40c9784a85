"""Python functions that a tape records as a whole."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsRuntimeError


def _recorded(function: Callable[..., Any], has_reverse: bool) -> Any:
    def reverse(*args: Any, **kwargs: Any) -> None:
        if wrapper.grad is None:
            raise QuadrantsRuntimeError(f"{function.__name__} has no reverse; supply one with @qd.ad.grad_for")
        wrapper.grad(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (differentiator := state.thread.differentiator) is None:
            return function(*args, **kwargs)
        undo = functools.partial(reverse, *args, **kwargs) if has_reverse else None
        return differentiator.call_replaced(functools.partial(function, *args, **kwargs), undo)

    wrapper: Any = functools.update_wrapper(call, function, updated=())
    wrapper.grad = None if has_reverse else lambda *args, **kwargs: None
    wrapper._awaits_reverse = has_reverse
    return wrapper


def grad_replaced(function: Callable[..., Any]) -> Any:
    """Make a tape call the function's own reverse, which `grad_for` supplies, in place of those of its kernels."""
    return _recorded(function, True)


def no_grad(function: Callable[..., Any]) -> Any:
    """Leave the function's kernels out of differentiation."""
    return _recorded(function, False)


def grad_for(primal: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Supply the reverse of a `grad_replaced` function. It is called with the same arguments."""

    def supply(reverse: Callable[..., Any]) -> Callable[..., Any]:
        name = getattr(primal, "__name__", repr(primal))
        if not getattr(primal, "_awaits_reverse", False):
            raise QuadrantsRuntimeError(f"{name} must be decorated with @qd.ad.grad_replaced to be given a reverse")
        if primal.grad is not None:
            raise QuadrantsRuntimeError(f"{name} already has a reverse")
        primal.grad = reverse
        return reverse

    return supply
