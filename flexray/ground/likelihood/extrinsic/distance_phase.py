"""Marginalize over distance and phase alone, for a likelihood that samples sky position, time and orientation."""

import numpy as np
from scipy.special import i0e

from flexray.compilation import compiled
from flexray.ground.likelihood.extrinsic.amplitude import draw_distance, draw_phase
from flexray.ground.likelihood.extrinsic.numerics import TINY

__all__ = ["draw_phases_and_distances", "marginalize_distance"]

# The mixture weights of `draw_distance` are multiples of 1/100, so 100 midpoints divide exactly between its components.
_NODE_COUNT = 100
_QUANTILES = (np.arange(_NODE_COUNT) + 0.5) / _NODE_COUNT
_CANDIDATE_COUNT = 128


def marginalize_distance(prior_table: np.ndarray, overlap: complex, norm: float, *, marginalize_phase: bool) -> float:
    """Integrate the likelihood over distance, by the midpoint rule in the quantiles of `draw_distance`.

    Parameters
    ----------
    prior_table : ndarray
    overlap, norm : complex, float
        The network's (d|h) and (h|h) at 1 Mpc.
    marginalize_phase : bool
        Whether to integrate over a uniform phase too, which replaces exp(Re(d|h)) by I0(|(d|h)|).

    Returns
    -------
    float
        The marginal ln L.
    """
    real_overlap = abs(overlap) if marginalize_phase else overlap.real
    weights = np.ones(_NODE_COUNT)
    distances = draw_distance(prior_table, real_overlap * weights, norm * weights, _QUANTILES, weights)
    log_likelihoods = (real_overlap - norm / (2 * distances)) / distances
    if marginalize_phase:
        weights *= i0e(real_overlap / distances)
    maximum = log_likelihoods.max()
    return float(maximum + np.log(weights @ np.exp(log_likelihoods - maximum) / _NODE_COUNT + TINY))


@compiled
def draw_phases_and_distances(
    prior_table: np.ndarray, overlaps: np.ndarray, norms: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each sample's phase and distance from their conditional posterior, by importance resampling.

    Parameters
    ----------
    prior_table : ndarray
    overlaps, norms : ndarray, shape (n,)
        The network's complex (d|h) and (h|h), at zero phase and 1 Mpc.
    seed : int

    Returns
    -------
    phases, distances : ndarray, shape (n,)
        In radians and Mpc.
    """
    np.random.seed(seed)
    phases = np.empty(len(norms))
    distances = np.empty(len(norms))
    for index in range(len(norms)):
        uniforms = np.random.random((3, _CANDIDATE_COUNT))
        weights = np.ones(_CANDIDATE_COUNT)
        overlap = np.full(_CANDIDATE_COUNT, overlaps[index])
        norm = np.full(_CANDIDATE_COUNT, norms[index])
        candidate_phases, real_overlaps = draw_phase(prior_table, overlap, norm, uniforms[:2], weights)
        candidate_distances = draw_distance(prior_table, real_overlaps, norm, uniforms[2], weights)
        log_likelihoods = (real_overlaps - norm / (2 * candidate_distances)) / candidate_distances
        log_weights = np.log(weights + TINY) + log_likelihoods
        selected = np.argmax(log_weights - np.log(-np.log(np.random.random(_CANDIDATE_COUNT))))  # Gumbel-max trick
        phases[index] = candidate_phases[selected]
        distances[index] = candidate_distances[selected]
    return phases, distances
