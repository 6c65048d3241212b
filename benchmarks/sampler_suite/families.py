"""Ten members of each analytic family, against their known evidences and against nautilus."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.drivers.families import FAMILIES
from benchmarks.harness.context import Context, check_goal
from benchmarks.harness.processes import measure_driver, parse_sampler_output
from benchmarks.harness.results import Figures, to_lower_bound, to_range
from benchmarks.sampler_suite.runs import is_wrong, run_jobs, run_member

_SEEDS = range(1, 11)  # odd seeds are for tuning, and even ones for reporting
_NAUTILUS_SEED = 5  # of the median dimension; nautilus is too slow to run all
_NAUTILUS_CALL_FACTOR = 2.05  # the goal is that it needs twice flexray's calls, so it is stopped just beyond that


def _run_members(context: Context, seeds: Iterable[int]) -> dict[str, dict[str, Any]]:
    jobs = {f"{family}-{seed}": partial(run_member, family, seed, {}) for seed in seeds for family in FAMILIES}
    return run_jobs(context, jobs)


def _get_normalized_errors(runs: Iterable[dict[str, Any]]) -> np.ndarray:
    """A lost mode is counted separately, since the quoted error does not claim to cover it."""
    return np.array(
        [run["offset"] / run["log_evidence_error"] for run in runs if run["converged"] and not is_wrong(run)]
    )


def _summarize_runs(label: str, runs: list[dict[str, Any]]) -> Figures:
    normalized_errors = _get_normalized_errors(runs)
    return {
        "label": label,
        "dimensions": to_range(run["dimensions"] for run in runs),
        "run_count": len(runs),
        "converged_count": sum(run["converged"] for run in runs),
        "wrong_count": sum(map(is_wrong, runs)),
        "calls": np.median([run["calls"] for run in runs]),
        "max_calls": max(run["calls"] for run in runs),
        "cpu_seconds": np.median([run["cpu_seconds"] for run in runs]),
        "error_mean": normalized_errors.mean(),
        "error_deviation": normalized_errors.std(ddof=1),
    }


def run_families(context: Context) -> list[bool]:
    """Run and record all members in `context`, and return whether each goal is met."""
    runs = _run_members(context, _SEEDS)
    rows = [_summarize_runs(family, [runs[f"{family}-{seed}"] for seed in _SEEDS]) for family in FAMILIES]
    for label, seeds in ("All odd seeds", _SEEDS[::2]), ("All even seeds", _SEEDS[1::2]), ("All", _SEEDS):
        rows.append(_summarize_runs(label, [runs[f"{family}-{seed}"] for family in FAMILIES for seed in seeds]))
    context.record("families", rows)
    total = rows[-1]
    wrong_names = [name for name, run in runs.items() if is_wrong(run)]
    return [
        check_goal(f"no converged run is wrong: {', '.join(wrong_names) or 'none is'}", not wrong_names),
        check_goal("at least 95% of the runs converge", total["converged_count"] >= 0.95 * len(runs)),
        check_goal("the normalized error of ln Z has a mean within 0.3 of zero", abs(total["error_mean"]) <= 0.3),
        check_goal("its standard deviation is from 0.7 to 1.4", 0.7 <= total["error_deviation"] <= 1.4),
    ]


def _run_nautilus(context: Context, family: str, max_calls: int) -> dict[str, float]:
    process = measure_driver("nautilus_analytic", family, _NAUTILUS_SEED, max_calls, python=context.peers_python)
    return parse_sampler_output(process) | {"max_calls": max_calls}


def compare_with_nautilus(context: Context, families: Sequence[str] = tuple(FAMILIES)) -> list[bool]:
    """Run nautilus on one member of each of `families` in `context`. Return whether flexray takes half its calls."""
    runs = _run_members(context, _SEEDS)
    calls = {family: runs[f"{family}-{_NAUTILUS_SEED}"]["calls"] for family in families}
    medians = {family: np.median([runs[f"{family}-{seed}"]["calls"] for seed in _SEEDS]) for family in families}
    jobs = {
        f"nautilus-{family}": partial(
            _run_nautilus, context, family, int(_NAUTILUS_CALL_FACTOR * max(calls[family], medians[family]))
        )
        for family in families
    }
    rows = []
    goals_met = []
    for family, run in zip(families, run_jobs(context, jobs).values(), strict=True):
        was_stopped = run["calls"] >= run["max_calls"]
        rows.append(
            {
                "label": family,
                "dimensions": runs[f"{family}-{_NAUTILUS_SEED}"]["dimensions"],
                "calls": calls[family],
                "nautilus_calls": to_lower_bound(run["calls"]) if was_stopped else run["calls"],
            }
        )
        is_met = max(calls[family], medians[family]) <= run["calls"] / 2
        goals_met.append(check_goal(f"{family}: this member and the median take half of nautilus's calls", is_met))
    context.record("nautilus", rows, used_peers=True)
    return goals_met
