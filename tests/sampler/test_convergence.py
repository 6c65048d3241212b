"""A perturbed run must recover or fail a specific check, where the unperturbed run converges."""

from dataclasses import replace

import numpy as np
import pytest

from flexray.sampler.surrogate import Surrogate
from tests.sampler.helpers import (
    SINGLE_CYCLE,
    assert_log_evidence,
    build_gaussian,
    compute_posterior_mean,
    get_failed_check_names,
    run_sampler,
)

GAUSSIAN = build_gaussian(0.5, 0.01)


def test_unperturbed_run_converges():
    assert_log_evidence(run_sampler(GAUSSIAN, [0, 0, 0]), 0)


def test_exhausted_budget_fails_sample_size_check():
    outcome = run_sampler(GAUSSIAN, [0, 0, 0], max_calls=900)
    assert outcome.calls == 900
    assert get_failed_check_names(outcome) == ["Sample size"]
    assert "budget of max_calls = 900" in outcome.failed_checks[0]


class DisplacedSurrogate(Surrogate):
    """Displaces the peak of the first `displaced_count` networks that it trains."""

    def __init__(self, displaced_count):
        super().__init__()
        self.displaced_count = displaced_count

    def train(self, *arguments):
        network = super().train(*arguments)
        self.displaced_count -= 1
        return replace(network, center=network.center + 0.1) if self.displaced_count >= 0 else network


def test_displaced_network_neither_converges_nor_biases_the_evidence():
    tuning = SINGLE_CYCLE | {"min_round_size": 1000}  # only the annealing rounds sample the true peak
    outcome = run_sampler(GAUSSIAN, [0, 0, 0], surrogate=DisplacedSurrogate(np.inf), tuning=tuning, max_calls=8000)
    assert get_failed_check_names(outcome) == ["Sample size"]
    assert outcome.state.estimates[-1].efficiency < 0.01
    assert abs(outcome.estimate.log_z) < 4 * outcome.estimate.log_z_error < 0.4


def test_run_recovers_from_two_displaced_networks():
    assert_log_evidence(run_sampler(GAUSSIAN, [0, 0, 0], surrogate=DisplacedSurrogate(2)), 0)


@pytest.mark.parametrize(("dimensions", "width", "hidden"), [(2, 0.0012, False), (2, 0.0012, True), (4, 0.0046, True)])
def test_mode_left_out_of_the_first_training_set(dimensions, width, hidden):
    broad = build_gaussian(0.3, 0.03)
    narrow = build_gaussian(0.7, width)
    surrogate = DisplacedSurrogate(0)  # counts the trainings, and displaces none
    draws = np.random.default_rng(1).random((200_000, dimensions))
    assert 1e-3 < (narrow(draws) > broad(draws)).mean() < 2.5e-3

    def function(points):
        untrained = surrogate.displaced_count == 0
        return broad(points) if hidden and untrained else np.logaddexp(broad(points), narrow(points))

    outcome = run_sampler(function, [0] * dimensions, surrogate=surrogate)
    assert_log_evidence(outcome, np.log(2))
    assert compute_posterior_mean(outcome, lambda points: points[:, 0] > 0.6) == pytest.approx(0.5, abs=0.045)


def build_noisy_likelihood(spread):
    """Unbiased in the likelihood, as a Monte Carlo estimate is."""
    rng = np.random.default_rng(1)
    return lambda points: GAUSSIAN(points) + rng.normal(-(spread**2) / 2, spread, len(points))


def test_small_likelihood_noise_converges():
    assert_log_evidence(run_sampler(build_noisy_likelihood(0.5), [0, 0, 0]), 0)


@pytest.mark.parametrize(("spread", "expected"), [(0.5, []), (3.0, ["Weight tail", "Coverage"])])
def test_large_likelihood_noise_fails_tail_and_coverage_checks(spread, expected):
    """The proposal is fitted to exact posterior draws, so only the noise can cause a failure."""
    outcome = run_sampler(
        build_noisy_likelihood(spread),
        [0, 0, 0],
        initial_points=np.random.default_rng(1).normal(0.5, 0.01, (3000, 3)),
        tuning=SINGLE_CYCLE,
        effective_samples=100,
    )
    assert get_failed_check_names(outcome) == expected
