"""The Jensen-Shannon divergence of two sets of samples."""

import numpy as np
import pytest
from scipy import stats

from flexray.results.comparison import compute_jsd

pytestmark = pytest.mark.fast


def test_divergence_of_shifted_gaussians():
    """For unit variance and a small shift, the JSD is shift^2 / 8 nats. Smoothing adds 3% to the variance."""
    samples = stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000)
    assert compute_jsd(samples, samples + 0.2) == pytest.approx(1000 * 0.2**2 / 8 / 1.03, rel=0.05)


def test_divergence_is_robust_to_an_outlier_and_to_the_scale():
    samples = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    expected = compute_jsd(samples, samples + 0.5)
    assert compute_jsd(np.append(samples, 1e100), samples + 0.5) == pytest.approx(expected, rel=0.02)
    assert compute_jsd(1e-300 * samples, 1e-300 * (samples + 0.5)) == pytest.approx(expected, rel=1e-3)
