"""The figures of report.html, as SVG elements. Margins are fixed, since automatic layout draws each figure twice."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from flexray.models.model import Trace
from flexray.results.diagnostics import LikelihoodSlice
from flexray.results.plots import style

__all__ = ["render_sky_plot", "render_slice_plot", "render_trace_plot", "render_training_plot"]

# Lengths are in inches.
_PAGE_WIDTH = 9.6
_LEFT_MARGIN = 0.8
_BOTTOM_MARGIN = 0.5
_TOP_RIGHT_MARGIN = 0.12

_SLICE_COLUMN_COUNT = 3
_MIN_PLOTTED_PREDICTION = -50  # nats from the maximum; lower predictions would compress the rest of the curve
_TEMPERATURE_BIN_EDGES = (2, 5, 20, 100)
_TEMPERATURE_COLORS = (style.BLUE, style.LIGHT_BLUE, style.GREEN, style.ORANGE, style.VERMILION)


def _create_grid(panel_count: int, *, column_count: int, cell_size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels, row by row. `cell_size` is the width and height of a panel with its margins."""
    cell_width, cell_height = cell_size
    row_count = math.ceil(panel_count / column_count)
    figure = Figure(figsize=(column_count * cell_width, row_count * cell_height))
    width = (cell_width - _LEFT_MARGIN - _TOP_RIGHT_MARGIN) / figure.get_figwidth()
    height = (cell_height - _BOTTOM_MARGIN - _TOP_RIGHT_MARGIN) / figure.get_figheight()
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        left = (column * cell_width + _LEFT_MARGIN) / figure.get_figwidth()
        bottom = ((row_count - 1 - row) * cell_height + _BOTTOM_MARGIN) / figure.get_figheight()
        figure.add_axes((left, bottom, width, height))
    return figure, figure.axes


def _subtract_offset(name: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the axis label of the parameter `name`, and its `values` relative to the offset in that label."""
    offset = style.compute_axis_offset(values.min(), values.max())
    return style.format_axis_label(name, offset), values - float(offset)


def _render_svg(figure: Figure) -> str:
    """Return the `svg` element of `figure`, without the XML prolog or a date. matplotlib escapes its text."""
    buffer = io.StringIO()
    FigureCanvasSVG(figure).print_svg(buffer, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    document = buffer.getvalue()
    return document[document.index("<svg") :]


@style.use_plot_style()
def render_sky_plot(samples: np.ndarray) -> str:
    """Plot sky positions in the Mollweide projection, with longitude increasing to the left as on the sky.

    Parameters
    ----------
    samples : ndarray, shape (n, 2)
        Longitude and latitude in radians.

    Returns
    -------
    str
        An SVG element.
    """
    figure = Figure(figsize=(7, 3.5))
    axes = figure.add_axes((0.06, 0.03, 0.91, 0.94), projection="mollweide")
    # matplotlib's longitude increases to the right, from -pi to pi.
    longitudes = np.pi - samples[:, 0] % (2 * np.pi)
    meridian_degrees = np.arange(60, 360, 60)
    axes.set_xticks(np.pi - np.radians(meridian_degrees), [f"{degrees}°" for degrees in meridian_degrees])
    axes.set_yticks(np.radians([-60, -30, 0, 30, 60]))
    axes.grid(color=style.GRAY, linewidth=0.5)
    axes.plot(longitudes, samples[:, 1], "o", color=style.BLUE, alpha=0.6, markersize=2.5, markeredgewidth=0)
    return _render_svg(figure)


@style.use_plot_style()
def render_trace_plot(traces: Sequence[Trace]) -> str:
    """Return an SVG element with one panel of whitened data and signal for each of `traces`."""
    figure, panels = _create_grid(len(traces), column_count=1, cell_size=(_PAGE_WIDTH, 2.0))
    for axes, trace in zip(panels, traces, strict=True):
        axes.plot(trace.times, trace.data, color=style.GRAY, linewidth=0.7)
        axes.plot(trace.times, trace.signal, color=style.BLUE, linewidth=1.1)
        axes.set(xlabel="Time from the merger (s)", ylabel=trace.name, xmargin=0)
    return _render_svg(figure)


@style.use_plot_style()
def render_training_plot(names: Sequence[str], points: np.ndarray) -> str:
    """Plot training points, colored by temperature.

    Parameters
    ----------
    names : sequence of str
        The parameters on the horizontal and the vertical axis.
    points : ndarray, shape (n, 3)
        The values of those two parameters, and the temperature.

    Returns
    -------
    str
        An SVG element.
    """
    figure, (axes,) = _create_grid(1, column_count=1, cell_size=(6.5, 4.0))
    x_label, x = _subtract_offset(names[0], points[:, 0])
    y_label, y = _subtract_offset(names[1], points[:, 1])
    bin_indices = np.digitize(points[:, 2], _TEMPERATURE_BIN_EDGES)
    labels = [f"T < {edge}" for edge in _TEMPERATURE_BIN_EDGES]
    labels.append(f"T ≥ {_TEMPERATURE_BIN_EDGES[-1]}")
    # High temperatures are drawn first, so that they do not cover the posterior.
    for index in reversed(range(len(labels))):
        mask = bin_indices == index
        color = _TEMPERATURE_COLORS[index]
        axes.plot(x[mask], y[mask], "o", color=color, label=labels[index], markersize=2.5, markeredgewidth=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend(loc="upper right", markerscale=2)
    return _render_svg(figure)


@style.use_plot_style()
def render_slice_plot(slices: Sequence[LikelihoodSlice]) -> str:
    """Return an SVG element that compares the network with the true likelihood, in one panel for each of `slices`."""
    cell_size = (_PAGE_WIDTH / _SLICE_COLUMN_COUNT, 2.1)
    figure, panels = _create_grid(len(slices), column_count=_SLICE_COLUMN_COUNT, cell_size=cell_size)
    for axes, likelihood_slice in zip(panels, slices, strict=True):
        label, values = _subtract_offset(likelihood_slice.name, likelihood_slice.parameter_values)
        max_log_likelihood = likelihood_slice.log_likelihoods.max()
        predictions = np.maximum(likelihood_slice.predictions - max_log_likelihood, _MIN_PLOTTED_PREDICTION)
        log_likelihoods = likelihood_slice.log_likelihoods - max_log_likelihood
        axes.plot(values, predictions, color=style.BLUE, linewidth=1.1)
        axes.plot(values, log_likelihoods, "o", color=style.VERMILION, markersize=3)
        axes.set(xlabel=label, ylabel="ln L - max ln L")
        axes.locator_params(nbins=4)
    return _render_svg(figure)
