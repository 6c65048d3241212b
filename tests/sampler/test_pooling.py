"""Pooled weights are unbiased, and their quoted error is true, even if a proposal is fitted to earlier draws."""

import numpy as np
import pytest
from scipy import stats

from flexray.sampler.pooling import Stratum, compute_balance_weights, compute_stratified_variance, pool_strata
from flexray.sampler.weights import compute_ess, logsumexp

pytestmark = pytest.mark.fast

SIZE = 200


def draw_overfitted_strata(rng):
    """The second proposal puts half of its mass in narrow kernels on the first draws. The integrand is N(0, 1)."""
    first = rng.normal(0, 1.5, SIZE)
    kernel_width = 1e-4
    second = np.where(
        rng.random(SIZE) < 0.2, rng.normal(rng.choice(first, SIZE), kernel_width), rng.normal(0, 1.1, SIZE)
    )
    points = np.append(first, second)
    kernels = np.exp(-0.5 * ((points[:, None] - first) / kernel_width) ** 2).mean(axis=1)
    second_density = 0.2 * kernels / (kernel_width * np.sqrt(2 * np.pi)) + 0.8 * stats.norm.pdf(points, 0, 1.1)
    return stats.norm.logpdf(points), [
        Stratum(np.arange(SIZE), np.log(SIZE) + stats.norm.logpdf(points, 0, 1.5)),
        Stratum(SIZE + np.arange(SIZE), np.log(SIZE * second_density)),
    ]


def test_pooling_has_no_bias_where_the_balance_heuristic_has():
    rng = np.random.default_rng(1)
    balance_estimates = []
    normalized_errors = []
    for _ in range(300):
        log_l, strata = draw_overfitted_strata(rng)
        balance_estimates.append(logsumexp(compute_balance_weights(log_l, strata)))
        log_w = pool_strata(log_l, strata, balance_estimates[-1]).log_w
        normalized_errors.append(logsumexp(log_w) / np.sqrt(compute_stratified_variance(log_w, strata)))
    assert np.mean(balance_estimates) < -0.3
    assert np.mean(normalized_errors) == pytest.approx(0, abs=0.2)
    assert np.std(normalized_errors) == pytest.approx(1, abs=0.15)


def test_exact_proposals_give_equal_weights():
    log_l = stats.norm.logpdf(np.random.default_rng(1).standard_normal(600))
    strata = [Stratum(indices, np.log(len(indices)) + log_l) for indices in np.split(np.arange(600), [50, 400])]
    assert pool_strata(log_l, strata, 0.0).log_w == pytest.approx(-np.log(600))


def test_later_round_bounds_a_heavy_weight():
    points = np.random.default_rng(1).normal(0, [[0.5], [1.0]], (2, 1000)).ravel()
    points[0] = 3.0  # far in the tail of the first proposal
    log_l = stats.norm.logpdf(points)
    first = Stratum(np.arange(1000), np.log(1000) + stats.norm.logpdf(points, 0, 0.5))
    second = Stratum(np.arange(1000, 2000), np.log(1000) + log_l)
    assert compute_ess(compute_balance_weights(log_l, [first])) < 2
    log_w = pool_strata(log_l, [first, second], 0.0).log_w
    assert np.exp(log_w[0]) == pytest.approx(1 / 1000, rel=1e-3)
    assert compute_ess(log_w) > 1600
