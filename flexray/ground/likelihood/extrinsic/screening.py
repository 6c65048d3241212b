"""Resample the sky positions by their coherent score, before the more expensive later stages.

Arrival times ignore whether the detectors' phases and amplitudes are consistent, so only a few percent of the
triangulated positions contribute to the integral. The notation is that of `orientation`.
"""

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.geometry import Geometry
from flexray.ground.likelihood.extrinsic.numerics import abs_squared
from flexray.ground.likelihood.extrinsic.orientation import compute_network_products, unwhiten_amplitudes
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries
from flexray.ground.likelihood.extrinsic.prior_table import (
    COS_INCLINATION,
    LOG_DISTANCE,
    MAXIMUM,
    PHASE,
    PSI,
    get_width,
    is_uniform,
)

__all__ = ["has_broad_amplitude_prior", "resample_sky"]

_DRAWS_PER_EFFECTIVE_SAMPLE = 12
# The score is approximate, so a fraction of the draws follows a tempered version of it.
_TEMPERED_FRACTION = 0.3
_INVERSE_TEMPERATURE = 0.4
_SMOOTHING = 0.5  # of an amplitude's variance; smooths the prior's singularities at circular polarization

# The first two are just below one period of the amplitudes, pi / 2 and pi.
_MIN_PSI_WIDTH = 1.57
_MIN_PHASE_WIDTH = 3.14
_MIN_LOG_DISTANCE_WIDTH = 1.5


@inlined
def has_broad_amplitude_prior(prior_table: np.ndarray) -> bool:
    """Return whether `prior_table` allows nearly any pair of complex amplitudes, as the score assumes."""
    return (
        is_uniform(prior_table, COS_INCLINATION, 2.0)
        and get_width(prior_table, PSI) > _MIN_PSI_WIDTH
        and get_width(prior_table, PHASE) > _MIN_PHASE_WIDTH
        and get_width(prior_table, LOG_DISTANCE) > _MIN_LOG_DISTANCE_WIDTH
    )


@compiled
def resample_sky(
    series: OverlapSeries,
    geometry: Geometry,
    prior_table: np.ndarray,
    directions: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Resample the points systematically, by weight times coherent score.

    The score is the Laplace approximation of the integral over both complex amplitudes, for isotropic sources that are
    uniform in volume. With r = sqrt(|a|) at the best-fitting amplitudes, it is

        exp(|z|^2 / 2) / ((r_R + r_L)^8 (r_R r_L)^3 (scale_1 scale_2)^2).

    Parameters
    ----------
    series : OverlapSeries
    geometry : Geometry
    prior_table : ndarray
    directions, times, weights : ndarray, shapes (n, 3), (n,) and (n,)
        From `draw_sky`.

    Returns
    -------
    indices : ndarray, shape (m,)
        The selected points, with repeats.
    weights : ndarray, shape (m,)
        Their new weights, with which a weighted sum has the same expectation as before.
    """
    min_inverse_distance = np.exp(-prior_table[LOG_DISTANCE, MAXIMUM])
    log_scores = np.full(len(times), -np.inf)
    for index in range(len(times)):
        if weights[index] > 0:
            products = compute_network_products(series, geometry, directions, times, index)
            right, left = unwhiten_amplitudes(products, products.snr_1.conjugate(), products.snr_2.conjugate())
            smoothing = _SMOOTHING / products.scale_2**2
            right_root = np.sqrt(np.sqrt(abs_squared(right) + smoothing))
            left_root = np.sqrt(np.sqrt(abs_squared(left) + smoothing))
            inverse_distance = max((right_root + left_root) ** 2, min_inverse_distance)
            determinant = (products.scale_1 * products.scale_2) ** 2
            denominator = inverse_distance**4 * (right_root * left_root) ** 3 * determinant
            max_log_likelihood = (abs_squared(products.snr_1) + abs_squared(products.snr_2)) / 2
            log_scores[index] = max_log_likelihood + np.log(weights[index] / denominator)
    max_log_score = log_scores.max()
    if not np.isfinite(max_log_score):
        return np.arange(len(times)), weights

    scores = np.exp(log_scores - max_log_score)
    tempered_scores = np.exp(_INVERSE_TEMPERATURE * (log_scores - max_log_score))
    probabilities = scores * ((1 - _TEMPERED_FRACTION) / scores.sum())
    probabilities += tempered_scores * (_TEMPERED_FRACTION / tempered_scores.sum())
    count = int(_DRAWS_PER_EFFECTIVE_SAMPLE * scores.sum() ** 2 / (scores**2).sum())
    cdf = np.cumsum(probabilities)
    indices = np.searchsorted(cdf, (np.arange(count) + 1 - np.random.random()) / count * cdf[-1])
    return indices, weights[indices] / (count * probabilities[indices])
