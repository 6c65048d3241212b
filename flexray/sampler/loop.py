"""The sampler's loop: collect values, assess them, choose an action, and take its step."""

from typing import TYPE_CHECKING

from flexray.sampler.assessment import Assessment, assess_run
from flexray.sampler.context import Context
from flexray.sampler.monitor import Monitor
from flexray.sampler.outcome import build_outcome
from flexray.sampler.policy import Action, choose_action
from flexray.sampler.problem import Evaluator, Space
from flexray.sampler.settings import Settings
from flexray.sampler.stages import Stage
from flexray.sampler.state import Outcome, State
from flexray.sampler.steps import STEPS, StepInput
from flexray.sampler.strategies import Strategy

if TYPE_CHECKING:  # only the process that holds the network imports torch
    from flexray.sampler.surrogate import Surrogate

__all__ = ["run_sampler"]

# The names under which summary.json reports the time spent waiting for likelihood calls. The default is "anneal".
_WAITING_STAGE_NAMES = {Stage.SAMPLE: "weigh", Stage.SEARCH: "search"}


def _record_estimate(context: Context, assessment: Assessment, action: Action) -> None:
    state = context.state
    if weighting := assessment.weighting:
        state.estimates[len(state.trained_on) - 1 :] = [weighting.last_estimate]
        if state.stage == Stage.SAMPLE:
            context.monitor.report_estimate(state, weighting.estimate)
        if action.stage in (Stage.TRAIN, Stage.FIT, Stage.SAMPLE):
            context.monitor.report_failed_checks(assessment.failed_checks)


def run_sampler(
    *,
    space: Space,
    settings: Settings,
    strategy: Strategy,
    seed: int,
    evaluator: Evaluator,
    surrogate: Surrogate,
    state: State,
    monitor: Monitor,
    setup_call_count: int = 0,
) -> Outcome:
    """Sample until the target is reached and the checks pass, or until the calls or the cycles are exhausted.

    Each step depends only on the state, the seed and a prefix of the likelihood values, so timing does not affect the
    result.

    Parameters
    ----------
    space : Space
    settings : Settings
    strategy : Strategy
    seed : int
    evaluator : Evaluator
        Evaluates the true likelihood.
    surrogate : Surrogate
        Trains and evaluates the network.
    state : State
        From `build_initial_state` or a checkpoint. It is updated in place.
    monitor : Monitor
    setup_call_count : int, optional
        The likelihood calls made before sampling, which count against the budget.

    Returns
    -------
    Outcome

    Raises
    ------
    InputError
        If the constraints or the likelihood exclude nearly all of the prior.
    """
    context = Context(
        space=space,
        settings=settings,
        tuning=strategy.tuning,
        seed=seed,
        surrogate=surrogate,
        state=state,
        monitor=monitor,
        setup_call_count=setup_call_count,
    )
    monitor.report_start(state, max_call_count=settings.call_budget - setup_call_count)
    submitted_count = 0
    while True:
        evaluator.submit(submitted_count, state.archive.points[submitted_count:])
        submitted_count = len(state.archive)
        with monitor.time_stage(_WAITING_STAGE_NAMES.get(state.stage, "anneal")):
            values = evaluator.collect(state.required_count)
            assessment = assess_run(context, values)
        action = choose_action(assessment.status, strategy.tuning)
        _record_estimate(context, assessment, action)
        if action.stage == Stage.FINISH:
            return build_outcome(context, values)
        STEPS[action.stage](context, StepInput(values, assessment, action.size, strategy))
        monitor.checkpoint(state)
