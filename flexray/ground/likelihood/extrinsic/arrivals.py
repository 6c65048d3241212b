"""Proposals for the signal's arrival time at each detector, from that detector's data alone.

Each proposal is piecewise constant and proportional to exp(beta × ln L), where ln L is the single-detector likelihood
maximized over amplitude and beta is an inverse temperature. Times are in seconds from the reference time.
"""

from typing import NamedTuple

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.numerics import TINY, abs_squared, clip, find_cell
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries, get_node_overlap, interpolate_overlap

__all__ = [
    "ArrivalProposals",
    "build_arrival_proposals",
    "get_arrival_cdf",
    "get_arrival_density",
    "get_arrival_quantile",
    "reweight_by_coincidence",
]

_INVERSE_TEMPERATURE = 0.6  # below 1, because the network's posterior need not peak where one detector's does
_MIN_RELATIVE_DENSITY = 1e-9  # keeps differences of the CDF above rounding error
_PEAK_DEPTH = 40.0  # nats; nodes further below the maximum get only the minimum density
_REGULARIZATION = 1e-3  # of the Gram matrix's trace; stops a very weak polarization from fitting the data


class ArrivalProposals(NamedTuple):
    """Unnormalized piecewise-constant densities of arrival time. Entries beyond a row's last edge are padding.

    Attributes
    ----------
    edges, cdf : ndarray, shape (detectors, capacity)
        The cell edges in seconds, and the unnormalized CDF at each.
    cell_counts : ndarray, shape (detectors,)
    max_log_likelihoods : ndarray, shape (detectors,)
        Each detector's largest ln L, which is half its squared matched-filter SNR.
    """

    edges: np.ndarray
    cdf: np.ndarray
    cell_counts: np.ndarray
    max_log_likelihoods: np.ndarray


@inlined
def _maximize_over_amplitudes(series: OverlapSeries, detector: int, plus: complex, cross: complex) -> float:
    """Return one detector's maximum ln L, given its overlaps with h+ and h×. A single waveform uses only `plus`."""
    gram_matrices = series.gram_matrices
    if gram_matrices.shape[1] == 1:
        return abs_squared(plus) / (2 * gram_matrices[detector, 0, 0] + TINY)
    # Two polarizations have real amplitudes, so the maximum is z^T G^-1 z / 2 for real overlaps z and Gram matrix G.
    ridge = _REGULARIZATION * (gram_matrices[detector, 0, 0] + gram_matrices[detector, 1, 1])
    plus_norm = gram_matrices[detector, 0, 0] + ridge
    cross_norm = gram_matrices[detector, 1, 1] + ridge
    plus_cross = gram_matrices[detector, 0, 1]
    numerator = cross_norm * plus.real**2 + plus_norm * cross.real**2 - 2 * plus_cross * plus.real * cross.real
    return numerator / (2 * (plus_norm * cross_norm - plus_cross**2) + TINY)


@compiled
def build_arrival_proposals(series: OverlapSeries) -> ArrivalProposals:
    """Build each detector's proposal.

    There is one cell for each interior spline node. Cells near the maximum are subdivided until they are shorter than
    the timing uncertainty, 1 / (2 pi × bandwidth × SNR).

    Parameters
    ----------
    series : OverlapSeries

    Returns
    -------
    ArrivalProposals
    """
    detector_count, waveform_count, node_count = series.coefficients.shape
    last_waveform = waveform_count - 1
    time_step = series.time_step

    log_likelihoods = np.zeros((detector_count, node_count))
    max_log_likelihoods = np.zeros(detector_count)
    subdivisions = np.ones(detector_count, np.int64)
    capacity = node_count
    for detector in range(detector_count):
        for node in range(1, node_count - 1):
            plus = get_node_overlap(series, detector, 0, node)
            cross = get_node_overlap(series, detector, last_waveform, node)
            log_likelihoods[detector, node] = _maximize_over_amplitudes(series, detector, plus, cross)
        maximum = log_likelihoods[detector].max()
        max_log_likelihoods[detector] = maximum
        subdivisions[detector] += int(2 * np.pi * series.bandwidths[detector] * np.sqrt(2 * maximum) * time_step)
        peak_node_count = 0
        for node in range(node_count):
            peak_node_count += log_likelihoods[detector, node] > maximum - _PEAK_DEPTH
        capacity = max(capacity, node_count + (subdivisions[detector] - 1) * peak_node_count)

    edges = np.empty((detector_count, capacity))
    cdf = np.zeros((detector_count, capacity))
    cell_counts = np.zeros(detector_count, np.int64)
    for detector in range(detector_count):
        cell = 0
        maximum = max_log_likelihoods[detector]
        edges[detector, 0] = series.start_time + time_step / 2
        for node in range(1, node_count - 1):
            log_likelihood = log_likelihoods[detector, node]
            subcell_count = subdivisions[detector] if log_likelihood > maximum - _PEAK_DEPTH else 1
            for subcell in range(subcell_count):
                end_time = series.start_time + (node - 0.5 + (subcell + 1) / subcell_count) * time_step
                if subcell_count > 1:
                    midpoint = end_time - time_step / (2 * subcell_count)
                    plus = interpolate_overlap(series, detector, 0, midpoint)
                    cross = interpolate_overlap(series, detector, last_waveform, midpoint)
                    log_likelihood = _maximize_over_amplitudes(series, detector, plus, cross)
                density = _MIN_RELATIVE_DENSITY
                if log_likelihood > maximum - _PEAK_DEPTH:
                    density += np.exp(_INVERSE_TEMPERATURE * (log_likelihood - maximum))
                edges[detector, cell + 1] = end_time
                cdf[detector, cell + 1] = cdf[detector, cell] + density / subcell_count
                cell += 1
        cell_counts[detector] = cell
    return ArrivalProposals(edges, cdf, cell_counts, max_log_likelihoods)


@inlined
def _get_cell_density(arrivals: ArrivalProposals, detector: int, cell: int) -> float:
    mass = arrivals.cdf[detector, cell + 1] - arrivals.cdf[detector, cell]
    return mass / (arrivals.edges[detector, cell + 1] - arrivals.edges[detector, cell])


@inlined
def get_arrival_density(arrivals: ArrivalProposals, detector: int, time: float) -> float:
    """Return the unnormalized density, per second, of `arrivals` for `detector` at `time`."""
    cell = find_cell(arrivals.edges, detector, 0, arrivals.cell_counts[detector], time)
    return _get_cell_density(arrivals, detector, cell)


@inlined
def get_arrival_cdf(arrivals: ArrivalProposals, detector: int, time: float) -> float:
    """Return the unnormalized CDF of `arrivals` for `detector` at `time`."""
    cell_count = arrivals.cell_counts[detector]
    time = clip(time, arrivals.edges[detector, 0], arrivals.edges[detector, cell_count])
    cell = find_cell(arrivals.edges, detector, 0, cell_count, time)
    time_in_cell = time - arrivals.edges[detector, cell]
    return arrivals.cdf[detector, cell] + _get_cell_density(arrivals, detector, cell) * time_in_cell


@inlined
def get_arrival_quantile(arrivals: ArrivalProposals, detector: int, mass: float) -> float:
    """Return the time at which the unnormalized CDF of `arrivals` for `detector` equals `mass`."""
    cell = find_cell(arrivals.cdf, detector, 0, arrivals.cell_counts[detector], mass)
    mass_in_cell = mass - arrivals.cdf[detector, cell]
    return arrivals.edges[detector, cell] + mass_in_cell / (_get_cell_density(arrivals, detector, cell) + TINY)


@compiled
def reweight_by_coincidence(arrivals: ArrivalProposals, detector: int, other_detector: int, baseline: float) -> None:
    """Multiply each cell's mass by the mass that another detector has within the light travel time of that cell.

    Parameters
    ----------
    arrivals : ArrivalProposals
        The CDF of `detector` is changed in place.
    detector, other_detector : int
    baseline : float
        The distance between the two detectors, in light seconds.
    """
    edges = arrivals.edges
    cdf = arrivals.cdf
    cell_count = arrivals.cell_counts[detector]
    other_cell_count = arrivals.cell_counts[other_detector]
    masses = np.empty(cell_count)
    window_start = 0  # a sliding window of the other detector's edges
    window_end = 0
    for cell in range(cell_count):
        earliest_time = edges[detector, cell] - baseline
        latest_time = edges[detector, cell + 1] + baseline
        while window_start < other_cell_count - 1 and edges[other_detector, window_start + 1] < earliest_time:
            window_start += 1
        while window_end < other_cell_count and edges[other_detector, window_end] < latest_time:
            window_end += 1
        coincident_mass = cdf[other_detector, window_end] - cdf[other_detector, window_start]
        masses[cell] = (cdf[detector, cell + 1] - cdf[detector, cell]) * coincident_mass
    max_mass = masses.max()
    for cell in range(cell_count):
        cdf[detector, cell + 1] = cdf[detector, cell] + (masses[cell] / max_mass + _MIN_RELATIVE_DENSITY)
