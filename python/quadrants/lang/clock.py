"""The device's clock."""

from quadrants.lang import state
from quadrants.lang.arch import cuda
from quadrants.lang.exception import QuadrantsRuntimeError
from quadrants.lang.expr import Expr


def clock_counter() -> Expr:
    """Read an i64 count of ticks. Only differences within one thread mean anything."""
    return Expr(state.require_trace("qd.clock_counter").builder.clock())


def clock_freq_hz() -> float:
    """Return the ticks in a second, at the CUDA device's peak clock rate."""
    state.require_host("qd.clock_freq_hz")
    program = state.require_program()
    if program.gpu is None or program.config.arch is not cuda:
        raise QuadrantsRuntimeError(f"qd.clock_freq_hz needs arch=qd.cuda, not {program.config.arch.name}")
    return program.gpu.clock_kilohertz * 1e3
