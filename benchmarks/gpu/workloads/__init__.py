"""Each workload is a module here, with its hand-written CUDA in the `.cu` file of the same name."""
