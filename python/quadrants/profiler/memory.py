"""What the containers take."""

import math

from quadrants.lang import state
from quadrants.profiler import records
from quadrants.storage.containers import Container


def print_memory_profiler_info() -> None:
    """Print the size of the elements of each live field and ndarray, the largest first. It needs no option."""
    rows = [
        (math.prod(each.shape + each.element_shape) * each.dtype.numpy.itemsize, each._summary())
        for each in list(state.require_program().resources)
        if isinstance(each, Container) and each._storage is not None and not getattr(each, "_is_component", False)
    ]
    print(f"Memory on {records.device_name()}: {len(rows)} arrays take {sum(size for size, _ in rows):,} bytes")
    for size, summary in sorted(rows, reverse=True):
        print(f"{size:16,}  {summary}")
