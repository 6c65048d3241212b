"""The benchmarks of docs/benchmarks.md. Run each from the repository root, as `python -m benchmarks.NAME`."""
