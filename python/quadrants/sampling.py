"""Random distributions built on `random`."""

from math import tau
from typing import Any

from quadrants.lang import ops
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.types import f32, f64, is_real, resolve


def randn(dt: Any = None) -> Any:
    """Draw from the standard normal distribution, as a float of type `dt` (by default `default_fp`)."""
    dt = resolve(float if dt is None else dt)
    if not is_real(dt):
        raise QuadrantsTypeError(f"randn needs a floating-point type, not {dt}")
    work = f64 if dt == f64 else f32
    # Box-Muller, which has no rejection loop to make lanes diverge. `random` can give 0 but never 1.
    radius = ops.sqrt(-2 * ops.log(1 - ops.random(work)))
    angle = ops.cast(tau, work) * ops.random(work)
    return ops.cast(radius * ops.cos(angle), dt)
