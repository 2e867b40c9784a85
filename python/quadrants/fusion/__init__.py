"""`@qd.fuse`: records a function on placeholder arrays, and runs the graph as kernels."""
