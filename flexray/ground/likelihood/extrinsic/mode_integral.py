"""The extrinsic integral for a mode basis, which includes the inclination and the phase.

Every sky position is paired with several orientations. A closed form estimates each pair's integral over polarization
angle and distance, and only pairs that are resampled by that score go on to draws of those two.

A discarded pilot, on a grid of orientations, fits the proposals for both halves of a pair. They therefore depend only
on the waveform and the seed, and not on the run's earlier calls.
"""

from typing import NamedTuple

import numpy as np

from flexray.compilation import compiled
from flexray.ground.likelihood.extrinsic.geometry import Geometry, compute_antenna_pattern, get_vector
from flexray.ground.likelihood.extrinsic.integral import SAMPLE_SIZE, choose_point_count, integrate_distance
from flexray.ground.likelihood.extrinsic.mode_series import (
    ModeSeries,
    combine_modes,
    compute_coefficients,
    compute_pair_forms,
)
from flexray.ground.likelihood.extrinsic.numerics import TINY, clip
from flexray.ground.likelihood.extrinsic.orientation_grid import (
    build_cell_probabilities,
    draw_orientations,
    get_cell_centers,
    get_grid_shape,
)
from flexray.ground.likelihood.extrinsic.polarization import FORM_SIZE, draw_polarization, fit_polarization
from flexray.ground.likelihood.extrinsic.prior_table import LOG_DISTANCE, MAXIMUM, MINIMUM
from flexray.ground.likelihood.extrinsic.sky import draw_sky
from flexray.ground.likelihood.extrinsic.sky_proposal import SkyProposal, build_sky_proposal
from flexray.ground.likelihood.extrinsic.sobol import draw_sobol_points

__all__ = ["integrate_modes"]

_PILOT_POINT_COUNT = 128
_BLOCK_SIZE = 128  # the sky positions that share one set of orientations
_ORIENTATION_COUNT = 32  # of such a set
_PHASE_COUNT = 8  # the same, if the inclination is not integrated
_PAIRS_PER_EFFECTIVE_SAMPLE = 8  # that are resampled
_DEFENSIVE_FRACTION = 0.15  # of them ignore the score, which is poor for a faint signal
_MIN_SCORE_SNR = 3.0  # the Laplace approximation in distance diverges at zero SNR
_MAX_SCORE_SIGMA = 0.6  # radians; a wider peak in psi fills its period
_MAX_SCORE_DEPTH = 600.0  # nats; keeps the exponentials above the subnormal numbers, which are slow


class _Pilot(NamedTuple):
    """The `sky_proposal`, the `cell_probabilities` of the orientations, and the `ess` of the pilot's sky positions."""

    sky_proposal: SkyProposal
    cell_probabilities: np.ndarray
    ess: float


@compiled
def _compute_scores(prior_table: np.ndarray, forms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `weights` times the Laplace integral over psi and volume for each of `forms`, up to a factor."""
    min_inverse_distance = np.exp(-prior_table[LOG_DISTANCE, MAXIMUM])
    max_inverse_distance = np.exp(-prior_table[LOG_DISTANCE, MINIMUM])
    log_peaks = np.full(len(weights), -np.inf)
    scores = np.zeros(len(weights))
    for index in range(len(weights)):
        if weights[index] > 0:
            fit = fit_polarization(forms, index)
            matched_snr = np.sqrt(fit.squared_snr)
            unit_snr_distance = np.sqrt(fit.peak_norm)
            min_snr = unit_snr_distance * min_inverse_distance
            snr = clip(max(matched_snr, _MIN_SCORE_SNR), min_snr, unit_snr_distance * max_inverse_distance) + TINY
            log_peaks[index] = snr * (matched_snr - snr / 2)
            scores[index] = weights[index] * (unit_snr_distance / snr) ** 3 / snr * min(fit.sigma, _MAX_SCORE_SIGMA)
    return scores * np.exp(np.maximum(log_peaks - log_peaks.max(), -_MAX_SCORE_DEPTH))


@compiled
def _run_pilot(
    series: ModeSeries, geometry: Geometry, prior_table: np.ndarray, direction_numbers: np.ndarray
) -> _Pilot:
    """Fit the proposals, starting from the arrival times of the strongest basis waveform."""
    detector_count, mode_count, _ = series.gram_matrices.shape
    signals = np.zeros((detector_count, 1, mode_count), np.complex128)
    signals[:, 0, np.diag(series.overlaps.gram_matrices.sum(axis=0)).argmax()] = 1
    proposal = build_sky_proposal(combine_modes(series, signals), geometry, prior_table)
    uniforms = draw_sobol_points(direction_numbers, _PILOT_POINT_COUNT)
    directions, times, weights = draw_sky(proposal, geometry, prior_table, uniforms[:3])
    centers = get_cell_centers(prior_table)
    cell_count = centers.shape[1]
    if weights.max() == 0:
        return _Pilot(proposal, np.full(cell_count, 1 / cell_count), 1.0)
    coefficients = compute_coefficients(series, centers[0], centers[1])
    forms = compute_pair_forms(series, geometry, directions, times, coefficients)
    scores = _compute_scores(prior_table, forms, np.repeat(weights, cell_count))

    # Higher modes and precession shift the arrival times, so those of the best pair's signal replace them.
    best = int(scores.argmax())
    sky_index, cell = divmod(best, cell_count)
    fit = fit_polarization(forms, best)
    rotation = np.exp(-1j * np.arctan2(fit.peak_sin, fit.peak_cos))
    for detector in range(detector_count):
        pattern = rotation * compute_antenna_pattern(geometry, detector, get_vector(directions, sky_index))
        signals[detector, 0] = pattern.real * coefficients[cell, 0] + pattern.imag * coefficients[cell, 1]
    proposal = build_sky_proposal(combine_modes(series, signals), geometry, prior_table)
    table = scores.reshape(_PILOT_POINT_COUNT, cell_count) / scores[best]
    sky_scores = table.sum(axis=1)
    ess = sky_scores.sum() ** 2 / (sky_scores**2).sum()
    return _Pilot(proposal, build_cell_probabilities(prior_table, table.sum(axis=0)), ess)


@compiled
def integrate_modes(
    series: ModeSeries,
    geometry: Geometry,
    prior_table: np.ndarray,
    direction_numbers: np.ndarray,
    target_ess: float,
    seed: int,
) -> tuple[float, float, np.ndarray]:
    """Return what `integrate_extrinsic` does, with its parameters, for the `series` of a mode basis."""
    np.random.seed(seed)
    pilot = _run_pilot(series, geometry, prior_table, direction_numbers)
    block_count = 1 + choose_point_count(_PILOT_POINT_COUNT, pilot.ess, target_ess) // _BLOCK_SIZE
    uniforms = draw_sobol_points(direction_numbers, block_count * _BLOCK_SIZE)
    directions, times, sky_weights = draw_sky(pilot.sky_proposal, geometry, prior_table, uniforms[:3])
    if sky_weights.max() == 0:
        return -np.inf, 0.0, np.full(SAMPLE_SIZE, np.nan)
    set_size = _PHASE_COUNT if get_grid_shape(prior_table)[0] == 1 else _ORIENTATION_COUNT
    uniforms = draw_sobol_points(direction_numbers, block_count * set_size)
    orientations, orientation_weights = draw_orientations(prior_table, pilot.cell_probabilities, uniforms[:2])
    coefficients = compute_coefficients(series, orientations[0], orientations[1])

    pairs_per_block = _BLOCK_SIZE * set_size
    forms = np.empty((FORM_SIZE, block_count * pairs_per_block))
    weights = np.empty(block_count * pairs_per_block)
    for block in range(block_count):
        sky = slice(block * _BLOCK_SIZE, (block + 1) * _BLOCK_SIZE)
        members = slice(block * set_size, (block + 1) * set_size)
        pairs = slice(block * pairs_per_block, (block + 1) * pairs_per_block)
        forms[:, pairs] = compute_pair_forms(series, geometry, directions[sky], times[sky], coefficients[members])
        weights[pairs] = np.outer(sky_weights[sky], orientation_weights[members]).ravel()

    scores = _compute_scores(prior_table, forms, weights)
    probabilities = scores * ((1 - _DEFENSIVE_FRACTION) / scores.sum())
    probabilities += weights * (_DEFENSIVE_FRACTION / weights.sum())
    count = int(_PAIRS_PER_EFFECTIVE_SAMPLE * target_ess)
    cdf = np.cumsum(probabilities)
    selected = np.searchsorted(cdf, (np.arange(count) + 1 - np.random.random()) / count * cdf[-1])
    selected_weights = weights[selected] / (count * probabilities[selected])
    sky_indices = selected // set_size
    orientation_indices = selected // pairs_per_block * set_size + selected % set_size

    uniforms = draw_sobol_points(direction_numbers, count)
    psis, real_overlaps, norms = draw_polarization(prior_table, forms[:, selected], uniforms[3:5], selected_weights)
    angles = (psis, orientations[0][orientation_indices], orientations[1][orientation_indices])
    log_sum, ess, sample = integrate_distance(
        geometry,
        prior_table,
        directions,
        times,
        sky_indices,
        angles,
        real_overlaps,
        norms,
        uniforms[8],
        selected_weights,
    )
    return log_sum - np.log(len(weights)), ess, sample
