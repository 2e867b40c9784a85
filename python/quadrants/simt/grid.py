"""All the threads of a parallel loop."""

from quadrants.lang import state


def mem_fence() -> None:
    """Make this thread's earlier writes visible to all threads before its later ones."""
    state.require_trace("qd.simt.grid.mem_fence").builder.block_operation("grid_fence")
