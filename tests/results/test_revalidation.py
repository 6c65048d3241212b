"""The comparison of a likelihood with stored values finds changes, and is not misled by noise."""

import numpy as np
import pytest

from flexray.results import revalidation
from flexray.results.revalidation import LikelihoodComparison, StoredValues
from flexray.sampler.problem import Values

pytestmark = pytest.mark.fast

NOISES = {
    "none": lambda rng, size: np.zeros(size),
    "rounding": lambda rng, size: rng.normal(0, 1e-7, size),
    "gaussian": lambda rng, size: rng.normal(0, 0.3, size),
    "monte_carlo": lambda rng, size: np.log(rng.exponential(size=(size, 2)).mean(axis=1)),
    "random_zeros": lambda rng, size: np.where(rng.random(size) < 0.2, -np.inf, 0),
    "random_failures": lambda rng, size: np.where(rng.random(size) < 0.05, np.nan, 0),
}
CHANGES = {
    "offset": lambda points, values: values + 2,
    "cut": lambda points, values: np.where(points[:, 0] > 0.4, values, -np.inf),
    "failing_region": lambda points, values: np.where(points[:, 1] < 0.7, values, np.nan),
    "new_mode": lambda points, values: np.where(points.sum(axis=1) < 0.7, 0, values),
}


def build_likelihood(rng, noise, change=lambda points, values: values):
    def likelihood(points, seeds):
        values = change(points, -0.5 * np.square((points - 0.5) / 0.05).sum(axis=1))
        return Values(values + NOISES[noise](rng, len(points)), np.empty((len(points), 0)))

    return likelihood


def store_values(likelihood, rng):
    points = np.concatenate([rng.random((300, 3)), rng.normal(0.5, 0.05, (700, 3))])
    seeds = np.zeros(len(points), np.uint32)
    return StoredValues(points, likelihood(points, seeds).log_l, seeds, posterior_start=300)


@pytest.mark.parametrize("noise", NOISES)
def test_unchanged_likelihood_is_accepted(noise):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        likelihood = build_likelihood(rng, noise)
        assert LikelihoodComparison(likelihood, store_values(likelihood, rng)).find_difference() is None


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("noise", ["none", "gaussian", "monte_carlo"])
def test_change_is_found_in_both_directions(noise, change):
    rng = np.random.default_rng(1)
    likelihoods = [build_likelihood(rng, noise), build_likelihood(rng, noise, CHANGES[change])]
    for before, after in likelihoods, likelihoods[::-1]:
        assert "ln L" in LikelihoodComparison(after, store_values(before, rng)).find_difference()


def test_slow_likelihood_is_compared_at_the_minimum_of_points():
    rng = np.random.default_rng(1)
    stored = store_values(build_likelihood(rng, "none"), rng)
    comparison = LikelihoodComparison(build_likelihood(rng, "none"), stored, time_limit=0)
    assert comparison.find_difference() is None
    assert comparison.call_count == revalidation.MIN_POINT_COUNT
    for noise in "none", "gaussian":
        stored = store_values(build_likelihood(rng, noise), rng)
        for change in "offset", "cut":
            changed_likelihood = build_likelihood(rng, noise, CHANGES[change])
            assert LikelihoodComparison(changed_likelihood, stored, time_limit=0).find_difference()
