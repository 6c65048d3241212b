"""The choice of the next action, and the strategies that the settings select."""

from dataclasses import replace

import numpy as np
import pytest

from flexray.sampler.policy import Action, CycleStatus, Status, choose_action
from flexray.sampler.problem import Space
from flexray.sampler.settings import Settings
from flexray.sampler.stages import Stage
from flexray.sampler.strategies import build_guided_strategy, build_strategy
from flexray.sampler.tuning import Tuning

pytestmark = pytest.mark.fast

CYCLE = CycleStatus(
    number=1,
    has_network=True,
    draw_count=250,
    measured_efficiency=0.95,
    efficiency=0.95,
    laplace_efficiency=0.0,
    missing_samples=4500,
    has_failed_checks=False,
    training_set_growth=2.0,
    has_stalled=False,
    pilot_size=250,
    exploration_size=200,
)
PAPER = build_strategy(Space(np.zeros(9, bool)), Settings(preset="paper"))


def choose_in_cycle(tuning=None, remaining_calls=100_000, **changes):
    status = Status(
        remaining_calls=remaining_calls, is_initialized=True, cycle_count=1, cycle=replace(CYCLE, **changes)
    )
    return choose_action(status, tuning or Tuning())


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"remaining_calls": 0, "missing_survey_size": 9}, Action(Stage.FINISH)),
        ({"remaining_calls": 0, "pending_count": 3}, Action(Stage.WAIT)),
        ({"missing_survey_size": 9, "missing_start_count": 4, "prefetch_count": 20}, Action(Stage.SURVEY, 29)),
        ({"is_optimizing": True, "has_new_optima": True}, Action(Stage.SEARCH)),
        ({"missing_start_count": 4, "has_new_optima": True}, Action(Stage.SEARCH, 4)),
        ({"has_new_optima": True, "is_initialized": True, "cycle": CYCLE}, Action(Stage.LAPLACE)),
        ({}, Action(Stage.INITIALIZE)),
        ({"is_initialized": True}, Action(Stage.TRAIN)),
    ],
)
def test_order_of_the_stages(fields, expected):
    assert choose_action(Status(**{"remaining_calls": 1000} | fields), Tuning()) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, Stage.SAMPLE),
        ({"missing_samples": 0}, Stage.FINISH),
        ({"missing_samples": 0, "has_failed_checks": True}, Stage.TRAIN),
        ({"missing_samples": 0, "has_failed_checks": True, "number": 40}, Stage.FINISH),
        ({"missing_samples": 0, "has_failed_checks": True, "remaining_calls": 400}, Stage.FINISH),
        ({"efficiency": 0.5}, Stage.TRAIN),
        ({"efficiency": 0.5, "missing_samples": 300}, Stage.SAMPLE),
        ({"efficiency": 0.5, "training_set_growth": 1.2, "has_stalled": True}, Stage.SAMPLE),
        ({"efficiency": 0.5, "laplace_efficiency": 0.9}, Stage.REUSE),
        ({"efficiency": 0.01, "draw_count": 3}, Stage.SAMPLE),
    ],
)
def test_choice_within_a_cycle(changes, expected):
    assert choose_in_cycle(**changes).stage == expected


def test_last_request_covers_the_missing_samples():
    assert choose_in_cycle(missing_samples=400, measured_efficiency=0.8).size == pytest.approx(500, abs=25)


def test_guided_strategy_fits_again_before_it_trains():
    tuning = build_guided_strategy(np.empty((0, 4))).tuning
    assert choose_action(Status(remaining_calls=1000, is_initialized=True), tuning).stage == Stage.FIT
    assert choose_in_cycle(tuning, has_network=False, efficiency=0.02).stage == Stage.FIT
    assert choose_in_cycle(tuning, has_network=False, efficiency=0.02, number=3).stage == Stage.TRAIN


def test_paper_preset_has_the_sizes_and_the_gate_of_table_2():
    tuning = PAPER.tuning
    assert PAPER.initializer.fallback.size == 100_000
    assert tuning.get_pilot_size(9) == 5000
    assert tuning.get_pilot_size(9) + tuning.get_exploration_size(9, 150_000, 0.01) == 20_000
    assert (tuning.max_cycles, tuning.min_start_count) == (6, 0)
    assert choose_in_cycle(tuning, measured_efficiency=0.49).stage == Stage.TRAIN
    assert choose_in_cycle(tuning, measured_efficiency=0.51, efficiency=0.1).stage == Stage.SAMPLE


def test_proposals_are_hedged_only_after_several_inefficient_cycles():
    tuning = Tuning(cycles_before_hedging=3)
    assert tuning.hedge([0.1, 0.1]) == tuning
    assert tuning.hedge([0.1, 0.5, 0.9]) == tuning
    assert Tuning().hedge([0.1] * 9) == Tuning()
    efficient, rough = tuning.hedge([0.1, 0.5, 0.6]), tuning.hedge([0.1, 0.2, 0.1])
    assert tuning.proposal_heat < efficient.proposal_heat < rough.proposal_heat < 1
    assert tuning.defensive_fraction < efficient.defensive_fraction < rough.defensive_fraction < 0.5
