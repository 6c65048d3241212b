"""Draw phase and distance, which multiply a dominant-mode signal by exp(2i phase) / distance.

The likelihood is nearly Gaussian in the phase and in the optimal SNR. Each is drawn from a mixture of its prior and a
truncated logistic distribution at the peak. The logistic CDF s has a closed-form inverse, and its density is
s (1 - s) / scale. No lookup table of the likelihood is built, so any prior is supported.
"""

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.numerics import TINY, abs_squared, clip
from flexray.ground.likelihood.extrinsic.prior_table import (
    LOG_DISTANCE,
    MAXIMUM,
    MINIMUM,
    PHASE,
    count_periods,
    draw_periodic_image,
    get_density,
    get_quantile,
    is_fixed,
)

__all__ = ["SQUARED_SNR_OFFSET", "draw_angle", "draw_distance", "draw_phase"]

_LOGISTIC_SCALE = 0.62  # of the logistic proposal for a Gaussian of unit standard deviation
_DEFENSIVE_FRACTION = 0.03
_SIGMOID_SATURATION = 36  # beyond this argument the sigmoid is within 3e-16 of 0 or 1
_LOGIT_MARGIN = 1e-16  # keeps the logit finite
_MAX_ANGLE_SIGMA = 10.0  # radians; the proposal is then almost uniform

# Priors favor large distances, so a weak signal constrains its angles less than its SNR implies. The proposals for
# angles are widened by subtracting this from the squared SNR.
SQUARED_SNR_OFFSET = 24
_WEAK_SNR = 5  # below this, the phase proposal assumes a source at the maximum distance
_MIN_CONCENTRATION = 1e-6

# At low SNR the prior dominates the posterior of the distance, so it gets a larger share of the proposal.
_LOW_SNR = 4.5
_LOW_SNR_DEFENSIVE_FRACTION = 0.7
_MODERATE_SNR = 6
_MODERATE_SNR_DEFENSIVE_FRACTION = 0.3
_VOLUME_PRIOR_POWER = 4.0  # a prior uniform in volume is proportional to SNR^-4, which moves the peak by -4 / SNR
_BOUNDARY_NARROWING = 0.4  # per unit of SNR by which the peak is outside the prior, where only its tail matters


@inlined
def _sigmoid(value: float) -> float:
    if value > _SIGMOID_SATURATION:
        return 1.0
    if value < -_SIGMOID_SATURATION:
        return 0.0
    return 1 / (1 + np.exp(-value))


@inlined
def _logit(probability: float) -> float:
    probability = clip(probability, _LOGIT_MARGIN, 1 - _LOGIT_MARGIN)
    return np.log(probability / (1 - probability))


@inlined
def draw_angle(
    prior_table: np.ndarray, row: int, peak: float, sigma: float, uniform: float, period_uniform: float
) -> tuple[float, float]:
    """Draw an angle in which the likelihood has period pi.

    Parameters
    ----------
    prior_table : ndarray
    row : int
        The angle's row of `prior_table`.
    peak, sigma : float
        The position and standard deviation of the likelihood's peak, in radians.
    uniform, period_uniform : float
        The variates for the offset from the peak, and for the choice of period.

    Returns
    -------
    angle : float
        In radians.
    weight : float
        Prior over proposal.
    """
    if is_fixed(prior_table, row):
        return prior_table[row, MINIMUM], 1.0
    scale = _LOGISTIC_SCALE * min(sigma, _MAX_ANGLE_SIGMA)
    tail_mass = _sigmoid(-np.pi / 2 / scale)  # removed from each side by truncation to one period
    if uniform < _DEFENSIVE_FRACTION:
        angle = get_quantile(prior_table, row, uniform / _DEFENSIVE_FRACTION)
        offset = (angle - peak + np.pi / 2) % np.pi - np.pi / 2
        cdf = _sigmoid(offset / scale)
    else:
        cdf = tail_mass + (1 - 2 * tail_mass) * (uniform - _DEFENSIVE_FRACTION) / (1 - _DEFENSIVE_FRACTION)
        angle = draw_periodic_image(prior_table, row, peak + scale * _logit(cdf), np.pi, period_uniform)
    logistic_density = cdf * (1 - cdf) / (scale * (1 - 2 * tail_mass) * count_periods(prior_table, row, np.pi))
    prior_density = get_density(prior_table, row, angle)
    proposal_density = _DEFENSIVE_FRACTION * prior_density + (1 - _DEFENSIVE_FRACTION) * logistic_density
    return angle, prior_density / (proposal_density + TINY)


@compiled
def draw_phase(
    prior_table: np.ndarray, overlaps: np.ndarray, norms: np.ndarray, uniforms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the phase of each point.

    At distance D, ln L = k cos(2 (phase - peak)) + constant, where the concentration k is |(d|h)| / D. The peak's
    standard deviation is therefore 1 / (2 sqrt(k)). At the best-fitting distance, k is the squared SNR.

    Parameters
    ----------
    prior_table : ndarray
    overlaps, norms : ndarray, shape (n,)
        The network's complex (d|h) and (h|h), at zero phase and 1 Mpc.
    uniforms : ndarray, shape (2, n)
    weights : ndarray, shape (n,)
        Multiplied in place by prior over proposal. Points of zero weight are skipped.

    Returns
    -------
    phases : ndarray, shape (n,)
        In radians.
    real_overlaps : ndarray, shape (n,)
        Re(d|h) at those phases and 1 Mpc.
    """
    phases = np.zeros(len(norms))
    real_overlaps = np.zeros(len(norms))
    max_distance = np.exp(prior_table[LOG_DISTANCE, MAXIMUM])
    for index in range(len(norms)):
        if weights[index] == 0:
            continue
        modulus = np.sqrt(abs_squared(overlaps[index]))
        peak = -np.angle(overlaps[index]) / 2
        snr = modulus / np.sqrt(norms[index])
        strong_concentration = snr * (snr - SQUARED_SNR_OFFSET / (snr + 0.5))
        weak_concentration = modulus / max_distance if snr < _WEAK_SNR else 1.0
        sigma = 0.5 / np.sqrt(max(strong_concentration, weak_concentration, _MIN_CONCENTRATION))
        phase, weight = draw_angle(prior_table, PHASE, peak, sigma, uniforms[0, index], uniforms[1, index])
        phases[index] = phase
        real_overlaps[index] = modulus * np.cos(2 * (phase - peak))
        weights[index] *= weight
    return phases, real_overlaps


@inlined
def _get_distance_defensive_fraction(snr: float) -> float:
    if snr < _LOW_SNR:
        return _LOW_SNR_DEFENSIVE_FRACTION
    if snr < _MODERATE_SNR:
        return _MODERATE_SNR_DEFENSIVE_FRACTION
    return _DEFENSIVE_FRACTION


@compiled
def draw_distance(
    prior_table: np.ndarray, real_overlaps: np.ndarray, norms: np.ndarray, uniforms: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Draw the luminosity distance of each point.

    In the optimal SNR r = sqrt((h|h)) / distance, ln L = -(r - z)^2 / 2 + z^2 / 2, where z = Re(d|h) / sqrt((h|h)) is
    the matched-filter SNR. The proposal is logistic in r, and its density is converted to ln(distance).

    Parameters
    ----------
    prior_table : ndarray
    real_overlaps, norms : ndarray, shape (n,)
        The network's Re(d|h) and (h|h) at 1 Mpc.
    uniforms : ndarray, shape (n,)
    weights : ndarray, shape (n,)
        Multiplied in place by prior over proposal. Points of zero weight are skipped.

    Returns
    -------
    ndarray, shape (n,)
        Distances in Mpc.
    """
    min_distance = np.exp(prior_table[LOG_DISTANCE, MINIMUM])
    max_distance = np.exp(prior_table[LOG_DISTANCE, MAXIMUM])
    distances = np.full(len(norms), max_distance)
    if is_fixed(prior_table, LOG_DISTANCE):
        return distances
    for index in range(len(norms)):
        if weights[index] == 0:
            continue
        unit_snr_distance = np.sqrt(norms[index])
        min_snr = unit_snr_distance / max_distance
        max_snr = unit_snr_distance / min_distance
        matched_snr = real_overlaps[index] / unit_snr_distance
        defensive_fraction = _get_distance_defensive_fraction(matched_snr)
        peak_snr = matched_snr - _VOLUME_PRIOR_POWER / max(matched_snr, _VOLUME_PRIOR_POWER)
        center = clip(peak_snr, min_snr, max_snr)
        scale = _LOGISTIC_SCALE / (1 + _BOUNDARY_NARROWING * abs(peak_snr - center))
        min_cdf = _sigmoid((min_snr - center) / scale)
        max_cdf = _sigmoid((max_snr - center) / scale)

        uniform = uniforms[index]
        if uniform < defensive_fraction:
            log_distance = get_quantile(prior_table, LOG_DISTANCE, uniform / defensive_fraction)
            snr = unit_snr_distance * np.exp(-log_distance)
            cdf = _sigmoid((snr - center) / scale)
        else:
            cdf = min_cdf + (max_cdf - min_cdf) * (uniform - defensive_fraction) / (1 - defensive_fraction)
            snr = max(center + scale * _logit(cdf), min_snr)
            log_distance = np.log(unit_snr_distance / snr)

        prior_density = get_density(prior_table, LOG_DISTANCE, log_distance)
        logistic_density = snr * cdf * (1 - cdf) / (scale * (max_cdf - min_cdf))
        proposal_density = defensive_fraction * prior_density + (1 - defensive_fraction) * logistic_density
        distances[index] = unit_snr_distance / snr
        weights[index] *= prior_density / (proposal_density + TINY)
    return distances
