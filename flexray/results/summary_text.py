"""Format a run's summary as text, for the terminal and for the top of the report."""

import math
from collections.abc import Mapping
from pathlib import Path

from flexray.results.summary import Interval, ModeSearchSummary, Summary

__all__ = ["format_interval", "format_medians", "format_status_lines", "format_summary"]

_MIN_LISTED_MASS = 0.01
_MAX_LISTED_MODES = 6
_MAX_FIXED_POINT_PLACES = 7  # on either side of the decimal point; beyond it, scientific notation is shorter


def format_interval(interval: Interval) -> tuple[str, str]:
    """Format a median and its credible interval, to two significant digits of the larger error.

    Parameters
    ----------
    interval : Interval

    Returns
    -------
    median : str
        For example, "30.4".
    errors : str
        The distances from the median to the upper and the lower limit, for example "+2.1 -1.9".
    """
    median = interval["median"]
    upper_error = interval["upper"] - median
    lower_error = median - interval["lower"]
    decimal_places = 1 - math.floor(math.log10(max(upper_error, lower_error) or 1))
    is_fixed_point = abs(decimal_places) <= _MAX_FIXED_POINT_PLACES
    spec = f".{max(decimal_places, 0)}f" if is_fixed_point else ".2e"
    return f"{median:{spec}}", f"+{upper_error:{spec}} -{lower_error:{spec}}"


def format_medians(medians: Mapping[str, Interval]) -> list[str]:
    """Return the lines of a table with a header, and the median and 90% interval of each parameter in `medians`."""
    rows = [("", "median", "90% interval")]
    rows += [(name, *format_interval(interval)) for name, interval in medians.items()]
    return [f"  {name:22}{median:>16}  {errors}" for name, median, errors in rows]


def _format_evidence(summary: Summary) -> str:
    """Return a line with ln B, or ln Z if there is no noise model, and the cost of the run."""
    if summary["log_bayes_factor"] is None:
        evidence = f"ln Z = {summary['log_evidence']:.3f}"
    else:
        evidence = f"ln B = {summary['log_bayes_factor']:.3f}"
    return (
        f"{evidence} ± {summary['log_evidence_error']:.3f}, "
        f"from {summary['effective_samples']:,.0f} effective samples, "
        f"{summary['likelihood_calls']:,} likelihood calls and {summary['cpu_seconds']:,.0f} CPU seconds"
    )


def _format_modes(search: ModeSearchSummary) -> list[str]:
    """Return a line on the modes, if there are several or a search looked for them."""
    modes = [mode for mode in search["modes"] if mode["mass"] >= _MIN_LISTED_MASS]
    has_searched = search["unseen_mass"] is not None
    if not modes or (len(modes) == 1 and not has_searched):
        return []
    descriptions = [
        f"{mode['mass']:.0%} reached by {mode['starts']:,}" if has_searched else f"{mode['mass']:.0%}"
        for mode in modes[:_MAX_LISTED_MODES]
    ]
    if len(modes) > _MAX_LISTED_MODES:
        descriptions.append(f"and {len(modes) - _MAX_LISTED_MODES} more")
    heading = f"Modes from {search['starts']:,} starts" if has_searched else "Modes"
    return [f"{heading}: {', '.join(descriptions)}"]


def format_status_lines(summary: Summary) -> list[str]:
    """Return lines with the failed checks, the notes, the failed calls, the modes and the evidence in `summary`."""
    lines = [f"Failed check: {failed_check}." for failed_check in summary["doubts"]]
    lines += [f"Note: {note}." for note in summary["notes"]]
    if summary["network_log_evidence"] is not None:
        lines.append(f"Log-evidence of the network alone, from pocomc: {summary['network_log_evidence']:.3f}")
    if summary["failed_calls"]:
        lines.append(
            f"{summary['failed_calls']:,} likelihood calls failed and have zero weight. "
            f"First failure: {summary['first_failure']}"
        )
    if mode_search := summary.get("mode_search"):
        lines += _format_modes(mode_search)
    lines.append(_format_evidence(summary))
    return lines


def format_summary(summary: Summary, output_directory: Path) -> str:
    """Return the text that is printed when a run with `summary` has written its results to `output_directory`."""
    status = "converged" if summary["converged"] else "NOT CONVERGED; do not use this result"
    lines = [f"{summary['label']}: {status}"]
    lines += [f"  {line}" for line in format_status_lines(summary)]
    lines += format_medians(summary["medians"])
    lines.append(f"  The results are in {output_directory}")
    return "\n".join(lines)
