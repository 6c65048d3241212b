"""Weight the evaluated points with the true likelihood, and apply the convergence checks to the weights."""

from functools import cached_property
from itertools import groupby

import numpy as np

from flexray.sampler import convergence
from flexray.sampler.context import Context
from flexray.sampler.convergence import Estimate, FailedCheck
from flexray.sampler.pooling import Stratum, compute_balance_weights, compute_stratified_variance, pool_strata
from flexray.sampler.problem import Values
from flexray.sampler.proposal import Proposal
from flexray.sampler.stages import Stage
from flexray.sampler.weights import compute_ess, logsumexp, normalize_log_weights

__all__ = ["Weighting"]

_MAX_PREDICTED_WEIGHT = 100.0  # times the mean, so that one noisy point cannot dominate a predicted efficiency
_TYPICAL_QUANTILE = 0.1  # of the posterior's ln L


class Weighting:
    """The importance weights of the points for which there are `values`, in the run of `context`.

    At least one drawn point must have a likelihood above zero.

    Attributes
    ----------
    log_l : ndarray, shape (n,)
        ln(likelihood x prior density) in the unit cube, with -inf for a failed call.
    last_round_index : int
        The latest round of the last stratum.
    strata : list of Stratum
    pooled : PooledWeights
    estimate : Estimate
        From the pooled weights.
    """

    def __init__(self, context: Context, values: Values) -> None:
        self._context = context
        self._values = values
        archive = context.state.archive
        count = len(values.log_l)
        self.log_l = np.where(np.isnan(values.log_l), -np.inf, values.log_l) - archive.prior.log_acceptance
        self._round_indices = archive.get_round_indices(count)
        self._log_densities = context.compute_log_number_densities(count, count)
        groups = self._group_rounds()
        self.last_round_index = groups[-1][-1]
        self.strata = [self._build_stratum(group) for group in groups]
        self._balance_log_w = compute_balance_weights(self.log_l, self.strata)
        self._balance_log_z = float(logsumexp(self._balance_log_w))
        pooled_strata = self.strata if context.tuning.pools_rounds else self.strata[-1:]
        self.pooled = pool_strata(self.log_l, pooled_strata, self._balance_log_z)
        self.estimate = self._build_estimate(self.pooled.log_w, pooled_strata)

    def _group_rounds(self) -> list[list[int]]:
        """Return the rounds of each stratum. Surveys depend on no other draws, so they form the first."""
        state = self._context.state

        def get_group_key(index: int) -> tuple[bool, int]:
            round_ = state.archive.rounds[index]
            if round_.stage == Stage.SAMPLE:  # a mode search can interrupt a cycle's draws
                return True, int(np.searchsorted(state.trained_on, round_.start, side="right"))
            return False, index

        surveys = [index for index in self._log_densities if state.archive.rounds[index].stage == Stage.SURVEY]
        others = [index for index in self._log_densities if state.archive.rounds[index].is_adaptive]
        return [surveys, *(list(group) for _, group in groupby(others, get_group_key))]

    def _get_proposal(self, round_index: int) -> Proposal:
        proposal = self._context.state.archive.rounds[round_index].proposal
        assert proposal
        return proposal

    def _build_stratum(self, round_indices: list[int]) -> Stratum:
        sizes = np.array([(self._round_indices == index).sum() for index in round_indices])
        variances = [self._get_proposal(index).log_acceptance_variance for index in round_indices]
        return Stratum(
            indices=np.flatnonzero(np.isin(self._round_indices, round_indices)),
            log_number_density=logsumexp(np.array([self._log_densities[index] for index in round_indices])),
            normalization_variance=float((sizes / sizes.sum()) ** 2 @ variances),
        )

    def _build_estimate(self, log_w: np.ndarray, strata: list[Stratum]) -> Estimate:
        indices = np.concatenate([stratum.indices for stratum in strata])
        variance = self._context.state.archive.prior.log_acceptance_variance
        if np.isfinite(log_w[indices]).any():
            variance += compute_stratified_variance(log_w, strata)
        return Estimate.from_weights(log_w[indices], variance)

    @property
    def last_proposal(self) -> Proposal:
        """The proposal of the last stratum."""
        return self._get_proposal(self.last_round_index)

    @cached_property
    def last_estimate(self) -> Estimate:
        """The estimate from the last stratum alone."""
        last = self.strata[-1]
        return self._build_estimate(compute_balance_weights(self.log_l, [last]), [last])

    def _compute_relative_log_weights(self, stratum: Stratum) -> np.ndarray:
        """Return the log ratio of the posterior density to that of `stratum`, at every point."""
        return self.log_l - self._balance_log_z - stratum.log_number_density + np.log(len(stratum.indices))

    def predict_efficiency(self, stratum: Stratum) -> float:
        """Predict the efficiency of many draws like those of `stratum`. Other points reveal weights that it missed."""
        draw_count = len(stratum.indices)
        log_w = self._compute_relative_log_weights(stratum)
        mean_weight = normalize_log_weights(self._balance_log_w) @ np.exp(log_w.clip(max=np.log(_MAX_PREDICTED_WEIGHT)))
        return min(compute_ess(log_w[stratum.indices]) / draw_count, float(1 / mean_weight))

    def predict_retained_ess(self, draw_count: int) -> float:
        """Predict the ESS of the present points, once `draw_count` later posterior draws bound their weights."""
        return compute_ess(np.minimum(self.pooled.log_w, self.estimate.log_z - np.log(draw_count)))

    def get_stratum(self, round_index: int) -> Stratum:
        """Return the draws of `round_index` as a stratum."""
        return self._build_stratum([round_index])

    def run_checks(self, is_final: bool) -> list[FailedCheck]:
        """Return the failed checks that a new cycle might clear. The weight tail is checked only if `is_final`."""
        context = self._context
        last = self.strata[-1]
        log_z = self.estimate.log_z
        if not np.isfinite(self.log_l[last.indices]).any():
            return [FailedCheck("Support", f"none of the {len(last.indices):,} draws has a likelihood above zero")]
        # The typical weight is that of a draw from the posterior itself, or the last stratum's mean if that is lower.
        draw_count = max(self.pooled.posterior_draw_count, len(last.indices))
        log_w = self.pooled.log_last_weights - log_z + np.log(draw_count)
        weight_limit = max(context.tuning.max_weight, context.tuning.max_weight_per_draw * len(last.indices))
        weights = normalize_log_weights(self.pooled.log_w)
        typical_log_l = np.quantile(self.log_l, _TYPICAL_QUANTILE, weights=weights, method="inverted_cdf")
        training_size = context.state.trained_on[-1]
        is_new = np.isfinite(self._balance_log_w) & (np.arange(len(log_w)) >= training_size)
        log_masses = self._balance_log_w + self.pooled.log_last_share - log_z
        log_masses[last.indices] = -np.inf
        failed_checks = [
            convergence.check_tail(self.estimate, draw_count) if is_final else None,
            convergence.check_coverage(self.log_l[is_new], log_w[is_new], float(typical_log_l), weight_limit),
            convergence.check_missed_mass(
                log_w[log_masses > -np.inf], log_masses[log_masses > -np.inf], log_w[last.indices]
            ),
        ]
        if self.last_proposal.rejection_filter and not context.state.warm_start:
            log_densities = context.compute_log_number_densities(len(log_w), training_size)
            log_masses = self.log_l - logsumexp(np.array(list(log_densities.values()))) - log_z
            limit = context.tuning.max_extrapolated_mass
            failed_checks.append(convergence.check_extrapolation(log_masses, weights, is_new, limit))
        return [check for check in failed_checks if check]

    def check_failed_calls(self) -> FailedCheck | None:
        """Check the posterior mass at the last stratum's failed calls, according to the network or the proposal."""
        state = self._context.state
        indices, log_number_density, _ = self.strata[-1]
        is_failed = np.isnan(self._values.log_l[indices])
        if not is_failed.any():
            return None
        predicted_log_w = np.zeros(len(indices))
        if state.network:
            predicted = self._context.surrogate.predict(state.network, state.archive.points[indices])
            predicted_log_w = predicted - log_number_density[indices]
        return convergence.check_failed_calls(is_failed, predicted_log_w)
