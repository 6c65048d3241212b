"""Real events: 66 with aligned spins, and 12 of them with precession."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import flexray
from benchmarks.harness.context import Context, check_goal
from benchmarks.harness.paths import CATALOG
from benchmarks.harness.results import Figures
from benchmarks.sampler_suite.runs import run_jobs
from flexray.execution.executor import Resources
from flexray.results.comparison import compare_results
from flexray.workflows.batch import run_batch
from flexray.workflows.tasks import plan_tasks

_MIN_COMPARED_SNR = 12
_COMPARED_NAMES = {
    "aligned": ("chirp_mass_source", "chi_eff", "luminosity_distance"),
    "precessing": ("chirp_mass_source", "mass_2_source", "chi_eff"),
}
_MAX_PRECESSING_CALLS = 50_000
_OVERRIDES = {"aligned": {}, "precessing": {"max_calls": _MAX_PRECESSING_CALLS}}  # a longer run misses its goal anyway
_REPEATED_COUNT = 10
_REPEATED_PRECESSING_EVENTS = ["GW190412", "GW190814"]
_PRECESSING_EVENTS = [
    *_REPEATED_PRECESSING_EVENTS,
    *("GW150914", "GW151226", "GW170729", "GW170814", "GW190517_055101", "GW190519_153544"),
    *("GW191109_010717", "GW191216_213338", "GW200129_065458", "GW200322_091133"),
]


def _run_event(event: str, case_name: str, seed: int, output_directory: Path) -> dict[str, Any]:
    (task,) = plan_tasks(
        [CATALOG / event / f"{case_name}.toml"], output_directory, {"seed": seed} | _OVERRIDES[case_name]
    )
    list(run_batch([replace(task, write_plots=False)], Resources(workers=0)))
    run = flexray.load(output_directory)
    published = json.loads((CATALOG / event / "published.json").read_text())
    outliers = []
    for name in _COMPARED_NAMES[case_name] if published["network_snr"] > _MIN_COMPARED_SNR else ():
        lower, _, upper = published["percentiles_5_50_95"][name]
        if not lower <= (median := run.result.posterior[name].median()) <= upper:
            outliers.append(f"{event} has {name} = {median:.4g}, outside {lower:g} to {upper:g}")
    return {
        "converged": run.converged,
        "calls": run.summary["likelihood_calls"],
        "cpu_seconds": run.summary["cpu_seconds"],
        "effective_samples": run.summary["effective_samples"],
        "log_bayes_factor": run.summary["log_bayes_factor"],
        "log_evidence_error": run.summary["log_evidence_error"],
        "outliers": outliers,
    }


def _run_events(context: Context, events: list[str], case_name: str, seed: int) -> dict[str, dict[str, Any]]:
    names = [f"{event}-{case_name}-{seed}" for event in events]
    jobs = {
        name: partial(_run_event, event, case_name, seed, context.output_directory / name)
        for name, event in zip(names, events, strict=True)
    }
    return dict(zip(events, run_jobs(context, jobs).values(), strict=True))


def _summarize_runs(label: str, runs: list[dict[str, Any]]) -> Figures:
    calls = [run["calls"] for run in runs]
    return {
        "label": label,
        "run_count": len(runs),
        "converged_count": sum(run["converged"] for run in runs),
        "calls": np.median(calls),
        "percentile_90_calls": np.percentile(calls, 90, method="higher"),
        "max_calls": max(calls),
        "cpu_seconds": np.median([run["cpu_seconds"] for run in runs]),
        "max_cpu_seconds": max(run["cpu_seconds"] for run in runs),
        "log_evidence_error": np.median([run["log_evidence_error"] for run in runs]),
    }


def _compare_runs(
    context: Context, runs: dict[str, dict[str, Any]], case_name: str, repeated_events: list[str]
) -> tuple[Figures, list[bool]]:
    """Compare two seeds of `repeated_events`, and `runs` with the published intervals. Return figures and goals."""
    agreements = {}
    for event in repeated_events:
        directories = [context.output_directory / f"{event}-{case_name}-{seed}" for seed in (1, 2)]
        agreements[event] = compare_results(*(flexray.load(directory).result for directory in directories))
    disagreeing_events = [event for event, agreement in agreements.items() if not agreement.is_within_tolerance]
    outliers = [outlier for run in runs.values() for outlier in run["outliers"]]
    overall = {
        "agreeing_count": len(agreements) - len(disagreeing_events),
        "max_jsd_mnat": max(max(agreement.divergences.values()) for agreement in agreements.values()),
        "outliers": outliers or "none",
    }
    return overall, [
        check_goal(f"two seeds agree; exceptions: {', '.join(disagreeing_events) or 'none'}", not disagreeing_events),
        check_goal(f"medians above SNR {_MIN_COMPARED_SNR} lie in the published intervals", not outliers),
    ]


def run_catalog(context: Context) -> list[bool]:
    """Run and record every event in `context`, and the most expensive with a second seed. Return the goals."""
    events = sorted(path.parent.name for path in CATALOG.glob("*/aligned.toml"))
    runs = _run_events(context, events, "aligned", seed=1)
    expensive_events = sorted(events, key=lambda event: -runs[event]["calls"])[:_REPEATED_COUNT]
    repeats = _run_events(context, expensive_events, "aligned", seed=2)
    overall, goals_met = _compare_runs(context, runs, "aligned", expensive_events)
    ordered_runs = list(runs.values())
    total = _summarize_runs("All", ordered_runs)
    rows = [
        _summarize_runs("Odd positions", ordered_runs[::2]),  # for tuning
        _summarize_runs("Even positions", ordered_runs[1::2]),
        total,
        _summarize_runs("The most expensive, second seed", list(repeats.values())),
    ]
    context.record("catalog", rows, overall=overall)
    return [
        check_goal("every event converges", total["converged_count"] == len(events)),
        check_goal("the median takes at most 7,000 calls", total["calls"] <= 7000),
        check_goal("90% take at most 12,000", total["percentile_90_calls"] <= 12_000),
        check_goal("none takes over 60,000", total["max_calls"] <= 60_000),
        *goals_met,
    ]


def _describe_run(label: str, run: dict[str, Any]) -> Figures:
    return {"label": label} | {key: value for key, value in run.items() if key != "outliers"}


def run_precessing_catalog(context: Context) -> list[bool]:
    """Run and record the precessing events in `context`, and return whether each goal is met."""
    runs = _run_events(context, _PRECESSING_EVENTS, "precessing", seed=1)
    repeats = _run_events(context, _REPEATED_PRECESSING_EVENTS, "precessing", seed=2)
    overall, goals_met = _compare_runs(context, runs, "precessing", _REPEATED_PRECESSING_EVENTS)
    total = _summarize_runs("Twelve with precession", list(runs.values()))
    rows = [_describe_run(event, run) for event, run in sorted(runs.items())]
    rows += [_describe_run(f"{event}, second seed", run) for event, run in repeats.items()]
    context.record("precessing_catalog", rows, overall=overall | {"median_calls": total["calls"]})
    return [
        check_goal("every event converges", total["converged_count"] == len(runs)),
        check_goal("the median takes at most 10,000 calls", total["calls"] <= 10_000),
        check_goal("none takes over 50,000", total["max_calls"] <= _MAX_PRECESSING_CALLS),
        *goals_met,
    ]
