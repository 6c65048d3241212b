"""Compare five seeds of each aligned-spin case with its reference posterior."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import flexray
from benchmarks.drivers.reference_likelihood import build_reference_likelihood
from benchmarks.harness.cases import compare_with_reference, get_reference_path, run_case
from benchmarks.harness.context import Context, build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import GW150914_ALIGNED, GW151226_ALIGNED
from benchmarks.harness.results import Figures, to_range
from flexray.execution.logs import suppress_bilby_logs

_SEEDS = range(1, 6)
_CHECKED_SAMPLES_PER_RUN = 300
_MAX_LOG_LIKELIHOOD_ERROR = 0.1


class Event(NamedTuple):
    """A real event. `reference_error` is the error of the reference's ln B, which its file does not hold."""

    label: str
    case_path: Path
    max_calls: int
    reference_error: float


EVENTS = (
    Event("GW150914", GW150914_ALIGNED, max_calls=7500, reference_error=0.003),
    Event("GW151226", GW151226_ALIGNED, max_calls=10_000, reference_error=0.008),
)


def compute_log_likelihood_error(case_path: Path, run_directories: Sequence[Path]) -> float:
    """Return the largest difference from plain bilby's ln L for `case_path`, over samples of `run_directories`."""
    likelihood, priors = build_reference_likelihood(case_path)
    errors = []
    for directory in run_directories:
        samples = flexray.load(directory).result.posterior[:_CHECKED_SAMPLES_PER_RUN]
        expected = [likelihood.log_likelihood_ratio(point) for point in samples[list(priors)].to_dict("records")]
        errors.append(np.abs(samples["log_likelihood"] - expected).max())
    return max(errors)


def run_event(context: Context, event: Event) -> tuple[Figures, float, list[bool]]:
    """Run every seed of `event` in `context`, and return its row, its largest error of ln L, and its goals."""
    run_directories = [context.output_directory / f"{event.label}-{seed}" for seed in _SEEDS]
    summaries = []
    divergences = []
    goals_met = []
    for seed, directory in zip(_SEEDS, run_directories, strict=True):
        summary, _ = run_case(event.case_path, directory, f"--seed={seed}")
        comparison = compare_with_reference(directory / "result.hdf5", event.case_path)
        description = f"{event.label}, seed {seed}: {comparison.description}"
        goals_met.append(check_goal(description, comparison.passed and summary["converged"]))
        summaries.append(summary)
        divergences.append(comparison.max_jsd_mnat)

    calls = [summary["likelihood_calls"] for summary in summaries]
    log_bayes_factors = [summary["log_bayes_factor"] for summary in summaries]
    scatter = float(np.std(log_bayes_factors, ddof=1))
    reported_error = float(np.mean([summary["log_evidence_error"] for summary in summaries]))
    log_likelihood_error = compute_log_likelihood_error(event.case_path, run_directories)
    goals_met += [
        check_goal(f"at most {event.max_calls:,} waveforms: {calls}", max(calls) <= event.max_calls),
        check_goal(
            f"ln B scatters by at most twice its reported error: {scatter:.4f} against {reported_error:.4f}",
            scatter <= 2 * reported_error,
        ),
        check_goal(
            f"ln L is within {_MAX_LOG_LIKELIHOOD_ERROR} of bilby's: {log_likelihood_error:.4f}",
            log_likelihood_error <= _MAX_LOG_LIKELIHOOD_ERROR,
        ),
    ]
    row = {
        "label": event.label,
        "calls": to_range(calls),
        "max_jsd_mnat": max(divergences),
        "log_bayes_factor": np.mean(log_bayes_factors),
        "log_bayes_factor_scatter": scatter,
        "log_evidence_error": reported_error,
        "reference_log_bayes_factor": np.load(get_reference_path(event.case_path))["log_bayes_factor"],
        "reference_error": event.reference_error,
    }
    return row, log_likelihood_error, goals_met


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args())
    suppress_bilby_logs(logging.ERROR)
    rows = []
    log_likelihood_errors = []
    goals_met = []
    for event in EVENTS:
        row, log_likelihood_error, event_goals_met = run_event(context, event)
        rows.append(row)
        log_likelihood_errors.append(log_likelihood_error)
        goals_met += event_goals_met
    context.record("accuracy", rows, overall={"max_log_likelihood_error": max(log_likelihood_errors)})
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
