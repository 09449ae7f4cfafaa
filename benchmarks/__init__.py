"""Run a script from the repository's root, as in `python -m benchmarks.speed.speed`."""
