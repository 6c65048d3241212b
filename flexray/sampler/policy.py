"""The pure function that chooses the sampler's next action."""

from dataclasses import dataclass
from typing import NamedTuple

from flexray.sampler.stages import Stage
from flexray.sampler.tuning import Tuning

__all__ = ["Action", "CycleStatus", "Status", "choose_action"]

_MIN_WEIGHT_VARIANCE = 0.07  # relative; the defensive draws, the filter and the heat cost about this much
_MAX_SAMPLE_GROWTH = 6  # the factor by which one request may extend an efficient sample
_HIGH_EFFICIENCY = 0.7


class Action(NamedTuple):
    """The `stage` of the next step, and its `size` in points or starts, where the policy sets that."""

    stage: Stage
    size: int = 0


@dataclass(frozen=True, kw_only=True)
class CycleStatus:
    """The progress of the cycle whose draws are the latest.

    Attributes
    ----------
    number : int
        From 1.
    has_network : bool
    draw_count : int
        Its evaluated draws.
    measured_efficiency : float
        Their effective sample size per draw.
    efficiency : float
        The prediction for a large sample, which is no higher.
    laplace_efficiency : float
        The same for the Laplace approximations, or 0 if there are no new ones.
    missing_samples : float
        The target effective sample size, less that of all rounds.
    has_failed_checks : bool
    training_set_growth : float
        The ratio of the draws so far to those on which the cycle's proposal is based.
    has_stalled : bool
        Whether the last training failed to raise the efficiency.
    pilot_size, exploration_size : int
        Of a new cycle.
    """

    number: int
    has_network: bool
    draw_count: int
    measured_efficiency: float
    efficiency: float
    laplace_efficiency: float
    missing_samples: float
    has_failed_checks: bool
    training_set_growth: float
    has_stalled: bool
    pilot_size: int
    exploration_size: int


@dataclass(frozen=True, kw_only=True)
class Status:
    """Everything on which the next action depends.

    Attributes
    ----------
    remaining_calls : int
    prefetch_count : int
    pending_count : int
        The points that have been requested, and whose values have not been used.
    missing_survey_size : int
    is_optimizing : bool
    missing_start_count : int
    has_new_optima : bool
        Whether the mode search has found maxima that no proposal covers.
    is_initialized : bool
    cycle_count : int
    cycle : CycleStatus or None
        None unless the latest draws are those of a cycle.
    """

    remaining_calls: int
    prefetch_count: int = 0
    pending_count: int = 0
    missing_survey_size: int = 0
    is_optimizing: bool = False
    missing_start_count: int = 0
    has_new_optima: bool = False
    is_initialized: bool = False
    cycle_count: int = 0
    cycle: CycleStatus | None = None


def choose_action(status: Status, tuning: Tuning) -> Action:
    """Return the next action for `status`, under `tuning`."""
    if status.remaining_calls == 0:
        return _finish(status)
    if status.is_optimizing:
        return Action(Stage.SEARCH)
    if status.missing_survey_size:
        return Action(Stage.SURVEY, status.missing_survey_size + status.prefetch_count)
    if status.missing_start_count:
        return Action(Stage.SEARCH, status.missing_start_count)
    if status.has_new_optima:
        return Action(Stage.LAPLACE)
    if not status.is_initialized:
        return Action(Stage.INITIALIZE)
    if status.cycle is None:
        return Action(Stage.FIT if status.cycle_count < tuning.max_fitted_cycles else Stage.TRAIN)
    return _choose_cycle_action(status, status.cycle, tuning)


def _finish(status: Status) -> Action:
    return Action(Stage.WAIT if status.pending_count else Stage.FINISH)


def _choose_cycle_action(status: Status, cycle: CycleStatus, tuning: Tuning) -> Action:
    if cycle.draw_count + status.pending_count < cycle.pilot_size:  # an earlier budget ended within the pilot
        return Action(Stage.SAMPLE, cycle.pilot_size + status.prefetch_count - cycle.draw_count)
    if cycle.laplace_efficiency > cycle.efficiency and cycle.missing_samples > 0:
        return Action(Stage.REUSE)
    cycle_calls = cycle.exploration_size + cycle.pilot_size + max(cycle.missing_samples, 0)
    if cycle.number < tuning.max_cycles and status.remaining_calls > cycle_calls:
        is_poor_fit = not cycle.has_network and 0 < cycle.efficiency < tuning.min_fitted_efficiency
        if is_poor_fit and cycle.number < tuning.max_fitted_cycles:
            return Action(Stage.FIT)
        must_train = cycle.has_failed_checks and cycle.draw_count >= tuning.min_draws_to_retrain
        if must_train or _is_training_worthwhile(status, cycle, tuning):
            return Action(Stage.TRAIN)
    if cycle.missing_samples > 0:
        count = _count_missing_draws(status, cycle) - status.pending_count
        return Action(Stage.SAMPLE, count) if count > 0 else Action(Stage.WAIT)
    if cycle.has_failed_checks and cycle.draw_count < tuning.max_final_draws:
        return Action(Stage.SAMPLE, cycle.draw_count // 2)  # more draws may dilute the large weights
    return _finish(status)


def _is_training_worthwhile(status: Status, cycle: CycleStatus, tuning: Tuning) -> bool:
    """Return whether a new cycle is expected to save more calls than it takes."""
    if tuning.efficiency_gate is not None:
        return cycle.draw_count <= cycle.pilot_size and cycle.measured_efficiency < tuning.efficiency_gate
    # The weights' variance falls about as the inverse square of the training set's size, unless noise dominates it.
    excess_variance = max(1 / max(cycle.efficiency, 1e-9) - 1 - _MIN_WEIGHT_VARIANCE, 0)
    remaining_fraction = cycle.training_set_growth ** (-0.5 if cycle.has_stalled else -2)
    saved_calls = cycle.missing_samples * excess_variance * (1 - remaining_fraction)
    return saved_calls > cycle.exploration_size + 2 * status.prefetch_count + tuning.training_cost_in_calls


def _count_missing_draws(status: Status, cycle: CycleStatus) -> int:
    """Return the draws that the target still needs, as far as those in hand justify the extrapolation."""
    count = cycle.missing_samples / max(cycle.measured_efficiency, 1e-9)
    if count > 1500 + 4 * status.prefetch_count:
        count *= 0.85  # a last, short request wastes fewer calls
    growth = _MAX_SAMPLE_GROWTH if cycle.efficiency > _HIGH_EFFICIENCY else 1
    return int(min(1.005 * count + 16, growth * cycle.draw_count + status.prefetch_count))
