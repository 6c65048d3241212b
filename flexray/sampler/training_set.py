"""Evaluated points with their sampling density, and the tempered posteriors that they represent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flexray.sampler.weights import compute_ess, normalize_log_weights, solve_beta_for_ess

__all__ = ["TrainingSet"]

_ELITE_POINTS_PER_EFFECTIVE_SAMPLE = 2.0


@dataclass(frozen=True)
class TrainingSet:
    """The points whose calls did not fail.

    Attributes
    ----------
    points : ndarray, shape (n, dimensions)
    log_l : ndarray, shape (n,)
    log_sampling_density : ndarray, shape (n,)
        The log number density of all proposals together. It is +inf at a point that no proposal drew, such as an
        optimizer's, which therefore has no importance weight.
    """

    points: np.ndarray
    log_l: np.ndarray
    log_sampling_density: np.ndarray

    def select_draws(self) -> Self:
        """Return the points that were drawn from a proposal."""
        mask = np.isfinite(self.log_sampling_density)
        return type(self)(self.points[mask], self.log_l[mask], self.log_sampling_density[mask])

    def compute_tempered_weights(self, beta: float, min_ess: float) -> np.ndarray:
        """Return log weights for the posterior at the inverse temperature `beta`, with an ESS of at least `min_ess`.

        If too few points represent that posterior, a higher temperature alone is no remedy, because a plateau then
        outweighs the peak. Instead only the points of highest likelihood count, with half the density correction.
        The set must consist of draws.
        """
        log_w = beta * self.log_l - self.log_sampling_density
        if compute_ess(log_w) >= min_ess:
            return log_w
        threshold = min(
            self.get_elite_threshold(_ELITE_POINTS_PER_EFFECTIVE_SAMPLE * min_ess),
            self.log_l.max() - 2 * self.points.shape[1] / beta,
        )
        log_l = np.where(self.log_l >= threshold, beta * self.log_l, -np.inf)
        log_density = self.log_sampling_density / 2
        return solve_beta_for_ess(log_l, log_density, min(min_ess, np.isfinite(log_l).sum())) * log_l - log_density

    def compute_mean_depth(self, log_w: np.ndarray) -> float:
        """Return the mean of max(ln L) - ln L under the log weights `log_w`. For a Gaussian it is d / (2 beta)."""
        mask = np.isfinite(log_w)
        return float(self.log_l.max() - normalize_log_weights(log_w[mask]) @ self.log_l[mask])

    def get_elite_threshold(self, count: float) -> float:
        """Return the lowest log-likelihood among the best `count` points."""
        return float(np.sort(self.log_l)[-min(int(count), len(self.log_l))])
