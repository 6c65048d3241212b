"""The P-P test: analyze injections from the prior as one batch, and test the posteriors against the true values."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from flexray.errors import InputError, RunError
from flexray.execution.executor import Resources
from flexray.results.plots.pp import render_pp_plot
from flexray.results.pp_statistics import compute_p_values
from flexray.results.run import Run
from flexray.results.run_directory import RunDirectory
from flexray.results.summary import read_summary
from flexray.sampler.settings import validate_integer
from flexray.storage.files import write_atomic
from flexray.storage.formats import read_arrays, read_json, write_json
from flexray.storage.output_files import validate_output_file
from flexray.workflows.batch import FinishedCallback, run_batch
from flexray.workflows.cases import AnyCase, build_model, generate_injection_cases, get_case_metadata
from flexray.workflows.resume import get_finished_summary, prepare_directory
from flexray.workflows.tasks import Task

__all__ = ["PPReport", "passes_pp_test", "run_pp_test"]

_MAX_INJECTION_COUNT = 100_000
_MIN_P_VALUE = 0.01
_REPORT_SIGNATURE = rb'\{\s*"format_version": \d+,\s*"injections": '


class PPReport(TypedDict):
    """The content of pp.json. The `flow_` entries are for the flow's unweighted draws, in space."""

    injections: int
    converged: int
    without_result: int
    converged_in_cycle: dict[int, int]
    median_calls: float
    median_cpu_seconds: float
    combined_p: float
    p_values: dict[str, float]
    quantiles: dict[str, list[float]]
    flow_combined_p: NotRequired[float]
    flow_p_values: NotRequired[dict[str, float]]
    flow_quantiles: NotRequired[dict[str, list[float]]]
    flow_widths: NotRequired[dict[str, float]]


@dataclass(frozen=True)
class _RunStatistics:
    """By parameter: the true value's quantile in each set of samples, and the ratio of their 90% widths."""

    quantiles: dict[str, float] = field(default_factory=dict)
    flow_quantiles: dict[str, float] = field(default_factory=dict)
    width_ratios: dict[str, float] = field(default_factory=dict)


def _compute_statistics(directory: RunDirectory, snr_range: tuple[float, float]) -> _RunStatistics:
    if not directory.summary.exists():
        return _RunStatistics()
    result = Run(directory.path).result
    names = result.search_parameter_keys
    true_values = pd.Series(result.injection_parameters)[names]

    def compute_quantiles(samples: pd.DataFrame) -> dict[str, float]:
        # The injections follow the prior cut in SNR, so the posterior gets the same cut.
        selected = samples[samples["network_optimal_snr"].between(*snr_range)]
        return (selected[names] < true_values).mean().to_dict()

    def compute_widths(samples: pd.DataFrame) -> pd.Series:
        return samples[names].quantile(0.95) - samples[names].quantile(0.05)

    if not directory.flow_samples.exists():
        return _RunStatistics(compute_quantiles(result.posterior))
    flow_samples = pd.DataFrame(read_arrays(directory.flow_samples))
    width_ratios = compute_widths(flow_samples) / compute_widths(result.posterior)
    return _RunStatistics(compute_quantiles(result.posterior), compute_quantiles(flow_samples), width_ratios.to_dict())


def _validate_output_files(output_directory: Path, directories: list[RunDirectory]) -> None:
    """The plots carry no signature, so they count as the study's own once one of its runs has begun."""
    validate_output_file(output_directory / "pp.json", _REPORT_SIGNATURE)
    if not any(directory.manifest.exists() for directory in directories):
        validate_output_file(output_directory / "pp.png")
        validate_output_file(output_directory / "pp_flow.png")


def _validate_same_study(directories: list[RunDirectory], cases: list[AnyCase]) -> None:
    """The runs share every input but their injections, so one of them shows any change in the other inputs."""
    started = [pair for pair in zip(directories, cases, strict=True) if pair[0].list_outputs()]
    for directory, case in started:
        if read_json(directory.manifest).get("case", {}).get("injection") != case.table["injection"]:
            raise InputError(
                f"{directory.path} holds another injection, from another seed, SNR range, prior or noise. "
                "Undo the change to resume that study, or choose another --outdir."
            )
    if started:
        directory, case = started[0]
        prepare_directory(directory, build_model(case), case.options, get_case_metadata(case))


def _tabulate_quantiles(rows: Sequence[dict[str, float]]) -> dict[str, list[float]]:
    """A run with no samples counts as wrong in every parameter."""
    return pd.DataFrame(rows).fillna(0.0).to_dict("list")


def _build_report(directories: list[RunDirectory], snr_range: tuple[float, float]) -> PPReport:
    summaries = [read_summary(directory.summary) for directory in directories if directory.summary.exists()]
    if not summaries:
        raise InputError("No run has a result. Their errors are above.")
    statistics = [_compute_statistics(directory, snr_range) for directory in directories]
    cycle_counts = Counter(len(summary["cycles"]) for summary in summaries if summary["converged"])
    quantiles = _tabulate_quantiles([run.quantiles for run in statistics])
    p_values, combined_p = compute_p_values(quantiles)
    report = PPReport(
        injections=len(directories),
        converged=cycle_counts.total(),
        without_result=len(directories) - len(summaries),
        converged_in_cycle=dict(sorted(cycle_counts.items())),
        median_calls=float(np.median([summary["likelihood_calls"] for summary in summaries])),
        median_cpu_seconds=float(np.median([summary["cpu_seconds"] for summary in summaries])),
        combined_p=combined_p,
        p_values=p_values,
        quantiles=quantiles,
    )
    if width_ratios := [run.width_ratios for run in statistics if run.width_ratios]:
        flow_quantiles = _tabulate_quantiles([run.flow_quantiles for run in statistics])
        flow_p_values, flow_combined_p = compute_p_values(flow_quantiles)
        report["flow_combined_p"] = flow_combined_p
        report["flow_p_values"] = flow_p_values
        report["flow_quantiles"] = flow_quantiles
        report["flow_widths"] = pd.DataFrame(width_ratios).median().to_dict()
    return report


def passes_pp_test(report: PPReport) -> bool:
    """Return whether every run converged and the combined p-value is at least 0.01.

    Parameters
    ----------
    report : PPReport
        From `run_pp_test`.
    """
    return report["converged"] == report["injections"] and report["combined_p"] >= _MIN_P_VALUE


def run_pp_test(
    case: AnyCase,
    output_directory: Path,
    *,
    injection_count: int,
    snr_range: tuple[float, float],
    resources: Resources,
    on_finished: FinishedCallback = lambda *_: None,
) -> PPReport:
    """Start or resume a P-P test of `case`, and write pp.json and its plots.

    Runs that fail or do not converge stay in the test.

    Parameters
    ----------
    case : GroundCase or SpaceCase
    output_directory : Path
        Each injection gets a numbered subdirectory.
    injection_count : int
    snr_range : tuple of float
        The limits of the injections' optimal network SNR.
    resources : Resources
    on_finished : callable, optional
        See `run_batch`.
    """
    injection_count = validate_integer("--injections", injection_count, 2, _MAX_INJECTION_COUNT)
    if not snr_range[0] < snr_range[1]:
        raise InputError(f"--snr must be LOW HIGH with LOW below HIGH, not {snr_range[0]:g} {snr_range[1]:g}.")
    directories = [RunDirectory(output_directory / f"{index:04}") for index in range(injection_count)]
    _validate_output_files(output_directory, directories)
    cases = list(itertools.islice(generate_injection_cases(case, snr_range), injection_count))
    _validate_same_study(directories, cases)

    tasks = [
        Task(directory.path.name, partial(cases.__getitem__, index), directory.path, write_plots=False)
        for index, directory in enumerate(directories)
        if not get_finished_summary(directory, cases[index].options)
    ]
    for result in run_batch(tasks, resources, on_finished) if tasks else []:
        if result.error and not isinstance(result.error, InputError):
            raise RunError(f"Injection {result.task.name} failed: {result.error}. Run again to resume.")

    report = _build_report(directories, snr_range)
    write_atomic(output_directory / "pp.png", render_pp_plot(report["quantiles"]))
    if "flow_quantiles" in report:
        write_atomic(output_directory / "pp_flow.png", render_pp_plot(report["flow_quantiles"]))
    write_json(output_directory / "pp.json", report)
    return report
