"""One workload a file; `run.py` finds them by listing this folder."""
