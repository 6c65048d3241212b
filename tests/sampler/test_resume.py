"""A run resumes exactly from any checkpoint, and continues when an exhausted budget is raised."""

from copy import deepcopy

import numpy as np
import pytest

from flexray.results.schemas import STATE
from flexray.sampler.monitor import Monitor
from flexray.sampler.problem import Space
from flexray.sampler.state import WarmStart, build_initial_state
from flexray.sampler.surrogate import Surrogate
from tests.sampler.helpers import build_gaussian, get_failed_check_names, run_sampler

GAUSSIAN = build_gaussian(0.4, 0.03)


def two_modes(points):
    return np.logaddexp(build_gaussian(0.3, 0.03)(points), build_gaussian(0.7, 0.0012)(points)) - np.log(2)


class StateRecorder(Monitor):
    """Keeps each checkpoint, as it would be read from a file."""

    def __init__(self):
        super().__init__()
        self.states = []

    def checkpoint(self, state):
        self.states.append(STATE.decode(deepcopy(STATE.encode(state, "state")), "state"))


class CachingSurrogate(Surrogate):
    """Trains once on each training set, which is most of a run's time."""

    def __init__(self):
        super().__init__()
        self.networks = {}

    def train(self, training_set, *arguments):
        key = training_set.points.tobytes(), training_set.log_sampling_density.tobytes()
        if key not in self.networks:
            self.networks[key] = super().train(training_set, *arguments)
        return self.networks[key]


def assert_resumes_from(stages, log_likelihood=GAUSSIAN, warm_start=None, workers=0, **options):
    """Check the first checkpoint of each of `stages`, and a budget that ends just after the start of its points."""
    options |= {"effective_samples": 300, "surrogate": CachingSurrogate()}

    def run_from(state, **more_options):
        return run_sampler(log_likelihood, [0, 0], state=state, **options, **more_options)

    recorder = StateRecorder()
    initial_state = build_initial_state(Space(np.zeros(2, bool)), workers, warm_start)
    recorder.checkpoint(initial_state)
    expected = run_from(initial_state, monitor=recorder)
    first_states = {}
    for state in recorder.states:
        first_states.setdefault((state.stage, state.search.phase), state)
    for state in first_states.values():
        np.testing.assert_array_equal(run_from(deepcopy(state)).log_w, expected.log_w)

    for stage in stages:
        start = next(round_.start for round_ in expected.state.archive.rounds if round_.stage == stage)
        state = deepcopy([state for state in recorder.states if len(state.archive) <= start][-1])
        assert get_failed_check_names(run_from(state, max_calls=start + 1)) == ["Sample size"]
        assert (state.stage, len(state.archive)) == (stage, start + 1)
        outcome = run_from(state)
        assert outcome.converged, outcome.failed_checks
        assert outcome.estimate.log_z == pytest.approx(0, abs=4 * outcome.estimate.log_z_error + 0.005)
        assert len(state.trained_on) == len(state.estimates)


def test_resume_from_annealing_exploration_and_sampling():
    assert_resumes_from(["survey", "initialize", "explore", "sample"], survey_size=0, workers=8)


def test_resume_from_mode_search():
    assert_resumes_from(["search", "laplace"], two_modes, tuning={"max_search_fraction": 1})


def test_resume_from_evolution():
    assert_resumes_from(["initialize"], survey_size=0, first_set="evolution")


def test_resume_from_warm_start():
    earlier = run_sampler(GAUSSIAN, [0, 0], survey_size=0, effective_samples=300)
    warm_start = WarmStart(earlier.training_set, earlier.state.network, same_prior=True, covers=True)
    assert_resumes_from(["initialize"], warm_start=warm_start, survey_size=0)


def test_resume_with_initial_points():
    assert_resumes_from(["survey", "sample"], initial_points=np.random.default_rng(1).normal(0.4, 0.03, (3000, 2)))
