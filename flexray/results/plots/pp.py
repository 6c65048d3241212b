"""The plot of a P-P test."""

import io

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from flexray.results.plots.style import use_plot_style
from flexray.results.pp_statistics import Quantiles, compute_p_values

__all__ = ["render_pp_plot"]

_BAND_CONFIDENCE_LEVELS = (0.683, 0.954, 0.997)  # 1, 2 and 3 standard deviations
_COLOR_CYCLE_LENGTH = 10  # matplotlib's default; the line style changes when the colors repeat
_LINE_STYLES = ("-", "--")


@use_plot_style()
def render_pp_plot(quantiles: Quantiles) -> bytes:
    """Plot the empirical distribution function of `quantiles`, with the binomial bands of a uniform distribution.

    Parameters
    ----------
    quantiles : mapping
        For each parameter, the posterior quantile of the true value in each injection.

    Returns
    -------
    bytes
        A PNG image.
    """
    p_values, combined_p_value = compute_p_values(quantiles)
    injection_count = len(next(iter(quantiles.values())))
    credible_levels = np.linspace(0, 1, 501)
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.add_subplot(
        xlim=(0, 1),
        ylim=(0, 1),
        xlabel="Credible level",
        ylabel="Fraction of injections below the credible level",
        title=f"{injection_count} injections, combined p = {combined_p_value:.3f}",
    )
    for confidence_level in _BAND_CONFIDENCE_LEVELS:
        low, high = np.divide(stats.binom.interval(confidence_level, injection_count, credible_levels), injection_count)
        axes.fill_between(credible_levels, low, high, color="black", alpha=0.08, linewidth=0)
    for index, values in enumerate(quantiles.values()):
        fractions = np.searchsorted(np.sort(values), credible_levels) / injection_count
        line_style = _LINE_STYLES[index // _COLOR_CYCLE_LENGTH % len(_LINE_STYLES)]
        axes.plot(credible_levels, fractions, linestyle=line_style, linewidth=1)
    # An automatic legend would omit parameters whose names begin with an underscore.
    axes.legend(axes.get_lines(), [f"{name} ({p_value:.3f})" for name, p_value in p_values.items()], fontsize=8)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
