"""The parts of `benchmarks.sampler`."""
