"""Each proposal's density matches its draws, as unbiased importance sampling requires."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from flexray.models.phase_coordinates import PhaseCoordinates, get_table_nodes
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_kde
from flexray.sampler.mixture import Mixture
from flexray.sampler.problem import Space
from flexray.sampler.proposal import Exclusion, Proposal, RejectionFilter
from flexray.sampler.weights import compute_ess, fit_pareto_shape, resample

few_fixed_examples = settings(max_examples=8, deadline=None, derandomize=True, database=None)


def draw_curved_ridge(rng):
    x = rng.normal(0.5, 0.15, 600)
    return np.column_stack([x, 0.1 + 3 * (x - 0.5) ** 2 + rng.normal(0, 0.01, 600), rng.normal(0, 0.25, 600) % 1])


def test_mixture_density_matches_scipy():
    covariances = np.array([[[0.01, 0.004], [0.004, 0.02]], [[0.002, 0], [0, 0.03]]])
    means, points = np.array([[0.3, 0.4], [0.7, 0.6]]), np.random.default_rng(1).random((300, 2))
    mixture = Mixture.from_covariances(
        np.array([0.5, 0.3]), means, covariances, np.zeros(2, bool), Coordinates.build_identity(2)
    )
    first, second = (stats.multivariate_normal(*kernel).pdf(points) for kernel in zip(means, covariances, strict=True))
    assert mixture.compute_log_density(points) == pytest.approx(np.log(0.5 * first + 0.3 * second + 0.2), abs=1e-5)


@few_fixed_examples
@given(st.integers(0, 2**31), st.booleans())
def test_weighted_draws_measure_a_known_volume(seed, has_filter):
    rng, periodic = np.random.default_rng(seed), np.array([False, False, True])
    points, log_w = draw_curved_ridge(rng), np.zeros(600)
    kde = fit_kde(points, log_w, periodic, Coordinates.fit(points, log_w, Space(periodic), rng), 30, rng)
    rejection_filter = RejectionFilter(None, 1.0, 0.0, -2.0, Exclusion(kde, 1.0) if seed % 2 else None)
    proposal = Proposal(Mixture.blend((0.6, kde)), rejection_filter if has_filter else None)

    def predict(points):
        return -3 * points[:, 0]

    draws, acceptance_moments = proposal.draw(20_000, Space(periodic, lambda points: points[:, 1] < 0.6), rng, predict)
    volumes = np.exp(-proposal.compute_log_density(draws, predict)) * acceptance_moments[1] / acceptance_moments[0]
    assert volumes.mean() == pytest.approx(0.6, abs=5 * volumes.std() / np.sqrt(len(draws)) + 0.005)


def test_mixture_in_mapped_coordinates_measures_a_known_volume():
    rng = np.random.default_rng(1)
    nodes = get_table_nodes()
    tables = np.array([np.log(5 + 3 * nodes), np.log(0.1 + 0.9 * nodes), 1.8 * nodes - 0.9, nodes**2 - 0.5])
    space = Space(np.zeros(4, bool), coordinate_map=PhaseCoordinates(np.arange(4), tables, False))
    points = rng.uniform(0.3, 0.9, (600, 4))
    kde = fit_kde(points, np.zeros(600), space.periodic, Coordinates.fit(points, np.zeros(600), space, rng), 30, rng)
    proposal = Proposal(Mixture.blend((0.95, kde)))
    draws, (count, accepted_count, _) = proposal.draw(40_000, space, rng)
    is_in_box = (np.abs(draws - 0.6) < 0.2).all(axis=1)
    volumes = is_in_box * np.exp(-proposal.compute_log_density(draws)) * accepted_count / count
    assert volumes.mean() == pytest.approx(0.4**4, rel=0.05)


@few_fixed_examples
@given(st.integers(0, 2**31))
def test_shear_reduces_covariance_and_is_invertible(seed):
    rng = np.random.default_rng(seed)
    points = draw_curved_ridge(rng)
    shear = Coordinates.fit(points, np.zeros(600), Space(np.array([False, False, True])), rng).shear
    assert shear.inverse_transform(shear.transform(points)) == pytest.approx(points, abs=1e-10)
    assert np.linalg.det(np.cov(shear.transform(points).T)) < np.linalg.det(np.cov(points.T)) / 30


@pytest.mark.fast
@few_fixed_examples
@given(st.integers(0, 2**31), st.integers(1, 500))
def test_systematic_resampling_counts_are_within_one_of_expectation(seed, count):
    rng = np.random.default_rng(seed)
    weights = rng.exponential(size=40)
    copies = np.bincount(resample(np.log(weights), count, rng), minlength=40)
    assert np.abs(copies - count * weights / weights.sum()).max() < 1


@pytest.mark.fast
@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_shape(shape):
    repeats = stats.genpareto(shape).rvs((20, 20_000), random_state=1)
    assert np.mean([fit_pareto_shape(np.log(weights)) for weights in repeats]) == pytest.approx(shape, abs=0.06)


@pytest.mark.fast
def test_effective_sample_size():
    assert compute_ess(np.log([1.0, 1.0, 2.0]) + 900) == pytest.approx(16 / 6)
