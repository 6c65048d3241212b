"""Time whole runs of the demo, by interface and by size.

The baseline is the CPU time of one bilby waveform per effective sample.
"""

import json
import logging
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.drivers.python_interface import build_flexray_likelihood
from benchmarks.harness.cases import run_case
from benchmarks.harness.context import Context, build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import EXAMPLES
from benchmarks.harness.processes import measure_driver
from benchmarks.harness.results import to_range
from flexray.execution.logs import suppress_bilby_logs
from flexray.models.priors.transform import PriorTransform, split_rows

_DETECTORS = ("H1", "L1", "V1", "K1", "A1")
_TIMED_WAVEFORM_COUNT = 200
_MAX_COST_RATIO = 10


class Configuration(NamedTuple):
    """One row of the table. `duration` is in seconds, and the defaults are those of the demo."""

    interface: str = "Command"
    detector_count: int = 2
    duration: int = 4
    effective_samples: int = 5000


CONFIGURATIONS = (
    Configuration(),
    *(Configuration(detector_count=count) for count in (1, 3, 5)),
    *(Configuration(duration=duration) for duration in (32, 128)),
    *(
        Configuration(interface=interface, effective_samples=count)
        for interface in ("Command", "Python", "Plug-in")
        for count in (1000, 50_000)
    ),
)


def write_case(configuration: Configuration, case_path: Path) -> None:
    """Write the demo to `case_path`, with the detectors and the duration of `configuration`."""
    demo = (EXAMPLES / "demo.toml").read_text()
    header = demo[: demo.index("[data.H1]")].replace("duration = 4", f"duration = {configuration.duration}")
    detector_names = _DETECTORS[: configuration.detector_count]
    detector_tables = "".join(f'[data.{name}]\ncurve = "aLIGO_early"\n' for name in detector_names)
    prior_path = json.dumps(str(EXAMPLES / "aligned.prior"))
    footer = demo[demo.index("[injection]") :].replace('"aligned.prior"', prior_path)
    case_path.write_text(header + detector_tables + footer)


def time_waveform(case_path: Path) -> float:
    """Return the mean CPU seconds of one bilby waveform of the case at `case_path`."""
    likelihood, priors = build_flexray_likelihood(case_path)
    points = split_rows(PriorTransform(priors).get_test_samples(_TIMED_WAVEFORM_COUNT))
    start_time = time.process_time()
    for point in points:
        likelihood.waveform_generator.frequency_domain_strain(point)
    return (time.process_time() - start_time) / len(points)


def time_run(configuration: Configuration, run_directory: Path) -> dict[str, Any]:
    """Run `configuration` in `run_directory`, and return its costs and whether it converged."""
    case_path = run_directory.with_suffix(".toml")
    write_case(configuration, case_path)
    options = ("--seed=1", f"--effective-samples={configuration.effective_samples}")
    if configuration.interface == "Command":
        _, process = run_case(case_path, run_directory, *options)
    else:
        interface = "python" if configuration.interface == "Python" else "plugin"
        process = measure_driver("python_interface", interface, case_path, run_directory, *options, single_thread=False)
    summary_path = next(run_directory.rglob("summary.json"))  # the plug-in writes to a subdirectory
    summary = json.loads(summary_path.read_text())
    return {
        **process.get_costs(),
        "converged": summary["converged"],
        "calls": summary["likelihood_calls"],
        "baseline_seconds": configuration.effective_samples * time_waveform(case_path),
    }


def _record_runs(context: Context, runs: dict[Configuration, dict[str, Any]]) -> None:
    field_names = ("calls", "wall_seconds", "cpu_seconds", "baseline_seconds")
    rows = [configuration._asdict() | {name: run[name] for name in field_names} for configuration, run in runs.items()]
    context.record("timing", rows, overall={"memory_gb": to_range(run["memory_gb"] for run in runs.values())})


def _check_cost_ratio(description: str, large_run: dict[str, Any], default_run: dict[str, Any]) -> bool:
    cpu_ratio = large_run["cpu_seconds"] / default_run["cpu_seconds"]
    memory_ratio = large_run["memory_gb"] / default_run["memory_gb"]
    return check_goal(
        f"{description}: {cpu_ratio:.1f} times the CPU time, {memory_ratio:.1f} times the memory",
        max(cpu_ratio, memory_ratio) <= _MAX_COST_RATIO,
    )


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args())
    suppress_bilby_logs(logging.ERROR)
    runs = {}
    for configuration in CONFIGURATIONS:
        name = "-".join(map(str, configuration))
        compute = partial(time_run, configuration, context.output_directory / name)
        runs[configuration] = context.load_or_compute(name, compute)
    _record_runs(context, runs)
    default_run = runs[Configuration()]
    goals_met = [
        check_goal("all runs converge", all(run["converged"] for run in runs.values())),
        _check_cost_ratio("10 times the samples", runs[Configuration(effective_samples=50_000)], default_run),
        _check_cost_ratio("32 times the duration", runs[Configuration(duration=128)], default_run),
    ]
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
