"""Runs the Genesis physics engine on upstream and on this project, and compares trajectories and clocks."""
