"""Measure strong scaling: time one case, as a whole command, on decreasing numbers of workers."""

import logging
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from flexray.config.templates import build_benchmark_table, format_case
from flexray.errors import InputError, RunError
from flexray.execution.executor import MAX_WORKERS, Resources
from flexray.execution.hardware import discover_hardware
from flexray.results.outputs import get_versions
from flexray.results.run_directory import RunDirectory
from flexray.results.scaling import ScalingRun, validate_scaling_files, write_scaling_files
from flexray.results.summary import read_summary
from flexray.sampler.settings import validate_integer
from flexray.storage.files import translate_write_errors

__all__ = ["measure_scaling"]

logger = logging.getLogger("flexray")

_WARM_UP_OPTIONS = ("--max-calls=4000", "--effective-samples=100")  # reaches the compiled code of every stage
_FINISHED_STATUSES = (0, 3)
_INPUT_ERROR_STATUS = 2


def _time_run(case_path: Path, directory: Path, resources: Resources, options: Sequence[str]) -> ScalingRun:
    """Time `flexray run` in a temporary subdirectory of `directory`. A local run is confined to its workers' cores."""
    options = [*options, *([f"--workers={resources.workers}"] if resources.workers else [])]
    set_affinity = None
    if resources.address:
        options += [f"--address={resources.address}", f"--nodes={resources.nodes}", f"--wait={resources.wait}"]
    elif resources.workers:
        cpus = [cpu for core in discover_hardware().cores[: resources.workers] for cpu in core.cpus]
        set_affinity = partial(os.sched_setaffinity, 0, cpus)
    with tempfile.TemporaryDirectory(dir=directory) as run_directory:
        command = [sys.executable, "-m", "flexray", "run", str(case_path), f"--outdir={run_directory}", *options]
        start_time = time.perf_counter()
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", preexec_fn=set_affinity)
        wall_seconds = time.perf_counter() - start_time
        if process.returncode not in _FINISHED_STATUSES:
            error_class = InputError if process.returncode == _INPUT_ERROR_STATUS else RunError
            raise error_class(f"A run ended with status {process.returncode}:\n{process.stderr.strip()}")
        return ScalingRun(read_summary(RunDirectory(Path(run_directory)).summary), wall_seconds)


def _describe_environment() -> dict[str, str]:
    hardware = discover_hardware()
    description = f"{len(hardware.cores)} {get_host_cpu_name()} cores, {hardware.memory_bytes / 2**30:.0f} GiB"
    return {"driver's node": description, "system": platform.platform(), **get_versions()}


def measure_scaling(
    case_path: Path | None, directory: Path, worker_counts: Sequence[int], resources: Resources, options: Sequence[str]
) -> tuple[list[ScalingRun], str]:
    """Time the runs, and return them with their table. The table and its plot are written after each.

    Parameters
    ----------
    case_path : Path or None
        The default is a precessing injection.
    directory : Path
    worker_counts : sequence of int
        By default: all that are available, and then the powers of two below that.
    resources : Resources
        The cluster. Its number of workers is ignored.
    options : sequence of str
        Further options of `flexray run`.
    """
    for count in worker_counts:
        validate_integer("--workers", count, 1, MAX_WORKERS)
    validate_scaling_files(directory)
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as case_directory:
        if case_path is None:
            case_path = Path(case_directory) / "benchmark.toml"
            case_path.write_text(format_case(build_benchmark_table()), encoding="utf-8")
        time_run = partial(_time_run, case_path.absolute(), directory)
        logger.info("Warming the caches with a short run")
        capacity = time_run(resources, _WARM_UP_OPTIONS).summary["workers"]
        default_counts = [capacity, *(2**exponent for exponent in range((capacity - 1).bit_length()))]
        runs: list[ScalingRun] = []
        for count in sorted(set(worker_counts or default_counts), reverse=True):
            runs.insert(0, time_run(replace(resources, workers=count), ["--seed=1", *options]))
            logger.info(f"--workers {count} takes {runs[0].wall_seconds:,.1f} s")
            table = write_scaling_files(directory, runs, _describe_environment())
    return runs, table
