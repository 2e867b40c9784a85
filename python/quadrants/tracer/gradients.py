"""`qd.stop_grad`."""

from typing import Any

from quadrants.lang import state
from quadrants.lang.exception import QuadrantsTypeError
from quadrants.storage.containers import Container
from quadrants.storage.fields import whole_of
from quadrants.storage.struct_fields import StructField
from quadrants.tracer.arrays import TracedArray


def stop_grad(array: Any) -> None:
    """Treat a field or ndarray as a constant in the innermost run-time branch or loop body, or else in the kernel."""
    trace = state.require_trace("qd.stop_grad")
    if isinstance(array, StructField):
        for leaf in array._leaves():
            stop_grad(leaf)
        return
    if isinstance(array, Container) and whole_of(array) is array:
        array = trace.array(array)
    if not isinstance(array, TracedArray):
        raise QuadrantsTypeError("qd.stop_grad needs a whole field or ndarray")
    if trace.differentiates:
        trace.builder.stop_gradient(array.id)
