"""Run the stages: one waveform's marginal likelihood, and a posterior sample of its extrinsic parameters."""

import numpy as np

from flexray.compilation import compiled
from flexray.ground.likelihood.extrinsic.amplitude import draw_distance, draw_phase
from flexray.ground.likelihood.extrinsic.geometry import (
    Geometry,
    compute_antenna_pattern,
    compute_delay,
    compute_direction,
    compute_right_ascension,
    get_vector,
)
from flexray.ground.likelihood.extrinsic.numerics import find_cell
from flexray.ground.likelihood.extrinsic.orientation import compute_circular_amplitudes, draw_orientation
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries, interpolate_overlap
from flexray.ground.likelihood.extrinsic.polarization import compute_forms, draw_polarization
from flexray.ground.likelihood.extrinsic.screening import has_broad_amplitude_prior, resample_sky
from flexray.ground.likelihood.extrinsic.sky import draw_sky
from flexray.ground.likelihood.extrinsic.sky_proposal import SkyProposal, build_sky_proposal
from flexray.ground.likelihood.extrinsic.sobol import draw_sobol_points

__all__ = [
    "SAMPLE_SIZE",
    "choose_point_count",
    "compute_detector_products",
    "integrate_distance",
    "integrate_extrinsic",
]

# An extrinsic sample is (time, ra, sin(dec), psi, cos(inclination), phase, distance). These are the first rows of the
# prior table, in their units, except that the distance replaces its logarithm.
SAMPLE_SIZE = 7

# The pilot estimate is repeated with more points until its ESS is large enough to measure the cost.
_MIN_PILOT_POINT_COUNT = 96
_MIN_PILOT_ESS = 4
_PILOT_GROWTH_FACTOR = 4

# The cost is the number of points for each effective sample. Above the nominal cost, the point count grows only as the
# square root of the cost, because some noise in the estimate slows a run less than the extra points would.
_NOMINAL_COST = 16
_MAX_COST = 1000
_MIN_EXCESS_ESS = 0.1  # a lower limit on ESS - 1; any nonzero estimate has an ESS of at least 1


@compiled
def choose_point_count(pilot_count: int, pilot_ess: float, target_ess: float) -> int:
    """Return the sky positions to draw for `target_ess`, if `pilot_count` of them gave `pilot_ess`."""
    cost = min(pilot_count / max(pilot_ess - 1, _MIN_EXCESS_ESS), _MAX_COST)
    return int(target_ess * min(cost, np.sqrt(cost * _NOMINAL_COST)))


@compiled
def integrate_distance(
    geometry: Geometry,
    prior_table: np.ndarray,
    directions: np.ndarray,
    times: np.ndarray,
    sky_indices: np.ndarray,
    angles: tuple[np.ndarray, np.ndarray, np.ndarray],
    real_overlaps: np.ndarray,
    norms: np.ndarray,
    uniforms: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float, np.ndarray]:
    """Run the last stage: draw each point's distance, sum the likelihoods, and select a posterior sample.

    Parameters
    ----------
    geometry : Geometry
    prior_table : ndarray
    directions, times : ndarray, shapes (m, 3) and (m,)
        From `draw_sky`.
    sky_indices : ndarray of int, shape (n,)
        Which of those each point has.
    angles : tuple of 3 ndarrays, shape (n,)
        psi, cos(inclination) and the phase.
    real_overlaps, norms, uniforms, weights : ndarray, shape (n,)
        As for `draw_distance`.

    Returns
    -------
    log_sum : float
        The logarithm of the weighted sum of the likelihoods.
    ess, sample
        As for `integrate_extrinsic`.
    """
    distances = draw_distance(prior_table, real_overlaps, norms, uniforms, weights)
    log_likelihoods = np.full(len(weights), -np.inf)
    for index, distance in enumerate(distances):
        if weights[index] > 0:
            log_likelihoods[index] = (real_overlaps[index] - norms[index] / (2 * distance)) / distance
    max_log_likelihood = log_likelihoods.max()
    if max_log_likelihood == -np.inf:
        return max_log_likelihood, 0.0, np.full(SAMPLE_SIZE, np.nan)
    cdf = np.zeros((1, len(weights) + 1))
    sky_weights = np.zeros(len(times))  # points that share a sky position are correlated, so they count as one
    for index, sky_index in enumerate(sky_indices):
        posterior_weight = weights[index] * np.exp(log_likelihoods[index] - max_log_likelihood)
        cdf[0, index + 1] = cdf[0, index] + posterior_weight
        sky_weights[sky_index] += posterior_weight
    total_weight = cdf[0, -1]
    ess = 1 / ((sky_weights / total_weight) ** 2).sum()

    index = find_cell(cdf, 0, 0, len(weights), np.random.random() * total_weight)
    time = times[sky_indices[index]]
    direction = get_vector(directions, sky_indices[index])
    ra = compute_right_ascension(geometry, prior_table, direction, time)
    psis, cos_inclinations, phases = angles
    sample = np.array((time, ra, direction[2], psis[index], cos_inclinations[index], phases[index], distances[index]))
    return max_log_likelihood + np.log(total_weight), ess, sample


@compiled
def _estimate_integral(
    series: OverlapSeries,
    geometry: Geometry,
    prior_table: np.ndarray,
    proposal: SkyProposal,
    direction_numbers: np.ndarray,
    count: int,
) -> tuple[float, float, np.ndarray]:
    """Return what `integrate_extrinsic` does, from exactly `count` sky positions."""
    uniforms = draw_sobol_points(direction_numbers, count)
    directions, times, weights = draw_sky(proposal, geometry, prior_table, uniforms[:3])
    sky_indices = np.arange(count)
    is_dominant_mode = series.gram_matrices.shape[1] == 1
    if is_dominant_mode:
        if has_broad_amplitude_prior(prior_table):
            sky_indices, weights = resample_sky(series, geometry, prior_table, directions, times, weights)
            uniforms = draw_sobol_points(direction_numbers, len(sky_indices))
        cos_inclinations, psis, overlaps, norms = draw_orientation(
            series, geometry, prior_table, directions[sky_indices], times[sky_indices], uniforms[3:6], weights
        )
        phases, real_overlaps = draw_phase(prior_table, overlaps, norms, uniforms[6:8], weights)
    else:
        forms = compute_forms(series, geometry, directions, times, weights)
        psis, real_overlaps, norms = draw_polarization(prior_table, forms, uniforms[3:5], weights)
        cos_inclinations = phases = np.zeros(count)  # placeholders: h+ and h× already depend on both
    angles = (psis, cos_inclinations, phases)
    log_sum, ess, sample = integrate_distance(
        geometry, prior_table, directions, times, sky_indices, angles, real_overlaps, norms, uniforms[8], weights
    )
    return log_sum - np.log(count), ess, sample


@compiled
def integrate_extrinsic(
    series: OverlapSeries,
    geometry: Geometry,
    prior_table: np.ndarray,
    direction_numbers: np.ndarray,
    target_ess: float,
    seed: int,
) -> tuple[float, float, np.ndarray]:
    """Estimate the likelihood ratio, marginalized over the extrinsic parameters.

    A pilot estimate sets the number of points and is then discarded, because stopping when the effective sample size
    (ESS) reaches its target would bias the result.

    Parameters
    ----------
    series : OverlapSeries
    geometry : Geometry
    prior_table : ndarray
    direction_numbers : ndarray
        From `sobol.get_direction_numbers`.
    target_ess : float
        The intended ESS. The estimate has less where the proposal is inefficient.
    seed : int

    Returns
    -------
    log_likelihood : float
        The logarithm of an unbiased estimate. It is -inf if every point has zero weight.
    ess : float
    sample : ndarray, shape (SAMPLE_SIZE,)
        One point, selected by posterior weight; NaN if `log_likelihood` is -inf.
    """
    np.random.seed(seed)
    proposal = build_sky_proposal(series, geometry, prior_table)
    count = max(_MIN_PILOT_POINT_COUNT, int(target_ess))
    _, pilot_ess, _ = _estimate_integral(series, geometry, prior_table, proposal, direction_numbers, count)
    while pilot_ess < _MIN_PILOT_ESS and count < _NOMINAL_COST * target_ess:
        count *= _PILOT_GROWTH_FACTOR
        _, pilot_ess, _ = _estimate_integral(series, geometry, prior_table, proposal, direction_numbers, count)
    count = choose_point_count(count, pilot_ess, target_ess)
    return _estimate_integral(series, geometry, prior_table, proposal, direction_numbers, count)


@compiled
def compute_detector_products(
    series: OverlapSeries, geometry: Geometry, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each detector's inner products at one extrinsic sample.

    Parameters
    ----------
    series : OverlapSeries
    geometry : Geometry
    sample : ndarray, shape (SAMPLE_SIZE,)

    Returns
    -------
    overlaps, norms : ndarray, shape (detectors,)
        The complex (d|h) and (h|h), at the sample's distance.
    """
    time, ra, sin_dec, psi, cos_inclination, phase, distance = sample
    direction = compute_direction(geometry, ra, sin_dec, time)
    right, left = compute_circular_amplitudes(cos_inclination, psi)
    detector_count, waveform_count, _ = series.gram_matrices.shape
    overlaps = np.zeros(detector_count, np.complex128)
    norms = np.zeros(detector_count)
    for detector in range(detector_count):
        # The detector's signal is the sum of `amplitudes` times the basis waveforms.
        pattern = compute_antenna_pattern(geometry, detector, direction)
        if waveform_count == 1:
            amplitudes = np.array([(right * pattern.conjugate() + left * pattern) * np.exp(2j * phase)])
        else:
            pattern *= np.exp(-2j * psi)
            amplitudes = np.array([pattern.real + 0j, pattern.imag + 0j])
        arrival_time = time + compute_delay(geometry, detector, direction)
        for row in range(waveform_count):
            overlaps[detector] += amplitudes[row] * interpolate_overlap(series, detector, row, arrival_time)
            for column in range(waveform_count):
                amplitude_product = (amplitudes[row] * amplitudes[column].conjugate()).real
                norms[detector] += amplitude_product * series.gram_matrices[detector, row, column]
    return overlaps / distance, norms / distance**2
