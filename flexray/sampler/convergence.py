"""The importance sampling estimate of the evidence, and the convergence checks on the importance weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from flexray.sampler.weights import compute_ess, fit_pareto_shape, logsumexp, normalize_log_weights

__all__ = [
    "Estimate",
    "FailedCheck",
    "check_coverage",
    "check_extrapolation",
    "check_failed_calls",
    "check_missed_mass",
    "check_mode_search",
    "check_sample_size",
    "check_tail",
]

_PARETO_LIMIT = 0.7
_MASS_LIMIT = 0.005  # the fraction of the posterior that the proposal may miss
_HEAVY_WEIGHT = 20.0  # times the typical weight
_MIN_HEAVY_DRAWS = 10  # with fewer draws above `_HEAVY_WEIGHT`, their mass does not raise the limit


@dataclass(frozen=True)
class FailedCheck:
    """A convergence check that failed. Its string form is the message for the user, with no final period.

    Attributes
    ----------
    name : str
        The name of the check, capitalized.
    finding : str
        The measured value, and the limit that it exceeds.
    remedy : str
        What the user can do if the run ends with this failure. The default covers both reasons for which the sampler
        stops retraining: the call budget and the cycle limit.
    """

    name: str
    finding: str
    remedy: str = "Increase max_calls, or use another seed"

    def format_finding(self) -> str:
        """Return the message without the remedy."""
        return f"{self.name} check failed: {self.finding}"

    def __str__(self) -> str:
        return f"{self.format_finding()}. {self.remedy}"


@dataclass(frozen=True)
class Estimate:
    """The importance sampling estimate of the evidence from one set of draws.

    Attributes
    ----------
    draws : int
        The number of draws.
    effective_samples : float
        Their effective sample size (ESS).
    log_z : float
        The log evidence in nats: ln B if the likelihood is a ratio to the noise evidence, and otherwise ln Z.
    log_z_error : float
        The standard error of `log_z`, in nats.
    pareto_shape : float
        The shape k of a generalized Pareto distribution fitted to the largest weights.
    max_weight : float
        The largest weight, as a fraction of the sum of the weights.
    """

    draws: int
    effective_samples: float
    log_z: float
    log_z_error: float
    pareto_shape: float
    max_weight: float

    @classmethod
    def from_weights(cls, log_w: np.ndarray, variance: float) -> Self:
        """Estimate the evidence as the sum of the weights exp(`log_w`). Its logarithm has the given `variance`."""
        draws = len(log_w)
        ess = compute_ess(log_w)
        if ess == 0:
            return cls(
                draws=draws,
                effective_samples=0.0,
                log_z=-np.inf,
                log_z_error=np.inf,
                pareto_shape=np.inf,
                max_weight=1.0,
            )
        return cls(
            draws=draws,
            effective_samples=ess,
            log_z=float(logsumexp(log_w)),
            log_z_error=float(np.sqrt(variance)),
            pareto_shape=fit_pareto_shape(log_w),
            max_weight=float(normalize_log_weights(log_w).max()),
        )

    @property
    def efficiency(self) -> float:
        """The effective samples per draw, from 0 to 1."""
        return self.effective_samples / self.draws


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def check_tail(estimate: Estimate, draw_count: float) -> FailedCheck | None:
    """Fail if the weights of `estimate`, which are typically 1 / `draw_count`, have a heavy tail of some mass."""
    # The Pareto shape is scale-free: nearly equal weights can have a heavy tail with negligible mass.
    weight_limit = max(_MASS_LIMIT, 10 / draw_count)
    if estimate.pareto_shape > _PARETO_LIMIT and estimate.max_weight > weight_limit:
        return FailedCheck(
            "Weight tail",
            f"the importance weights have Pareto shape k = {estimate.pareto_shape:.2f} (limit {_PARETO_LIMIT}), and "
            f"one draw holds {estimate.max_weight:.2%} of the posterior (limit {weight_limit:.2%})",
            "Increase effective_samples and max_calls",
        )
    return None


def check_sample_size(estimate: Estimate, target: int, call_budget: int) -> FailedCheck | None:
    """Fail if `estimate` has fewer than `target` effective samples, which only the end of `call_budget` can cause."""
    if estimate.effective_samples < target:
        return FailedCheck(
            "Sample size",
            f"the budget of max_calls = {call_budget:,} ran out at {int(estimate.effective_samples):,} of the "
            f"required {target:,} effective samples",
            "Increase max_calls",
        )
    return None


def check_missed_mass(log_w: np.ndarray, log_masses: np.ndarray, draw_log_w: np.ndarray) -> FailedCheck | None:
    """Fail if earlier points represent posterior mass that is left to the last proposal, which rarely samples it.

    Large weights that also occur among the draws, as with a noisy likelihood, raise the limit.

    Parameters
    ----------
    log_w : ndarray, shape (n,)
        The log weights that the earlier points would have as draws of the last proposal, relative to the typical one.
    log_masses : ndarray, shape (n,)
        The log of the mass that each earlier point represents and leaves to that proposal, relative to the evidence.
    draw_log_w : ndarray, shape (m,)
        The log weights of the last proposal's draws, relative to the typical weight.
    """
    is_uncovered = log_w > np.log(_HEAVY_WEIGHT)
    missed_fraction = expit(logsumexp(log_masses[is_uncovered]))
    is_heavy = draw_log_w > np.log(_HEAVY_WEIGHT)
    limit = _MASS_LIMIT
    if is_heavy.sum() >= _MIN_HEAVY_DRAWS:
        limit += 2 * normalize_log_weights(draw_log_w)[is_heavy].sum()
    if missed_fraction > limit:
        return FailedCheck(
            "Missed mass",
            f"the proposal rarely samples {missed_fraction:.1%} of the posterior (limit {limit:.1%}), as shown by "
            f"{_format_count(is_uncovered.sum(), 'training point')} with importance weight above "
            f"{_HEAVY_WEIGHT:.0f} x the typical one",
        )
    return None


def check_coverage(
    log_l: np.ndarray, log_w: np.ndarray, typical_log_l: float, weight_limit: float
) -> FailedCheck | None:
    """Fail if a new point with a high likelihood lies far outside the proposal, since more mass may lie beyond it.

    Parameters
    ----------
    log_l : ndarray, shape (n,)
        The log-likelihoods of the points that were drawn after the last training.
    log_w : ndarray, shape (n,)
        The log weights that they would have as draws of the last proposal, relative to the typical weight.
    typical_log_l : float
        A low percentile of the posterior's log-likelihoods. Points below it are ignored.
    weight_limit : float
        The largest acceptable weight, relative to the typical one.
    """
    count = ((log_l >= typical_log_l) & (log_w > np.log(weight_limit))).sum()
    if count:
        return FailedCheck(
            "Coverage",
            f"{_format_count(count, 'point')} of high likelihood {'has' if count == 1 else 'have'} importance weight "
            f"above {weight_limit:,.0f} x the typical one",
        )
    return None


def check_extrapolation(
    log_masses: np.ndarray, weights: np.ndarray, is_new: np.ndarray, limit: float
) -> FailedCheck | None:
    """Fail if new draws found posterior mass where the training set is sparse. A cycle learns only part of a ridge.

    Parameters
    ----------
    log_masses : ndarray, shape (n,)
        The log of the mass that a training point would represent at each point. The region is sparse if that is over
        20 times the posterior's median.
    weights : ndarray, shape (n,)
        The fraction of the posterior that each point holds.
    is_new : ndarray of bool, shape (n,)
        Which points were drawn after the training.
    limit : float
        The acceptable fraction.
    """
    median = np.quantile(log_masses, 0.5, weights=weights, method="inverted_cdf")
    fraction = weights[is_new & (log_masses > median + np.log(_HEAVY_WEIGHT))].sum()
    if fraction > limit:
        return FailedCheck(
            "Extrapolation", f"{fraction:.1%} of the posterior (limit {limit:.1%}) lies beyond the training points"
        )
    return None


def check_mode_search(unseen_mass: float, limit: float, start_count: int) -> FailedCheck | None:
    """Fail if the `unseen_mass` that is estimated from `start_count` starts exceeds `limit`."""
    if unseen_mass > limit:
        return FailedCheck(
            "Mode search",
            f"after {_format_count(start_count, 'start')}, modes that none has reached may hold {unseen_mass:.1%} of "
            f"the posterior (limit {limit:.1%})",
            "Increase max_calls",
        )
    return None


def check_failed_calls(is_failed: np.ndarray, predicted_log_w: np.ndarray) -> FailedCheck | None:
    """Fail if the draws at which the likelihood failed hold posterior mass, according to the network.

    Parameters
    ----------
    is_failed : ndarray of bool, shape (n,)
    predicted_log_w : ndarray, shape (n,)
        The log weights of the draws, with the network in place of the likelihood.
    """
    failed_fraction = normalize_log_weights(predicted_log_w)[is_failed].sum()
    if failed_fraction > _MASS_LIMIT:
        return FailedCheck(
            "Likelihood failure",
            f"the likelihood failed at {is_failed.sum():,} of the last {len(is_failed):,} draws, which could hold "
            f"{failed_fraction:.1%} of the posterior (limit {_MASS_LIMIT:.1%})",
            "Correct the cause in first_failure, or restrict the prior to where the model is valid",
        )
    return None
