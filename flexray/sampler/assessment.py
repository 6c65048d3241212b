"""Summarize the state and the likelihood values as the status from which the next action is chosen."""

from dataclasses import dataclass, replace

import numpy as np

from flexray.sampler.context import Context
from flexray.sampler.convergence import FailedCheck
from flexray.sampler.mode_search import Phase
from flexray.sampler.policy import CycleStatus, Status
from flexray.sampler.problem import Values
from flexray.sampler.search_status import SearchStatus, count_missing_initial_draws
from flexray.sampler.stages import Stage
from flexray.sampler.weighting import Weighting

__all__ = ["Assessment", "assess_run", "count_adaptive_draws", "find_laplace_round", "is_in_cycle"]

_MIN_EFFICIENCY_GAIN = 1.1  # a training that gains less has stalled, as on noise
_MIN_STALLED_EFFICIENCY = 0.1  # a lower efficiency is too noisy to show a stall


@dataclass(frozen=True)
class Assessment:
    """The `status` of a run, with the `weighting` and the `failed_checks` of its cycle, if it is in one."""

    status: Status
    weighting: Weighting | None = None
    failed_checks: tuple[FailedCheck, ...] = ()


def count_adaptive_draws(context: Context, count: int) -> int:
    """Return how many of the first `count` points in `context` were drawn from proposals other than the prior."""
    archive = context.state.archive
    is_adaptive = [round_.is_adaptive for round_ in archive.rounds]
    return int(np.array(is_adaptive, bool)[archive.get_round_indices(count)].sum())


def is_in_cycle(context: Context, values: Values) -> bool:
    """Return whether the latest adaptive draws in `context` are a cycle's, and have `values`, some of them finite."""
    rounds = [round_ for round_ in context.state.archive.rounds if round_.is_adaptive]
    if not (rounds and rounds[-1].stage == Stage.SAMPLE and np.isfinite(values.log_l).any()):
        return False
    return any(
        round_.stage == Stage.SAMPLE and context.state.trained_on[-1] <= round_.start < len(values.log_l)
        for round_ in rounds
    )


def find_laplace_round(context: Context) -> int | None:
    """Return the index of the latest Laplace round in `context`, if the present cycle is the first to follow it."""
    state = context.state
    previous_cycle_start = state.trained_on[-2] if len(state.trained_on) > 1 else 0
    indices = [
        index
        for index, round_ in enumerate(state.archive.rounds)
        if round_.stage == Stage.LAPLACE and round_.start >= previous_cycle_start
    ]
    return indices[-1] if indices else None


def _assess_cycle(context: Context, values: Values, weighting: Weighting, has_failed_checks: bool) -> CycleStatus:
    state = context.state
    dimensions = context.space.dimensions
    efficiency = weighting.predict_efficiency(weighting.strata[-1])
    laplace_index = find_laplace_round(context)
    draw_count = count_adaptive_draws(context, len(values.log_l))
    # One poor cycle may be chance, so the comparison is with the cycles before the previous one.
    earlier_efficiencies = [estimate.efficiency for estimate in state.estimates[: max(len(state.trained_on) - 2, 0)]]
    return CycleStatus(
        number=len(state.trained_on),
        has_network=state.network is not None,
        draw_count=weighting.last_estimate.draws,
        measured_efficiency=weighting.last_estimate.efficiency,
        efficiency=efficiency,
        laplace_efficiency=weighting.predict_efficiency(weighting.get_stratum(laplace_index)) if laplace_index else 0,
        missing_samples=context.settings.effective_samples - weighting.estimate.effective_samples,
        has_failed_checks=has_failed_checks,
        training_set_growth=draw_count / max(count_adaptive_draws(context, state.trained_on[-1]), 1),
        has_stalled=_MIN_STALLED_EFFICIENCY < efficiency < _MIN_EFFICIENCY_GAIN * max(earlier_efficiencies, default=0),
        pilot_size=context.tuning.get_pilot_size(dimensions),
        exploration_size=context.tuning.get_exploration_size(
            dimensions, len(values.log_l), weighting.last_estimate.efficiency
        ),
    )


def assess_run(context: Context, values: Values) -> Assessment:
    """Assess the run of `context`, whose first points have `values`."""
    state = context.state
    status = Status(
        remaining_calls=context.remaining_calls,
        prefetch_count=state.prefetch_count,
        pending_count=len(state.archive) - len(values.log_l),
        is_optimizing=state.search.phase != Phase.IDLE,
        is_initialized=state.is_initialized,
        cycle_count=len(state.estimates),
    )
    if status.is_optimizing or status.remaining_calls == 0:
        return Assessment(status)
    if not state.trained_on and (missing_size := count_missing_initial_draws(context, values)):
        return Assessment(replace(status, missing_survey_size=missing_size))

    weighting = Weighting(context, values) if is_in_cycle(context, values) else None
    search = SearchStatus(context, values, weighting)
    status = replace(
        status,
        missing_survey_size=search.count_missing_draws(),
        missing_start_count=search.count_missing_starts(),
        has_new_optima=search.has_new_optima,
    )
    if weighting is None:
        return Assessment(status)
    failed_checks = weighting.run_checks(weighting.estimate.effective_samples >= context.settings.effective_samples)
    cycle = _assess_cycle(context, values, weighting, bool(failed_checks))
    return Assessment(replace(status, cycle=cycle), weighting, tuple(failed_checks))
