"""The parts of `./dev`."""
