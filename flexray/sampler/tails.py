"""A proposal that follows the network's ridges far into the tails of each parameter.

A faint extension of a ridge can hold 1% of the posterior, and a network that has no points there underestimates it.
Tempering does not help, since it widens the ridge as much as it lengthens it. Here each decade of a parameter's tail
probability gets the same number of draws, as in multicanonical sampling, and the draws stay near the ridge's crest.
"""

from collections.abc import Callable

import numpy as np

from flexray.sampler.kde import fit_gaussian, fit_kde
from flexray.sampler.mixture import Mixture
from flexray.sampler.problem import wrap
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.weights import normalize_log_weights, temper_log_weights

__all__ = ["build_tail_mixture", "flatten_tails"]

_BETA = 0.6
_MIN_TAIL_PROBABILITY = 3e-4
_ITERATION_COUNT = 2  # each extends the mixture further along a ridge
_COMPONENT_COUNT = 48
_POINTS_PER_DIMENSION = 30  # the least effective number to which the components are fitted


def flatten_tails(points: np.ndarray, log_w: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    """Divide weights by the tail probability of each coordinate, and sum over the coordinates.

    Parameters
    ----------
    points : ndarray, shape (n, dimensions)
    log_w : ndarray, shape (n,)
    periodic : ndarray of bool, shape (dimensions,)
        The tails of these axes are opposite to the circular mean.

    Returns
    -------
    ndarray, shape (n,)
        The new log weights.
    """
    center, _ = fit_gaussian(points, log_w, periodic)
    order = np.argsort(wrap(points - center, periodic), axis=0)
    ranked_weights = normalize_log_weights(log_w)[order]
    cdf = np.empty(points.shape)
    np.put_along_axis(cdf, order, np.cumsum(ranked_weights, axis=0) - ranked_weights / 2, axis=0)
    return log_w + np.log((1 / (np.minimum(cdf, 1 - cdf) + _MIN_TAIL_PROBABILITY)).sum(axis=1))


def build_tail_mixture(
    initial: Mixture, draw_trial: Callable[[Mixture], TrainingSet], rng: np.random.Generator
) -> Mixture:
    """Fit a mixture to the tempered network with flattened tails.

    Parameters
    ----------
    initial : Mixture
        Covers the tempered posterior.
    draw_trial : callable
        Returns draws of a mixture, with the network's values in place of the likelihood.
    rng : Generator
    """
    periodic = initial.periodic
    mixture = initial
    for _ in range(_ITERATION_COUNT):
        trial = draw_trial(mixture)
        log_w = flatten_tails(trial.points, _BETA * trial.log_l - trial.log_sampling_density, periodic)
        log_w = temper_log_weights(log_w, _POINTS_PER_DIMENSION * len(periodic))
        kde = fit_kde(trial.points, log_w, periodic, initial.coordinates, _COMPONENT_COUNT, rng)
        mixture = Mixture.blend((0.5, kde.widen(1.5)), (0.5, initial))
    return Mixture.blend((0.99, kde))
