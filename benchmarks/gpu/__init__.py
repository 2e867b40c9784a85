"""GPU benchmarks beside hand-written CUDA. From `benchmarks/`, run `python -m gpu`."""
