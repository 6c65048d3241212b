"""Each convergence check on its own passes a sound input, and fails one with the fault that it is for."""

import numpy as np
import pytest
from scipy import stats

from flexray.sampler import convergence
from flexray.sampler.convergence import Estimate
from flexray.sampler.initializers import has_similar_shape
from flexray.sampler.modes import Mode, estimate_unseen_mass

pytestmark = pytest.mark.fast


def test_sample_size():
    estimate = Estimate.from_weights(np.zeros(900), variance=0)
    assert convergence.check_sample_size(estimate, 899, 1000) is None
    assert str(convergence.check_sample_size(estimate, 2000, 1000)).endswith(
        " of the required 2,000 effective samples. Increase max_calls"
    )


def test_weight_tail():
    def run_check(shape, scale=1.0):
        weights = 1 + scale * stats.genpareto(shape).ppf((np.arange(5000) + 0.5) / 5000)
        return convergence.check_tail(Estimate.from_weights(np.log(weights), variance=0), 5000)

    assert run_check(0.3) is None
    assert run_check(1.0).name == "Weight tail"
    assert run_check(1.0, scale=1e-4) is None  # the tail holds no mass


def test_missed_mass():
    def run_check(mass, weight, draw_log_w=None):
        draw_log_w = np.zeros(1000) if draw_log_w is None else draw_log_w
        return convergence.check_missed_mass(np.log([1, weight]), np.log([0.5, mass]), draw_log_w)

    assert run_check(mass=0.02, weight=50).name == "Missed mass"
    assert run_check(mass=0.002, weight=50) is None
    assert run_check(mass=0.02, weight=5) is None
    assert run_check(mass=0.02, weight=50, draw_log_w=np.log(np.repeat([1, 30], [2000, 10]))) is None  # noise


def test_coverage():
    def run_check(log_l, weight):
        return convergence.check_coverage(np.array([0, log_l]), np.log([1, weight]), -5.0, 200)

    assert run_check(log_l=-3, weight=300).name == "Coverage"
    assert run_check(log_l=-5, weight=300).name == "Coverage"  # the dominant point can itself be the typical one
    assert run_check(log_l=-3, weight=100) is None
    assert run_check(log_l=-8, weight=300) is None


def test_extrapolation():
    draws = np.random.default_rng(1).standard_normal(5000)

    def run_check(training_limit):
        density = 1000 * stats.norm.pdf(draws) * (draws < training_limit) + 0.1
        log_masses = stats.norm.logpdf(draws) - np.log(density)
        return convergence.check_extrapolation(log_masses, np.full(5000, 1 / 5000), np.ones(5000, bool), 0.005)

    assert run_check(2).name == "Extrapolation"
    assert run_check(4) is None


def test_likelihood_failure():
    is_failed = np.arange(1000) < 20
    assert convergence.check_failed_calls(is_failed, np.zeros(1000)).name == "Likelihood failure"
    assert convergence.check_failed_calls(is_failed, -5.0 * is_failed) is None


def test_mode_search():
    def run_check(*masses_and_counts):
        modes = [Mode(mass, count, np.zeros(1), 0.0) for mass, count in masses_and_counts]
        return convergence.check_mode_search(estimate_unseen_mass(modes), 0.003, 100)

    assert run_check((1.0, 9)) is None
    assert run_check((1.0, 3)).finding.endswith("may hold 12.5% of the posterior (limit 0.3%)")
    assert run_check((0.7, 90), (0.3, 1)).name == "Mode search"
    assert run_check((0.99, 20), (0.01, 0)) is None  # a fragment of a tail


def test_warm_start_is_rejected_for_a_new_mode_but_not_for_a_tail_error():
    predicted = np.append(np.linspace(-400, -150, 100), np.linspace(-8, 0, 100))
    for log_l, expected in (-160, True), (-20, False):
        assert has_similar_shape(np.append(log_l, predicted[1:]), predicted, 100, 10) == expected
