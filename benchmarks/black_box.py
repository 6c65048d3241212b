"""Sample GW150914 as a black box in nine parameters.

First flexray, nautilus and nessai sample one bilby likelihood, each in one process, with bilby's distance table
already built. Then five seeds of flexray's command are compared with the reference posterior.
"""

import math
import sys
from pathlib import Path

from benchmarks.harness.cases import compare_with_reference, run_case, write_case_variant
from benchmarks.harness.context import Context, build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import GW150914_ALIGNED
from benchmarks.harness.processes import ProcessResult, measure_driver, parse_sampler_output
from benchmarks.harness.results import Figures, to_lower_bound, to_range

_SEEDS = (1, 2, 3, 4, 5)
_NESSAI_MAX_CPU_SECONDS = 720  # stopping it gives a lower bound on its cost
_MIN_SPEEDUP = 5
_MAX_CALLS = 45_000


def _run_driver(context: Context, sampler: str, python: str | Path, max_cpu_seconds: float = math.inf) -> ProcessResult:
    return measure_driver(
        "black_box_sampler",
        sampler,
        GW150914_ALIGNED,
        python=python,
        working_directory=context.output_directory,
        max_cpu_seconds=max_cpu_seconds,
    )


def _time_sampler(
    context: Context, sampler: str, python: str | Path, max_cpu_seconds: float = math.inf
) -> dict[str, float]:
    return context.load_or_compute(
        sampler, lambda: parse_sampler_output(_run_driver(context, sampler, python, max_cpu_seconds))
    )


def _build_row(label: str, run: dict[str, float]) -> Figures:
    was_stopped = math.isnan(run["calls"])
    return {
        "label": label,
        "calls": run["calls"],
        "cpu_seconds": to_lower_bound(run["cpu_seconds"]) if was_stopped else run["cpu_seconds"],
        "log_bayes_factor": run["log_evidence"],
    }


def run_seeds(context: Context) -> tuple[Figures, list[bool]]:
    """Run the command with each seed in `context`, and return their row and whether each meets its goal."""
    case_path = context.output_directory / "black-box.toml"
    write_case_variant(GW150914_ALIGNED, case_path, sampler_options='path = "black-box"')
    summaries = []
    divergences = []
    goals_met = []
    for seed in _SEEDS:
        run_directory = context.output_directory / f"seed-{seed}"
        summary, _ = run_case(case_path, run_directory, f"--seed={seed}")
        comparison = compare_with_reference(run_directory / "result.hdf5", GW150914_ALIGNED)
        calls = summary["likelihood_calls"]
        goals_met.append(
            check_goal(
                f"seed {seed} converges within {_MAX_CALLS:,} calls: {calls:,} calls, {comparison.description}",
                summary["converged"] and comparison.passed and calls <= _MAX_CALLS,
            )
        )
        summaries.append(summary)
        divergences.append(comparison.max_jsd_mnat)
    row = {
        "label": "flexray's command, seeds 1 to 5",
        "calls": [summary["likelihood_calls"] for summary in summaries],
        "cpu_seconds": [summary["cpu_seconds"] for summary in summaries],
        "log_bayes_factor": to_range(summary["log_bayes_factor"] for summary in summaries),
        "max_jsd_mnat": divergences,
    }
    return row, goals_met


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args(), needs_peers=True)
    _run_driver(context, "none", context.peers_python)  # builds the distance table
    nautilus_run = _time_sampler(context, "nautilus", context.peers_python)
    nessai_run = _time_sampler(context, "nessai", context.peers_python, _NESSAI_MAX_CPU_SECONDS)
    flexray_run = _time_sampler(context, "flexray", sys.executable)
    speedup = min(nautilus_run["cpu_seconds"], nessai_run["cpu_seconds"]) / flexray_run["cpu_seconds"]
    is_fast = check_goal(
        f"at least {_MIN_SPEEDUP} times less CPU time than the faster peer: {speedup:.1f}", speedup >= _MIN_SPEEDUP
    )
    seeds_row, seed_goals_met = run_seeds(context)

    context.record("black_box", [_build_row("flexray in one process", flexray_run), seeds_row], part="flexray")
    peer_rows = [
        _build_row("nautilus, 2,000 live points", nautilus_run),
        _build_row("nessai, 1,000 live points", nessai_run),
    ]
    context.record("black_box", peer_rows, part="peers", used_peers=True)
    return get_exit_status([is_fast, *seed_goals_met])


if __name__ == "__main__":
    sys.exit(main())
