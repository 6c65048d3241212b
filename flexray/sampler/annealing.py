"""Proposals that need no network: weighted KDEs of a tempered posterior, and mixtures fitted to given draws."""

import numpy as np

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_kde, refine_mixture
from flexray.sampler.mixture import Mixture
from flexray.sampler.problem import Space
from flexray.sampler.proposal import Proposal
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.weights import compute_ess, solve_beta_for_ess

__all__ = ["build_fitted_proposal", "build_kde_proposal", "compute_annealing_weights"]

_KDE_COMPONENT_COUNT = 96
_KDE_WEIGHT = 0.97  # the prior takes the rest


def compute_annealing_weights(draws: TrainingSet, target_ess: float, min_beta: float) -> tuple[np.ndarray, float]:
    """Weight the draws for the next annealing round.

    Tempering keeps the tails, but stalls on a plateau and in many dimensions. Then the best points are selected.

    Parameters
    ----------
    draws : TrainingSet
    target_ess : float
        The effective sample size of the weights.
    min_beta : float
        The lowest inverse temperature at which tempering counts as progress.

    Returns
    -------
    log_w : ndarray, shape (n,)
    beta : float
        The inverse temperature that the weights represent.
    """
    target_ess = min(target_ess, np.isfinite(draws.log_l).sum() / 2)
    beta = solve_beta_for_ess(draws.log_l, draws.log_sampling_density, target_ess)
    if beta >= min(min_beta, 1):
        return beta * draws.log_l - draws.log_sampling_density, beta
    log_w = draws.compute_tempered_weights(1.0, target_ess)
    return log_w, 1 / max(1.0, draws.compute_mean_depth(log_w) / draws.points.shape[1])


def build_kde_proposal(points: np.ndarray, log_w: np.ndarray, space: Space, rng: np.random.Generator) -> Proposal:
    """Return a KDE of `points` under the log weights `log_w`, with a defensive share of the prior of `space`."""
    coordinates = Coordinates.fit(points, log_w, space, rng)
    kde = fit_kde(points, log_w, space.periodic, coordinates, _KDE_COMPONENT_COUNT, rng)
    return Proposal(Mixture.blend((_KDE_WEIGHT, kde)))


def build_fitted_proposal(points: np.ndarray, log_w: np.ndarray, space: Space, rng: np.random.Generator) -> Proposal:
    """Return a close fit in `space` to `points` under `log_w`, with wide tails in case they are too narrow."""
    component_count = int(np.clip(compute_ess(log_w) // 60, 2, 8))
    coordinates = Coordinates.fit(points, log_w, space, rng)
    kde = fit_kde(points, log_w, space.periodic, coordinates, component_count, rng)
    fit = refine_mixture(kde, points, log_w, 4, rng)
    return Proposal(Mixture.blend((0.8, fit), (0.15, fit.widen(1.5)), (0.045, fit.widen(3))))
