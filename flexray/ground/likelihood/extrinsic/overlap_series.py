"""The output of the matched filter: each detector's overlap with a waveform, as a spline in arrival time."""

from typing import NamedTuple

import numpy as np

from flexray.compilation import inlined
from flexray.ground.likelihood.extrinsic.numerics import clip

__all__ = ["OverlapSeries", "get_node_overlap", "interpolate_overlap"]


class OverlapSeries(NamedTuple):
    """The complex (d|h) against arrival time, for each basis waveform at 1 Mpc.

    There is one basis waveform (face-on) on the dominant-mode path, two for h+ and h×, and more in a `ModeSeries`.

    Attributes
    ----------
    coefficients : ndarray, shape (detectors, waveforms, nodes)
        Complex coefficients of a uniform cubic B-spline.
    start_time, time_step : float
        The time of the first node from the reference time, and the spacing of the nodes, in seconds.
    gram_matrices : ndarray, shape (detectors, waveforms, waveforms)
        Re(h_i|h_j) of the basis waveforms.
    bandwidths : ndarray, shape (detectors,)
        The standard deviation of frequency, weighted by |h|^2 / PSD, in Hz.
    """

    coefficients: np.ndarray
    start_time: float
    time_step: float
    gram_matrices: np.ndarray
    bandwidths: np.ndarray


@inlined
def get_node_overlap(series: OverlapSeries, detector: int, waveform: int, node: int) -> complex:
    """Return the value of `series` for `detector` and `waveform` at an interior `node`."""
    return (
        series.coefficients[detector, waveform, node - 1]
        + 4 * series.coefficients[detector, waveform, node]
        + series.coefficients[detector, waveform, node + 1]
    ) * (1 / 6)


@inlined
def interpolate_overlap(series: OverlapSeries, detector: int, waveform: int, time: float) -> complex:
    """Evaluate the spline.

    Parameters
    ----------
    series : OverlapSeries
    detector, waveform : int
    time : float
        The arrival time at the detector, in seconds from the reference time. It is clipped to the spline's range.

    Returns
    -------
    complex
        (d|h) at 1 Mpc.
    """
    max_position = series.coefficients.shape[2] - 2.000001  # keeps node + 2 within the array
    position = clip((time - series.start_time) * (1 / series.time_step), 1.0, max_position)
    node = int(position)
    fraction = position - node
    complement = 1 - fraction
    return (
        series.coefficients[detector, waveform, node - 1] * (complement**3 * (1 / 6))
        + series.coefficients[detector, waveform, node] * (2 / 3 - fraction * fraction * (1 - fraction / 2))
        + series.coefficients[detector, waveform, node + 1] * (2 / 3 - complement * complement * (1 - complement / 2))
        + series.coefficients[detector, waveform, node + 2] * (fraction**3 * (1 / 6))
    )
