"""The sampler recovers the evidence of likelihoods for which it is known analytically."""

import logging
import re

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.drivers.families import build_problem
from flexray.errors import InputError
from flexray.sampler.problem import Space
from flexray.sampler.state import WarmStart, build_initial_state
from tests.sampler.helpers import (
    SINGLE_CYCLE,
    assert_log_evidence,
    build_gaussian,
    compute_posterior_mean,
    get_failed_check_names,
    run_sampler,
)


def two_mode_log_likelihood(points):
    return special.logsumexp(
        [build_gaussian(0.25, 0.03)(points), build_gaussian(0.8, 0.005)(points)], b=[[0.9], [0.1]], axis=0
    )


def periodic_log_likelihood(points):
    return (
        stats.vonmises.logpdf(2 * np.pi * points[:, 0], 60)
        + np.log(2 * np.pi)
        + build_gaussian(0.5, 0.02)(points[:, 1:])
    )


def plateau_log_likelihood(points):
    return np.logaddexp(0, 40 + build_gaussian(0.3, 0.02)(points))


@pytest.mark.parametrize("options", [{}, {"first_set": "evolution"}, {"workers": 128}])
def test_gaussian(options):
    outcome = run_sampler(build_gaussian([0.3, 0.5, 0.7], [0.01, 0.05, 0.002]), [0, 0, 0], **options)
    assert_log_evidence(outcome, 0)
    assert compute_posterior_mean(outcome, lambda points: (points[:, 2] - 0.7) ** 2) == pytest.approx(
        0.002**2, rel=0.12
    )


def test_peak_on_a_periodic_boundary():
    outcome = run_sampler(periodic_log_likelihood, [1, 0])
    assert_log_evidence(outcome, 0)
    assert compute_posterior_mean(outcome, lambda points: points[:, 0] < 0.5) == pytest.approx(0.5, abs=0.045)


def test_peak_on_a_prior_edge():
    assert_log_evidence(run_sampler(build_gaussian([1.0, 0.0], 0.02), [0, 0]), np.log(0.25))


def test_one_dimension():
    assert_log_evidence(run_sampler(build_gaussian(0.3, 0.001), [0]), 0)


def test_curved_ridge():
    problem = build_problem("rosenbrock", 4)
    assert_log_evidence(run_sampler(problem.log_likelihood, [0] * problem.dimensions), problem.log_evidence)


def test_two_unequal_modes():
    outcome = run_sampler(two_mode_log_likelihood, [0, 0])
    assert_log_evidence(outcome, 0)
    assert compute_posterior_mean(outcome, lambda points: points[:, 0] > 0.6) == pytest.approx(0.1, abs=0.027)


@pytest.mark.parametrize(("center", "width", "trained"), [(0.5, 0.01, False), (0.51, 0.05, False), (0.53, 0.003, True)])
def test_network_is_trained_only_for_poor_initial_points(center, width, trained):
    outcome = run_sampler(
        build_gaussian(0.5, 0.01),
        [0, 0, 0],
        initial_points=np.random.default_rng(1).normal(center, width, (3000, 3)),
    )
    assert_log_evidence(outcome, 0)
    assert (outcome.state.network is not None) == trained


def test_distant_initial_points_fail_checks_until_the_budget_ends(caplog):
    caplog.set_level(logging.INFO, logger="flexray")
    initial_points = np.random.default_rng(1).normal(0.7, 0.002, (3000, 3))
    outcome = run_sampler(build_gaussian(0.5, 0.01), [0, 0, 0], initial_points=initial_points, max_calls=9000)
    assert not outcome.converged
    assert get_failed_check_names(outcome) == ["Sample size"]
    assert re.search(r"Coverage check failed: .*\. Sampling continues", caplog.text)


def test_initial_points_that_omit_a_surveyed_mode_fail_the_missed_mass_check(caplog):
    def log_likelihood(points):
        return np.logaddexp(build_gaussian(0.3, 0.04)(points), build_gaussian(0.7, 0.04)(points))

    caplog.set_level(logging.INFO, logger="flexray")
    initial_points = np.random.default_rng(1).normal(0.3, 0.04, (3000, 2))
    run_sampler(log_likelihood, [0, 0], initial_points=initial_points, tuning={"min_survey_size": 500}, max_calls=4000)
    assert re.search(r"Missed mass check failed: .*\. Sampling continues", caplog.text)


def test_narrow_initial_points_fail_tail_and_coverage_checks(caplog):
    """With one cycle and a small target, the run reaches its final checks before its budget ends."""
    caplog.set_level(logging.INFO, logger="flexray")
    outcome = run_sampler(
        build_gaussian(0.5, 0.01),
        [0, 0, 0],
        initial_points=np.random.default_rng(1).normal(0.5, 0.002, (3000, 3)),
        tuning=SINGLE_CYCLE,
        effective_samples=100,
    )
    assert get_failed_check_names(outcome) == ["Weight tail", "Coverage"]
    assert "Sampling continues" not in caplog.messages[-1]


def test_warm_start_from_a_similar_run_saves_calls():
    options = {"periodic": [0] * 4, "survey_size": 0, "effective_samples": 500}
    first = run_sampler(build_gaussian(0.5, 0.007), **options)
    warm_start = WarmStart(first.training_set, first.state.network, same_prior=True, covers=True)
    state = build_initial_state(Space(np.zeros(4, bool)), warm_start=warm_start)
    second = run_sampler(lambda points: 7 + build_gaussian(0.501, 0.007)(points), state=state, **options)
    assert second.converged
    assert second.estimate.log_z == pytest.approx(7, abs=4 * second.estimate.log_z_error)
    assert second.calls < 0.7 * first.calls


def test_start_points_shorten_annealing_and_do_not_bias_the_result():
    options = {"periodic": [0] * 4, "survey_size": 0, "effective_samples": 2000}
    log_likelihood = build_gaussian(0.5, 0.003)
    start_points = np.random.default_rng(1).normal(0.502, 0.003, (500, 4))
    state = build_initial_state(Space(np.zeros(4, bool)), start_points=start_points)
    outcome = run_sampler(log_likelihood, state=state, **options)
    assert_log_evidence(outcome, 0)
    assert (
        outcome.state.trained_on[0]
        < 0.6 * run_sampler(log_likelihood, **options | {"effective_samples": 100}).state.trained_on[0]
    )


def test_constrained_prior():
    outcome = run_sampler(
        build_gaussian(0.3, 0.03), [0, 0], lambda points: (points[:, 0] > points[:, 1]) & (points[:, 0] < 0.5)
    )
    assert_log_evidence(outcome, np.log(0.5 / 0.125))
    assert (outcome.points[:, 0] > outcome.points[:, 1]).all()


def test_flat_likelihood():
    assert_log_evidence(run_sampler(lambda points: np.full(len(points), 3.0), [0, 1, 0]), 3)


def test_likelihood_that_is_zero_over_most_of_the_prior():
    assert_log_evidence(run_sampler(lambda points: np.where(points[:, 0] < 0.1, 0, -np.inf), [0, 0]), np.log(0.1))


def test_peak_above_a_plateau():
    assert_log_evidence(run_sampler(plateau_log_likelihood, [0] * 5), 40)


def test_failures_far_from_the_peak_are_counted_and_harmless():
    outcome = run_sampler(
        lambda points: np.where(points[:, 0] > 0.8, np.nan, build_gaussian(0.3, 0.02)(points)), [0, 0]
    )
    assert_log_evidence(outcome, 0)
    assert outcome.failed_calls > 50


def test_failures_in_the_posterior_fail_likelihood_failure_check():
    outcome = run_sampler(
        lambda points: np.where(abs(points[:, 0] - 0.3) < 0.003, np.nan, build_gaussian(0.3, 0.02)(points)), [0, 0]
    )
    assert get_failed_check_names(outcome) == ["Likelihood failure"]


def test_likelihood_that_is_zero_everywhere_is_refused():
    with pytest.raises(InputError, match="prior"):
        run_sampler(lambda points: np.full(len(points), -np.inf), [0, 0])
