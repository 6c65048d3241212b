"""The step of each stage. A step updates the state, and usually requests points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from flexray.sampler.annealing import build_fitted_proposal
from flexray.sampler.assessment import Assessment, count_adaptive_draws, find_laplace_round
from flexray.sampler.context import Context, Stream
from flexray.sampler.initializers import anneal
from flexray.sampler.laplace import build_laplace_proposal
from flexray.sampler.mode_search import Phase, select_starts
from flexray.sampler.problem import Values
from flexray.sampler.proposal import Proposal
from flexray.sampler.search_status import SearchStatus
from flexray.sampler.stages import Stage
from flexray.sampler.strategies import Strategy
from flexray.sampler.weights import temper_log_weights

__all__ = ["STEPS", "StepInput"]

_MIN_FIT_ESS = 150
_ASSUMED_EFFICIENCY = 0.5  # before the first cycle
_MAX_LAPLACE_ROUND_FACTOR = 2  # a Laplace round has this many times the size of an annealing round at most


@dataclass(frozen=True)
class StepInput:
    """The `values` so far, their `assessment`, the `size` of the chosen action, and the run's `strategy`."""

    values: Values
    assessment: Assessment
    size: int
    strategy: Strategy


def _survey_prior(context: Context, step: StepInput) -> None:
    context.request_prior_draws(step.size)


def _record_predictions(context: Context, count: int) -> None:
    """Store the network's predictions at the new prior draws, before it is trained on them."""
    state = context.state
    search = state.search
    is_new = state.archive.get_stage_mask(Stage.SURVEY, count)
    is_new[: max([len(search.predictions), *state.trained_on[-1:]])] = False
    if state.network and is_new.any():
        search.predictions = np.pad(search.predictions, (0, count - len(search.predictions)), constant_values=np.nan)
        search.predictions[is_new] = context.surrogate.predict(state.network, state.archive.points[:count][is_new])


def _search_modes(context: Context, step: StepInput) -> None:
    state = context.state
    search = state.search
    log_l = step.values.log_l
    requested_count = len(state.archive) - search.first_index
    if search.phase != Phase.IDLE and requested_count < len(search.requested):  # an earlier budget ended within them
        context.request_points(Stage.SEARCH, search.requested[requested_count:])
        return
    with context.monitor.time_stage("search"):
        if search.phase == Phase.IDLE:
            _record_predictions(context, len(log_l))
            candidates = SearchStatus(context, step.values, None).candidates
            origins = select_starts(candidates, log_l, step.size, context.tuning.uses_residual_starts)
            search.begin(origins, state.archive.points, log_l, context.space)
        else:
            search.advance(log_l[search.first_index :], context.space)
    search.first_index = len(state.archive)
    if search.phase == Phase.IDLE:
        context.monitor.report_search(state)
    else:
        context.request_points(Stage.SEARCH, search.requested)


def _draw_from_optima(context: Context, _: StepInput) -> None:
    state = context.state
    optima = state.search.optima
    state.search.sampled_count = len(optima)
    state.is_initialized = False
    state.beta = 0.0
    size = context.tuning.get_round_size(context.space.dimensions) * min(len(optima), _MAX_LAPLACE_ROUND_FACTOR)
    context.request_draws(
        Stage.LAPLACE, size + state.prefetch_count, build_laplace_proposal(optima, context.space.periodic)
    )


def _extend_training_set(context: Context, step: StepInput) -> None:
    state = context.state
    initializer = anneal if state.trained_on else step.strategy.initializer
    state.is_initialized = initializer(context, step.values)


def _request_pilot(context: Context, step: StepInput, proposal: Proposal) -> None:
    size = context.tuning.get_pilot_size(context.space.dimensions)
    if weighting := step.assessment.weighting:
        draw_count = count_adaptive_draws(context, len(step.values.log_l))
        missing_samples = context.settings.effective_samples - weighting.predict_retained_ess(size)
        if len(context.state.trained_on) > context.tuning.max_short_cycles:
            missing_samples = np.inf
        size = max(size, int(min(context.tuning.cycle_growth * draw_count, missing_samples)))
    context.request_draws(Stage.SAMPLE, size + context.state.prefetch_count, proposal)


def _record_cycle_start(context: Context) -> None:
    """Record a new cycle. It replaces one that ended, with an earlier budget, before any of its draws."""
    state = context.state
    state.trained_on[len(state.estimates) :] = [state.required_count]


def _fit_proposal(context: Context, step: StepInput) -> None:
    points = step.strategy.initial_points
    if context.state.estimates or points is None:
        draws = context.build_training_set(step.values).select_draws()
        points = draws.points
        log_w = temper_log_weights(draws.log_l - draws.log_sampling_density, _MIN_FIT_ESS)
    else:
        log_w = np.zeros(len(points))
    with context.monitor.time_stage("explore"):
        proposal = build_fitted_proposal(points, log_w, context.space, context.create_rng(Stream.KDE))
    _record_cycle_start(context)
    _request_pilot(context, step, proposal)


def _train_network(context: Context, step: StepInput) -> None:
    state = context.state
    tuning = context.tuning
    warm_start_set = state.warm_start.training_set if state.warm_start else None
    with context.monitor.time_stage("train"):
        training_set = context.build_training_set(step.values)
        rng = context.create_rng(Stream.TRAIN)
        state.network = context.surrogate.train(
            training_set, context.space, state.network, warm_start_set, state.search.optima, tuning, rng
        )
    draws = training_set.select_draws()
    # Until this run has annealed or sampled, the other run's points describe the posterior better than its own.
    uses_warm_start = warm_start_set is not None and state.beta == 0 and not state.estimates
    if warm_start_set and uses_warm_start:
        draws = replace(warm_start_set, log_l=warm_start_set.log_l - warm_start_set.log_l.max() + draws.log_l.max())
    with context.monitor.time_stage("explore"):
        rng = context.create_rng(Stream.EXPLORE)
        hedged_tuning = tuning.hedge([estimate.efficiency for estimate in state.estimates])
        proposals = context.surrogate.build_proposals(state.network, context.space, draws, hedged_tuning, rng)
    _record_cycle_start(context)
    if not uses_warm_start:
        efficiency = state.estimates[-1].efficiency if state.estimates else _ASSUMED_EFFICIENCY
        size = tuning.get_exploration_size(context.space.dimensions, len(step.values.log_l), efficiency)
        jump_count = int(tuning.mode_jump_fraction * size)
        context.request_draws(Stage.EXPLORE, jump_count, proposals.mode_jump)
        context.request_draws(Stage.EXPLORE, size - jump_count, proposals.tempered)
        context.request_draws(Stage.EXPLORE, tuning.tail_size, proposals.tails)
    _request_pilot(context, step, proposals.posterior)


def _reuse_laplace_proposal(context: Context, step: StepInput) -> None:
    index = find_laplace_round(context)
    assert index is not None
    proposal = context.state.archive.rounds[index].proposal
    assert proposal
    _record_cycle_start(context)
    _request_pilot(context, step, proposal)


def _draw_samples(context: Context, step: StepInput) -> None:
    weighting = step.assessment.weighting
    assert weighting
    is_interrupted = context.state.archive.rounds[-1].stage != Stage.SAMPLE
    context.request_draws(Stage.SAMPLE, step.size, weighting.last_proposal if is_interrupted else None)


def _wait_for_prefetched(context: Context, _: StepInput) -> None:
    context.state.required_count = len(context.state.archive)


STEPS: Mapping[Stage, Callable[[Context, StepInput], None]] = {
    Stage.SURVEY: _survey_prior,
    Stage.SEARCH: _search_modes,
    Stage.LAPLACE: _draw_from_optima,
    Stage.INITIALIZE: _extend_training_set,
    Stage.FIT: _fit_proposal,
    Stage.TRAIN: _train_network,
    Stage.REUSE: _reuse_laplace_proposal,
    Stage.SAMPLE: _draw_samples,
    Stage.WAIT: _wait_for_prefetched,
}
