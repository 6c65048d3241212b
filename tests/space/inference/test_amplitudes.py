"""Marginalization over distance, inclination, phase and polarization angle."""

import numpy as np
import pytest

from flexray.models.polarization import compute_circular_amplitudes
from flexray.sampler.weights import logsumexp
from flexray.space.inference.amplitudes import AMPLITUDE_VARIATE_COUNT, draw_amplitudes
from flexray.space.priors import build_default_priors

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("cos_inclination", [0.3, 0.999])
def test_integral_matches_monte_carlo_over_the_prior(cos_inclination):
    rng = np.random.default_rng(1)
    gram_matrices = np.array([[[3, 1j], [-1j, 2]]]) * 2e10
    overlaps = (
        gram_matrices @ np.stack(compute_circular_amplitudes(np.array(cos_inclination), np.array(0.4)), axis=-1) / 5e4
    )

    prior_count = 1_000_000
    amplitudes = np.stack(
        compute_circular_amplitudes(rng.uniform(-1, 1, prior_count), rng.uniform(0, np.pi, prior_count)), axis=-1
    )
    amplitudes *= (np.exp(2j * np.pi * rng.random(prior_count)) / rng.uniform(6000, 1e5, prior_count))[:, None]
    log_likelihoods = np.vecdot(amplitudes, overlaps - amplitudes @ gram_matrices[0].T / 2).real
    expected = logsumexp(log_likelihoods) - np.log(prior_count)

    estimate_count = 40_000
    log_integrals, _ = draw_amplitudes(
        gram_matrices=gram_matrices.repeat(estimate_count, axis=0),
        overlaps=overlaps.repeat(estimate_count, axis=0),
        priors=build_default_priors(),
        uniform_variates=rng.random((estimate_count, AMPLITUDE_VARIATE_COUNT)),
    )
    assert logsumexp(log_integrals) - np.log(estimate_count) == pytest.approx(expected, abs=0.04)
