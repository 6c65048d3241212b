"""Pool the rounds of an adaptive importance sampler without bias.

The balance heuristic weights a point by L / sum_k(n_k q_k). That is biased if later proposals q_k were fitted to the
point. Here each round k instead estimates a share h_k(x) of the integrand, and the shares sum to one at every x:

    h_k = R_k n_k q_k / (n_k q_k + F_k p),    R_1 = 1,    R_(k+1) = R_k - h_k,

where p = L / Z is the posterior density, and F_k is the number of posterior draws that the later rounds provide, which
is zero for the last. So the later proposals are replaced by the posterior that they approximate. h_k then depends on
those rounds only through two scalars, and each round's estimate is unbiased to order 1 / n. A weight in any round but
the last is at most Z / F_k. For a noisy likelihood the same holds, with the noise as a further coordinate of x.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flexray.sampler.weights import logsumexp

__all__ = ["PooledWeights", "Stratum", "compute_balance_weights", "compute_stratified_variance", "pool_strata"]


class Stratum(NamedTuple):
    """Independent draws from one density.

    Attributes
    ----------
    indices : ndarray of int, shape (draws,)
        Their positions among all n points.
    log_number_density : ndarray, shape (n,)
        ln(draws x normalized density) at every point.
    normalization_variance : float
        The variance of the logarithm of the density's normalization.
    """

    indices: np.ndarray
    log_number_density: np.ndarray
    normalization_variance: float = 0.0


@dataclass(frozen=True)
class PooledWeights:
    """The result of `pool_strata`. Each array has shape (n,).

    Attributes
    ----------
    log_w : ndarray
        The log weights, whose sum estimates the integral. It is -inf at a point that belongs to no stratum.
    log_last_share : ndarray
        The log of the share that the last stratum must estimate, at every point.
    log_last_weights : ndarray
        The log weight that each point would have as a draw of the last stratum.
    posterior_draw_count : float
        The number of posterior draws that all strata provide: the sum of min(1, p / q) over their points.
    """

    log_w: np.ndarray
    log_last_share: np.ndarray
    log_last_weights: np.ndarray
    posterior_draw_count: float


def compute_balance_weights(log_l: np.ndarray, strata: list[Stratum]) -> np.ndarray:
    """Return the balance heuristic's log weights for the integrand `log_l`, with -inf outside `strata`."""
    indices = np.concatenate([stratum.indices for stratum in strata])
    log_w = np.full(len(log_l), -np.inf)
    log_w[indices] = (log_l - logsumexp(np.array([stratum.log_number_density for stratum in strata])))[indices]
    return log_w


def pool_strata(log_l: np.ndarray, strata: list[Stratum], log_z: float) -> PooledWeights:
    """Weight the draws of all strata.

    Parameters
    ----------
    log_l : ndarray, shape (n,)
        The log of the integrand at every point.
    strata : list of Stratum
        The density of each may depend on the draws of those before it.
    log_z : float
        A rough estimate of the log integral. Its error affects only the variance.

    Returns
    -------
    PooledWeights
    """
    log_p = log_l - log_z
    draw_counts = np.array(
        [
            np.exp(np.minimum(log_p[indices] + np.log(len(indices)) - log_density[indices], 0)).sum()
            for indices, log_density, _ in strata
        ]
    )
    later_draw_counts = np.cumsum(draw_counts[::-1])[::-1][1:]
    log_w = np.full(len(log_l), -np.inf)
    log_remainder = np.zeros(len(log_l))
    for stratum, later_draw_count in zip(strata[:-1], later_draw_counts, strict=True):
        with np.errstate(divide="ignore"):
            log_later_density = np.log(later_draw_count) + log_p
        log_total_density = np.logaddexp(stratum.log_number_density, log_later_density)
        log_w[stratum.indices] = (log_remainder + log_l - log_total_density)[stratum.indices]
        log_remainder += log_later_density - log_total_density
    log_last_weights = log_remainder + log_l - strata[-1].log_number_density
    log_w[strata[-1].indices] = log_last_weights[strata[-1].indices]
    return PooledWeights(log_w, log_remainder, log_last_weights, float(draw_counts.sum()))


def compute_stratified_variance(log_w: np.ndarray, strata: list[Stratum]) -> float:
    """Return the variance of ln(sum(exp(`log_w`))), from the scatter within each of `strata` and its normalization."""
    weights = np.exp(log_w - logsumexp(log_w))
    variance = 0.0
    for stratum in strata:
        stratum_weights = weights[stratum.indices]
        variance += len(stratum_weights) * stratum_weights.var()
        variance += stratum_weights.sum() ** 2 * stratum.normalization_variance
    return float(variance)
