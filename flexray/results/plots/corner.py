"""The corner plot of one or more posteriors.

All panels are drawn on a single matplotlib `Axes`, in coordinates in which each panel is a unit square. The `corner`
package creates an `Axes` for each panel, and takes 1.1 to 1.7 CPU seconds longer for 8 or 9 parameters.
"""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from flexray.results.plots import style

__all__ = ["build_corner_figure", "render_corner_plot"]

# The number of joint panels grows quadratically, so later parameters get only a marginal panel.
_MAX_JOINT_PARAMETERS = 12
# The maximum that a run can sample. It bounds the image for other samplers' results too.
_MAX_PARAMETERS = 100

_BIN_COUNT = 36
_MARGINAL_SMOOTHING_BINS = 0.6
_JOINT_SMOOTHING_BINS = 1.0
_CREDIBLE_LEVELS = np.array([0.9, 0.5])
_RANGE_PERCENTILES = (0.1, 99.9)
# The centers of the bins, and both edges of the panel, so that curves and contours reach the frame.
_GRID = np.concatenate([[0], (np.arange(_BIN_COUNT) + 0.5) / _BIN_COUNT, [1]])

# Lengths are in panel widths.
_PANEL_PITCH = 1.06
_MARGINAL_ROW_PITCH = 1.7  # includes the labels below each row
_LABEL_MARGIN = 0.75
_OUTER_MARGIN = 0.2
_TICK_LENGTH = 0.04
_LEGEND_LINE_HEIGHT = 0.22
_MARGINAL_PEAK_HEIGHT = 0.9
_INCHES_PER_PANEL = 1.25
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])

_COLORS = (style.BLUE, style.VERMILION, style.GREEN, style.PINK, style.ORANGE, style.LIGHT_BLUE, "#555555")


@dataclass(frozen=True)
class _MarginalPanel:
    """The panel of the parameter `name`, with its lower left corner at (`x`, `y`) and the range `low` to `high`.

    The joint panels of a parameter are those below its marginal panel and those to the left of it.
    """

    name: str
    low: float
    high: float
    x: float
    y: float

    @property
    def is_on_diagonal(self) -> bool:
        return self.y >= 0

    @property
    def column_bottom(self) -> float:
        """The y coordinate of this parameter's horizontal axis."""
        return 0 if self.is_on_diagonal else self.y

    @property
    def has_joint_row(self) -> bool:
        return self.is_on_diagonal and self.x > 0

    def normalize(self, values: Any) -> Any:
        """Map the range of the panel to the unit interval."""
        return (np.asarray(values) - self.low) / (self.high - self.low)


def _build_panels(posteriors: Mapping[str, Any], names: Sequence[str]) -> list[_MarginalPanel]:
    """Put the first parameters on the diagonal, which ends at y = 0, and the others in rows below it."""
    diagonal_length = min(len(names), _MAX_JOINT_PARAMETERS)
    panels = []
    for index, name in enumerate(names):
        samples = np.concatenate([posterior[name] for posterior in posteriors.values()])
        low, high = np.percentile(samples, _RANGE_PERCENTILES)
        if high <= low:
            high = np.nextafter(low, np.inf) + 1e-9
        row, column = divmod(index, _MAX_JOINT_PARAMETERS)
        y = (diagonal_length - 1 - column) * _PANEL_PITCH if row == 0 else -row * _MARGINAL_ROW_PITCH
        panels.append(_MarginalPanel(name=name, low=low, high=high, x=column * _PANEL_PITCH, y=y))
    return panels


def _list_joint_panels(panels: list[_MarginalPanel]) -> list[tuple[_MarginalPanel, _MarginalPanel]]:
    """Return the (column, row) pair of each joint panel. Its lower left corner is at (column.x, row.y)."""
    diagonal = [panel for panel in panels if panel.is_on_diagonal]
    return [(column, row) for index, row in enumerate(diagonal) for column in diagonal[:index]]


def _estimate_density(coordinates: list[np.ndarray], smoothing_bins: float) -> np.ndarray:
    """Return a smoothed histogram of `coordinates` in the unit interval or square, at `_GRID` along each axis."""
    counts, _ = np.histogramdd(np.column_stack(coordinates), _BIN_COUNT, [(0, 1)] * len(coordinates))
    return np.pad(gaussian_filter(counts, smoothing_bins), 1, mode="edge")


def _compute_credible_regions(posterior: Any, column: _MarginalPanel, row: _MarginalPanel) -> list[Path]:
    """Return the outlines of the highest-density regions of one joint panel."""
    coordinates = [row.normalize(posterior[row.name]), column.normalize(posterior[column.name])]
    density = _estimate_density(coordinates, _JOINT_SMOOTHING_BINS)
    descending = np.sort(density[1:-1, 1:-1], axis=None)[::-1]
    thresholds = descending[np.searchsorted(np.cumsum(descending), _CREDIBLE_LEVELS * descending.sum())]
    contours: Any = contour_generator(_GRID + column.x, _GRID + row.y, density, fill_type="OuterCode")
    regions: list[Path] = []
    for threshold in thresholds:
        outlines, codes = contours.filled(threshold, np.inf)
        regions += map(Path, outlines, codes, strict=True)
    return regions


def _draw_lines(axes: Axes, lines: list[Any], color: str, width: float) -> None:
    axes.add_collection(LineCollection(lines, colors=color, linewidths=width), autolim=False)


def _draw_posterior(axes: Axes, panels: list[_MarginalPanel], posterior: Any, color: str) -> None:
    regions = []
    for column, row in _list_joint_panels(panels):
        regions += _compute_credible_regions(posterior, column, row)
    translucent_color = f"{color}40"
    collection = PathCollection(regions, facecolors=translucent_color, edgecolors=color, linewidths=0.6)
    axes.add_collection(collection, autolim=False)
    curves = []
    for panel in panels:
        density = _estimate_density([panel.normalize(posterior[panel.name])], _MARGINAL_SMOOTHING_BINS)
        heights = _MARGINAL_PEAK_HEIGHT * density / (density.max() or 1)
        curves.append(np.column_stack([panel.x + _GRID, panel.y + heights]))
    _draw_lines(axes, curves, color, width=1.2)


def _compute_ticks(panel: _MarginalPanel, offset: int) -> list[tuple[float, str]]:
    """Return the position in the unit interval and the label of each tick, except those next to a corner."""
    ticks = []
    for value in MaxNLocator(3).tick_values(panel.low - offset, panel.high - offset):
        position = float(panel.normalize(value + offset))
        if _TICK_LENGTH < position < 1 - _TICK_LENGTH:
            is_zero = abs(value) < 1e-9 * (panel.high - panel.low)  # up to the locator's rounding error
            ticks.append((position, "0" if is_zero else f"{value:.8g}"))
    return ticks


def _draw_frames_and_labels(axes: Axes, panels: list[_MarginalPanel]) -> None:
    origins = [(panel.x, panel.y) for panel in panels]
    origins += [(column.x, row.y) for column, row in _list_joint_panels(panels)]
    lines: list[Any] = [_UNIT_SQUARE + origin for origin in origins]
    for panel in panels:
        offset = style.compute_axis_offset(panel.low, panel.high)
        label = style.format_axis_label(panel.name, offset, separator="\n")
        ticks = _compute_ticks(panel, offset)
        bottom = panel.column_bottom
        axes.text(panel.x + 0.5, bottom - 0.42, label, fontsize=8, ha="center", va="center")
        for position, text in ticks:
            x = panel.x + position
            lines.append([(x, bottom), (x, bottom - _TICK_LENGTH)])
            axes.text(x, bottom - 0.13, text, fontsize=7, ha="center", va="center")
        if panel.has_joint_row:
            axes.text(-0.58, panel.y + 0.5, label, fontsize=8, ha="center", va="center", rotation=90)
            for position, text in ticks:
                y = panel.y + position
                lines.append([(0, y), (-_TICK_LENGTH, y)])
                axes.text(-0.07, y, text, fontsize=7, ha="right", va="center")
    _draw_lines(axes, lines, "#333333", width=0.6)


def _draw_true_values(axes: Axes, panels: list[_MarginalPanel], true_values: Mapping[str, float]) -> None:
    lines = []
    for panel in panels:
        position = float(panel.normalize(true_values.get(panel.name, math.nan)))
        if not 0 <= position <= 1:
            continue
        x = panel.x + position
        lines.append([(x, panel.column_bottom), (x, panel.y + 1)])
        if panel.has_joint_row:
            y = panel.y + position
            lines.append([(0, y), (panel.x - _PANEL_PITCH + 1, y)])
    _draw_lines(axes, lines, style.VERMILION, width=0.7)


def build_corner_figure(
    posteriors: Mapping[str, Any], names: Sequence[str], true_values: Mapping[str, float]
) -> Figure:
    """Return the figure of `render_corner_plot`, which documents the parameters. Call it within `use_plot_style`."""
    panels = _build_panels(posteriors, names[:_MAX_PARAMETERS])
    column_count = min(max(len(panels), 2), _MAX_JOINT_PARAMETERS)  # a second column leaves space for the legend
    left = -_LABEL_MARGIN
    right = column_count * _PANEL_PITCH + _OUTER_MARGIN
    bottom = min((panel.y for panel in panels), default=0) - _LABEL_MARGIN
    top = right
    figure = Figure(figsize=((right - left) * _INCHES_PER_PANEL, (top - bottom) * _INCHES_PER_PANEL), dpi=100)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()

    legend = []
    for index, (label, posterior) in enumerate(posteriors.items()):
        color = _COLORS[index % len(_COLORS)]
        _draw_posterior(axes, panels, posterior, color)
        legend.append((label, color))
    if len(names) > _MAX_PARAMETERS:
        omitted_count = len(names) - _MAX_PARAMETERS
        legend.append((f"Not shown: the last {omitted_count:,} parameters, from {names[_MAX_PARAMETERS]} on", "black"))
    for index, (text, color) in enumerate(legend):
        y = top - _OUTER_MARGIN - index * _LEGEND_LINE_HEIGHT
        axes.text(right - _OUTER_MARGIN, y, text, fontsize=12, color=color, ha="right", va="top")
    _draw_frames_and_labels(axes, panels)
    _draw_true_values(axes, panels, true_values)
    return figure


def render_corner_plot(
    posteriors: Mapping[str, Any],
    names: Sequence[str],
    true_values: Mapping[str, float],
    *,
    metadata: Mapping[str, str] | None = None,
) -> bytes:
    """Overlay the marginal densities, and the 50% and 90% credible regions, of `posteriors`.

    Parameters
    ----------
    posteriors : mapping
        For each legend label, equal-weight samples: a mapping from parameter names to arrays of shape (n,).
    names : sequence of str
        The parameters to plot. The first 12 form the triangle, and the others get a marginal panel below it. If there
        are more than 100, the figure states which are omitted.
    true_values : mapping
        Values to mark with lines, for any subset of the parameters.
    metadata : mapping, optional
        Text entries of the PNG file.

    Returns
    -------
    bytes
        A PNG image.
    """
    buffer = io.BytesIO()
    with style.use_plot_style():
        canvas = FigureCanvasAgg(build_corner_figure(posteriors, names, true_values))
        canvas.print_png(buffer, metadata=metadata, pil_kwargs={"compress_level": 2})  # favors speed over size
    return buffer.getvalue()
