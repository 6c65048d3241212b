"""The noise covariance of A and E."""

import numpy as np
import pytest

from flexray.space.data.noise import estimate_covariances
from flexray.space.detector.constants import DAY, FREQUENCIES
from tests.space.helpers import TAIJI

pytestmark = pytest.mark.fast


def test_estimate_recovers_a_correlated_covariance_and_ignores_an_outlying_day():
    cholesky_factor = np.array([[1, 0], [0.5 + 0.3j, 1.5]])
    psd = TAIJI.compute_psd(FREQUENCIES)
    white_noise = np.random.default_rng(1).standard_normal((17, 2, len(FREQUENCIES), 2)) @ [1, 1j]
    white_noise[3] *= 30
    spectra = cholesky_factor @ white_noise * np.sqrt(psd * DAY / 4)
    actual = estimate_covariances(spectra, psd) / psd[:, None, None]
    assert actual.mean(axis=0) == pytest.approx(cholesky_factor @ cholesky_factor.conj().T, abs=0.04)
    assert actual[:, 0, 0].real.std() < 0.08
