"""Programs that the benchmarks time as child processes, and their helpers.

Most run in the peers' environment, so none imports the harness.
"""
