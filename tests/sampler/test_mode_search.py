"""The local optimizations, their Laplace approximations, and the modes that a whole run reports."""

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.drivers.families import build_problem
from flexray.sampler.mode_search import ModeSearch, Phase
from flexray.sampler.problem import Space, wrap
from tests.sampler.helpers import (
    assert_log_evidence,
    build_gaussian,
    compute_posterior_mean,
    get_failed_check_names,
    run_sampler,
)


def optimize(log_likelihood, space, starts):
    search = ModeSearch.build_empty(space.dimensions)
    search.begin(np.arange(len(starts)), starts, log_likelihood(starts), space)
    while search.phase != Phase.IDLE:
        assert space.contains(search.requested).all()
        search.advance(log_likelihood(search.requested), space)
    return search


@pytest.mark.fast
@pytest.mark.parametrize("seed", range(4))
def test_laplace_approximation_of_a_gaussian_is_exact(seed):
    rng = np.random.default_rng(seed)
    space = Space(np.arange(6) < 2)
    center = np.append([0.999, 0.3], rng.uniform(0.2, 0.8, 4))
    density = stats.multivariate_normal(cov=stats.wishart(12, 1e-5 * np.eye(6)).rvs(random_state=rng))
    search = optimize(lambda points: density.logpdf(wrap(points - center, space.periodic)), space, rng.random((3, 6)))
    (optimum,) = search.optima
    assert wrap(optimum.center - center, space.periodic) == pytest.approx(0, abs=1e-8)
    assert np.linalg.inv(optimum.precision) == pytest.approx(density.cov, rel=1e-6)
    assert optimum.log_mass == pytest.approx(0, abs=1e-6)


@pytest.mark.fast
def test_starts_reach_the_peak_of_a_noisy_likelihood():
    rng = np.random.default_rng(1)
    gaussian = build_gaussian(0.4, [0.01, 0.03, 0.05, 0.002])
    space = Space(np.zeros(4, bool))
    search = optimize(lambda points: gaussian(points) + rng.normal(0, 0.5, len(points)), space, rng.random((8, 4)))
    assert gaussian(search.finished.points).min() > gaussian(np.full((1, 4), 0.4)) - 2


@pytest.mark.fast
def test_starts_respect_faces_constraints_and_failed_calls():
    def log_likelihood(points):
        return np.where(points[:, 2] > 0.9, np.nan, build_gaussian([1.2, 0.5, 0.85], 0.05)(points))

    space = Space(np.zeros(3, bool), lambda points: points[:, 1] > 0.45)
    search = optimize(log_likelihood, space, np.random.default_rng(1).uniform(0.46, 0.8, (4, 3)))
    assert search.finished.points == pytest.approx(np.tile([1, 0.5, 0.85], (4, 1)), abs=0.03)


def test_narrow_mode_across_a_periodic_boundary_in_seven_dimensions():
    periodic = np.arange(7) == 0
    centers = np.array([np.full(7, 0.35), [0.995, *np.full(6, 0.7)]])

    def compute_components(points):
        offsets = wrap(points[:, None] - centers, periodic)
        return np.log([0.7, 0.3]) + stats.norm.logpdf(offsets, 0, [[0.05], [0.02]]).sum(axis=2)

    outcome = run_sampler(lambda points: special.logsumexp(compute_components(points), axis=1), periodic)
    assert_log_evidence(outcome, 0)
    assert [mode.mass for mode in outcome.modes] == pytest.approx([0.7, 0.3], abs=0.04)
    broad, narrow = outcome.modes
    assert broad.start_count > 10 * narrow.start_count > 0
    assert wrap(narrow.point - centers[1], periodic) == pytest.approx(0, abs=0.05)


def test_label_switching():
    problem = build_problem("label-switching", 7)
    outcome = run_sampler(problem.log_likelihood, np.isin(np.arange(6), problem.periodic_axes))
    assert_log_evidence(outcome, problem.log_evidence)
    assert compute_posterior_mean(outcome, problem.compute_memberships) == pytest.approx(0.5, abs=0.04)


def test_search_that_ends_at_its_budget_fails_its_check():
    tuning = {"initial_start_count": 2, "max_search_fraction": 1e-5, "max_survey_fraction": 1e-5}
    outcome = run_sampler(lambda points: -10 * np.abs(points - 0.5).sum(axis=1), [0, 0], tuning=tuning)
    assert get_failed_check_names(outcome) == ["Mode search"]
    assert outcome.unseen_mass == pytest.approx(0.25)
