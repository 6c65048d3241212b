"""Build the result of a run from its final state."""

from dataclasses import replace

import numpy as np

from flexray.errors import InputError
from flexray.sampler import convergence
from flexray.sampler.assessment import is_in_cycle
from flexray.sampler.context import Context, Stream
from flexray.sampler.convergence import FailedCheck
from flexray.sampler.problem import Values
from flexray.sampler.search_status import SearchStatus
from flexray.sampler.state import Outcome
from flexray.sampler.weighting import Weighting

__all__ = ["build_outcome"]

_NEGLIGIBLE_WEIGHT = 1e-12  # of the evidence
_NETWORK_EVIDENCE_SAMPLE_SIZE = 5000


def _run_final_checks(context: Context, weighting: Weighting, search: SearchStatus | None) -> list[FailedCheck]:
    """Return the failed checks. `search` is None if the run did not end in a cycle."""
    settings = context.settings
    if check := convergence.check_sample_size(weighting.estimate, settings.effective_samples, settings.call_budget):
        return [check]
    if search is None or (search.is_enabled and not search.is_complete):
        finding = f"the budget of max_calls = {settings.call_budget:,} ran out before the sample had been checked"
        return [FailedCheck("Sample size", finding, "Increase max_calls")]
    checks = [*weighting.run_checks(is_final=True), weighting.check_failed_calls()]
    if search.is_enabled:
        limit = context.tuning.max_unseen_mass
        checks.append(convergence.check_mode_search(search.unseen_mass, limit, search.start_count))
    return [check for check in checks if check]


def _integrate_paper_network(context: Context) -> float | None:
    network = context.state.network
    if not (network and network.plain):
        return None
    with context.monitor.time_stage("evidence"):
        rng = context.create_rng(Stream.EVIDENCE)
        _, _, log_z = context.surrogate.run_pocomc(network, context.space, _NETWORK_EVIDENCE_SAMPLE_SIZE, rng)
    return log_z


def build_outcome(context: Context, values: Values) -> Outcome:
    """Return the outcome of the run in `context`, all of whose points have `values`. The state is not changed."""
    state = context.state
    training_set = context.build_training_set(values) if len(values.log_l) else None
    if training_set is None or not np.isfinite(training_set.select_draws().log_l).any():
        raise InputError(
            f"max_calls = {context.settings.call_budget:,} left {len(values.log_l):,} calls after the setup, and none "
            f"gave a likelihood above zero. Raise max_calls. {values.failure}".strip()
        )
    weighting = Weighting(context, values)
    search = None
    if is_in_cycle(context, values):
        search = SearchStatus(context, values, weighting)
        state = replace(state, estimates=[*state.estimates[: len(state.trained_on) - 1], weighting.last_estimate])
    mask = weighting.pooled.log_w > weighting.estimate.log_z + np.log(_NEGLIGIBLE_WEIGHT)
    return Outcome(
        points=state.archive.points[mask],
        log_l=values.log_l[mask],
        payload=values.payload[mask],
        log_w=weighting.pooled.log_w[mask],
        estimate=weighting.estimate,
        modes=search.modes if search else [],
        start_count=search.start_count if search else len(state.search.finished),
        unseen_mass=search.unseen_mass if search and search.is_enabled else None,
        failed_checks=[str(check) for check in _run_final_checks(context, weighting, search)],
        calls=len(values.log_l),
        failed_calls=int(np.isnan(values.log_l).sum()),
        failure=values.failure,
        state=state,
        training_set=training_set,
        network_log_z=_integrate_paper_network(context),
    )
