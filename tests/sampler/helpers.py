"""Run the sampler in this process, on a log-likelihood function of the unit cube."""

from dataclasses import replace

import numpy as np
from scipy import stats

from flexray.sampler import loop
from flexray.sampler.monitor import Monitor
from flexray.sampler.problem import Space, Values
from flexray.sampler.settings import Settings
from flexray.sampler.state import build_initial_state
from flexray.sampler.strategies import build_strategy
from flexray.sampler.surrogate import Surrogate
from flexray.sampler.weights import normalize_log_weights

SINGLE_CYCLE = {"max_cycles": 1, "max_final_draws": 0, "min_start_count": 0}


class ImmediateEvaluator:
    """Evaluates points when they are submitted."""

    def __init__(self, log_likelihood):
        self.log_likelihood = log_likelihood
        self.log_l = np.empty(0)

    def submit(self, first_index, points):
        if len(points):
            self.log_l = np.append(self.log_l, self.log_likelihood(points))

    def collect(self, count):
        assert count <= len(self.log_l), "Collecting points that were never submitted would block forever"
        return Values(self.log_l[:count], np.empty((count, 0)), "it failed")


def run_sampler(
    log_likelihood,
    periodic,
    is_allowed=None,
    *,
    surrogate=None,
    workers=0,
    initial_points=None,
    tuning=None,
    monitor=None,
    state=None,
    survey_size=None,
    **options,
):
    """Run with seed 1. `tuning` has fields of `Tuning`, and `options` are fields of `Settings`."""
    space = Space(np.array(periodic, bool), is_allowed, survey_size)
    settings = Settings(**{"effective_samples": 2000} | options)
    strategy = build_strategy(space, settings, initial_points)
    return loop.run_sampler(
        space=space,
        settings=settings,
        strategy=replace(strategy, tuning=replace(strategy.tuning, **tuning or {})),
        seed=1,
        evaluator=ImmediateEvaluator(log_likelihood),
        surrogate=surrogate or Surrogate(),
        state=state or build_initial_state(space, workers),
        monitor=monitor or Monitor(),
    )


def build_gaussian(center, width):
    """Return the log density of a normalized Gaussian, as a function of points."""
    return lambda points: stats.norm.logpdf(points, center, width).sum(axis=1)


def assert_log_evidence(outcome, expected):
    assert outcome.converged, outcome.failed_checks
    assert outcome.estimate.effective_samples >= 2000
    assert outcome.estimate.log_z_error < 0.03
    assert abs(outcome.estimate.log_z - expected) <= 4 * outcome.estimate.log_z_error + 1e-3


def compute_posterior_mean(outcome, function):
    return normalize_log_weights(outcome.log_w) @ function(outcome.points)


def get_failed_check_names(outcome):
    return [message.partition(" check failed: ")[0] for message in outcome.failed_checks]
