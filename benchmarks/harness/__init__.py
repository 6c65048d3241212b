"""Code that the benchmarks share: arguments, process measurement, cases and result files."""
