"""Compare the posteriors and evidences of bilby results, from flexray or from any other sampler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from bilby.core.result import Result
from scipy.ndimage import gaussian_filter1d
from scipy.special import rel_entr

__all__ = [
    "Agreement",
    "compare_results",
    "compute_jsd",
    "format_comparison",
    "format_markdown_table",
    "get_common_parameters",
]

_BIN_COUNT = 256
_BANDWIDTH = 0.18  # in standard deviations: Scott's rule for 5,000 samples
_RANGE_PERCENTILES = (0.5, 99.5)
_OUTLIER_MARGIN = 1.0  # in units of the range between those percentiles
_MILLINATS_PER_NAT = 1000

# These tolerances suit runs with at least 5,000 effective samples.
_MAX_JSD_MILLINATS = 2.0
_LOG_EVIDENCE_TOLERANCE = 0.05
_LOG_EVIDENCE_TOLERANCE_SIGMAS = 3

_NON_PARAMETER_COLUMNS = ("log_likelihood", "log_prior")


def compute_jsd(first: np.ndarray, second: np.ndarray) -> float:
    """Estimate the Jensen-Shannon divergence between two distributions of one parameter.

    JSD = (KL(p, m) + KL(q, m)) / 2, where m = (p + q) / 2. The densities p and q are histograms of the samples,
    smoothed with the same Gaussian kernel.

    Parameters
    ----------
    first, second : ndarray, shapes (n,) and (m,)
        Equal-weight samples.

    Returns
    -------
    float
        The divergence in millinats.
    """
    percentiles = [np.percentile(samples, _RANGE_PERCENTILES) for samples in (first, second)]
    low = np.min(percentiles)
    high = np.max(percentiles)
    if low == high:
        return 0.0
    # Binning on the unit interval works for any range, and the clip keeps far outliers from widening the kernel.
    normalized = [(samples - low) / (high - low) for samples in (first, second)]
    std = max(np.std(np.clip(samples, -_OUTLIER_MARGIN, 1 + _OUTLIER_MARGIN)) for samples in normalized)
    densities = []
    for samples in normalized:
        counts, _ = np.histogram(np.clip(samples, 0, 1), _BIN_COUNT, (0, 1))
        densities.append(gaussian_filter1d(counts / counts.sum(), _BANDWIDTH * std * _BIN_COUNT))
    mean_density = np.mean(densities, axis=0)
    return _MILLINATS_PER_NAT / 2 * float(rel_entr(densities, mean_density).sum())


def get_common_parameters(results: Sequence[Result]) -> list[str]:
    """Return the names of the parameters that were sampled in at least one of `results`, and vary in all of them."""
    sampled_names: list[str] = []
    for result in results:
        sampled_names += map(str, result.search_parameter_keys or result.posterior.columns)
    return [
        name
        for name in dict.fromkeys(sampled_names)
        if name not in _NON_PARAMETER_COLUMNS
        and all(name in result.posterior and result.posterior[name].nunique() > 1 for result in results)
    ]


@dataclass(frozen=True)
class Agreement:
    """The differences between two results.

    Attributes
    ----------
    divergences : dict
        The Jensen-Shannon divergence of each common parameter, in millinats.
    log_evidence_difference : float
        The second result's ln B minus the first's, or else the same for ln Z. NaN if neither can be compared.
    log_evidence_error : float
        The standard error of that difference. A missing error counts as 0.
    """

    divergences: dict[str, float]
    log_evidence_difference: float
    log_evidence_error: float

    @property
    def is_within_tolerance(self) -> bool:
        """Whether the results agree. If their evidences cannot be compared, only the divergences count."""
        tolerance = _LOG_EVIDENCE_TOLERANCE + _LOG_EVIDENCE_TOLERANCE_SIGMAS * self.log_evidence_error
        if abs(self.log_evidence_difference) > tolerance:
            return False
        return all(divergence <= _MAX_JSD_MILLINATS for divergence in self.divergences.values())

    def __str__(self) -> str:
        name, divergence = max(self.divergences.items(), key=lambda item: item[1])
        return (
            f"max JSD {divergence:.2f} mnat ({name}), "
            f"ln Z differs by {self.log_evidence_difference:+.3f} ± {self.log_evidence_error:.3f}"
        )


def _compute_log_evidence_difference(first: Result, second: Result) -> float:
    """Return the second's ln B minus the first's, else the difference in ln Z, else NaN.

    Bayes factors take precedence, since the noise evidence depends on conventions.
    """
    for name in ("log_bayes_factor", "log_evidence"):
        if np.isfinite([getattr(first, name), getattr(second, name)]).all():
            return float(getattr(second, name)) - float(getattr(first, name))
    return np.nan


def _get_log_evidence_error(result: Result) -> float:
    """Return the error of ln Z, or 0 if the result has none."""
    return float(result.log_evidence_err) if np.isfinite(result.log_evidence_err) else 0.0


def compare_results(first: Result, second: Result) -> Agreement:
    """Return the divergences between the posteriors of `first` and `second`, and the difference in their evidences."""
    names = get_common_parameters([first, second])
    return Agreement(
        divergences={name: compute_jsd(first.posterior[name], second.posterior[name]) for name in names},
        log_evidence_difference=_compute_log_evidence_difference(first, second),
        log_evidence_error=float(np.hypot(_get_log_evidence_error(first), _get_log_evidence_error(second))),
    )


def _get_call_count(result: Result) -> float:
    """Return the number of likelihood calls, or NaN if the result does not record it."""
    try:
        return result.num_likelihood_evaluations or np.nan
    except ValueError:
        return np.nan


def _get_sampling_seconds(result: Result) -> float:
    """Return the sampling time, or NaN if the result does not record it."""
    return result.sampling_time.total_seconds() if result.sampling_time else np.nan


def _format_log_evidence(result: Result) -> str:
    value = result.log_bayes_factor if np.isfinite(result.log_bayes_factor) else result.log_evidence
    if not np.isfinite(value):
        return "none"
    return f"{value:.3f} ± {result.log_evidence_err:.3f}" if np.isfinite(result.log_evidence_err) else f"{value:.3f}"


def _get_evidence_notes(results: Mapping[str, Result]) -> list[str]:
    """Return a line for each comparison in which an evidence or its error is missing."""
    first_label, *other_labels = results
    notes = []
    for label in other_labels:
        pair = (results[first_label], results[label])
        if np.isnan(_compute_log_evidence_difference(*pair)):
            notes.append(f"{first_label} and {label} do not both have ln B or ln Z: only their samples are compared.")
        elif not all(np.isfinite(result.log_evidence_err) for result in pair):
            notes.append(f"{first_label} or {label} has no error of ln Z: the comparison takes that error as 0.")
    return notes


def format_markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """Return `header` and `rows` as a Markdown table with aligned columns."""
    rows = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def format_comparison(results: Mapping[str, Result]) -> str:
    """Tabulate the evidences, costs and divergences of `results`.

    Parameters
    ----------
    results : mapping
        The results by column heading. Each is compared with the first.

    Returns
    -------
    str
        A Markdown table, followed by a note for each missing evidence or error.
    """
    columns = list(results.values())
    agreements = [compare_results(columns[0], result) for result in columns[1:]]
    rows = [
        ["ln B, or ln Z", *(_format_log_evidence(result) for result in columns)],
        ["Likelihood calls", *(f"{_get_call_count(result):,.0f}" for result in columns)],
        ["Seconds", *(f"{_get_sampling_seconds(result):,.0f}" for result in columns)],
        ["Samples", *(f"{len(result.posterior):,}" for result in columns)],
    ]
    for name in get_common_parameters(columns):
        rows.append([f"JSD of {name}, mnat", "", *(f"{agreement.divergences[name]:.2f}" for agreement in agreements)])
    answers = ["yes" if agreement.is_within_tolerance else "no" for agreement in agreements]
    rows.append(["Agrees with the first", "", *answers])
    table = format_markdown_table(["", *results], rows)
    return "\n\n".join([table, *_get_evidence_notes(results)])
