"""Measure how well whole commands use this machine: one precessing run, an empty compilation cache, and a catalog."""

import csv
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness.cases import run_case
from benchmarks.harness.context import Context, check_goal, run_parts
from benchmarks.harness.paths import CATALOG, EXAMPLES, GW150914_PRECESSING
from benchmarks.harness.processes import FLEXRAY, measure_command
from benchmarks.harness.release import measure_release
from flexray.cli.exit_status import ExitStatus

_MIN_SPEEDUP = 1.8
_MAX_WORKER_MEMORY_GB = 0.6
_MAX_COMPILATION_RATIO = 25 / 65  # to the release's time
_MIN_BUSY_PERCENT = 90


def _time_precessing_run(directory: Path, core_count: int, worker_count: int) -> dict[str, Any]:
    allowed_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cpus)[:core_count])
    try:
        summary, process = run_case(GW150914_PRECESSING, directory, "--seed=1", f"--workers={worker_count}")
    finally:
        os.sched_setaffinity(0, allowed_cpus)
    return {
        "core_count": core_count,
        "worker_count": worker_count,
        "calls": summary["likelihood_calls"],
        "wall_seconds": process.wall_seconds,
        "cpu_seconds": process.cpu_seconds,
        "worker_memory_gb": process.worker_memory_gb or None,
    }


def measure_two_cores(context: Context) -> list[bool]:
    """Time precessing GW150914 on one core and on two in `context`, and return whether each goal is met."""
    run_case(GW150914_PRECESSING, context.output_directory / "warm-up", "--effective-samples=100", "--max-calls=3500")
    runs = []
    for core_count, worker_count in (1, 0), (1, 1), (2, 2):
        name = f"workers-{worker_count}"
        compute = partial(_time_precessing_run, context.output_directory / name, core_count, worker_count)
        runs.append(context.load_or_compute(name, compute))
    parallel_run = runs[-1]
    rows = [run | {"relative_seconds": run["wall_seconds"] / parallel_run["wall_seconds"]} for run in runs]
    context.record("scaling", rows)
    speedup = min(row["relative_seconds"] for row in rows[:-1])
    return [
        check_goal(f"two workers are {_MIN_SPEEDUP} times as fast as one core: {speedup:.2f}", speedup >= _MIN_SPEEDUP),
        check_goal(
            f"a worker takes under {_MAX_WORKER_MEMORY_GB} GB", parallel_run["worker_memory_gb"] < _MAX_WORKER_MEMORY_GB
        ),
    ]


def _time_first_runs(context: Context, is_release: bool) -> dict[str, float]:
    """Return the wall times of the demo with an empty compilation cache, and then with the cache that it has filled."""
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        for name in "cold_seconds", "warm_seconds":
            arguments = ["run", EXAMPLES / "demo.toml", "--seed=1", "--outdir", Path(directory) / name]
            environment = {"NUMBA_CACHE_DIR": directory}
            if is_release:
                process = measure_release(context.output_directory, *arguments, environment=environment)
            else:
                process = measure_command([*FLEXRAY, *arguments], environment=environment)
            seconds[name] = process.wall_seconds
    return seconds | {"compilation_seconds": seconds["cold_seconds"] - seconds["warm_seconds"]}


def measure_compilation(context: Context) -> list[bool]:
    """Time the first run on a machine in `context`, against the release's, and return whether its goal is met."""
    rows = [
        {"label": label, **context.load_or_compute(f"first-{name}", partial(_time_first_runs, context, is_release))}
        for label, name, is_release in (("flexray", "flexray", False), ("Release 0.1.0", "release", True))
    ]
    context.record("compilation", rows)
    ratio = rows[0]["compilation_seconds"] / rows[1]["compilation_seconds"]
    description = f"compiling takes at most {_MAX_COMPILATION_RATIO:.2f} of the release's time: {ratio:.2f}"
    return [check_goal(description, ratio <= _MAX_COMPILATION_RATIO)]


def measure_catalog(context: Context) -> list[bool]:
    """Run the aligned catalog and one invalid case as one command in `context`, and return whether each goal is met."""
    case_paths = sorted(CATALOG.glob("*/aligned.toml"))
    invalid_path = context.output_directory / "invalid.toml"
    invalid_path.write_text("[data]\n")
    # Only an uninterrupted command shows how busy the cores are, so this part does not resume.
    directory = Path(tempfile.mkdtemp(prefix="catalog-", dir=context.output_directory))
    command = [*FLEXRAY, "run", case_paths[0], invalid_path, *case_paths[1:], "--seed=1", "--outdir", directory]
    process = measure_command(command, expected_statuses=[ExitStatus.INPUT_ERROR])
    with (directory / "catalog.csv").open() as file:
        statuses = [row["status"] for row in csv.DictReader(file)]
    row = {
        "label": f"{len(case_paths)} events and one invalid case",
        "converged_count": statuses.count("converged"),
        "failed_count": statuses.count("failed"),
        "busy_percent": 100 * process.cpu_seconds / process.wall_seconds / len(os.sched_getaffinity(0)),
        **process.get_costs(),
    }
    context.record("catalog_command", [row])
    return [
        check_goal(
            "only the invalid case fails", (row["converged_count"], row["failed_count"]) == (len(case_paths), 1)
        ),
        check_goal(f"the cores are at least {_MIN_BUSY_PERCENT}% busy", row["busy_percent"] >= _MIN_BUSY_PERCENT),
    ]


PARTS = {"two_cores": measure_two_cores, "compilation": measure_compilation, "catalog": measure_catalog}

if __name__ == "__main__":
    sys.exit(run_parts(__doc__, PARTS))
