"""The map between latent and intrinsic coordinates."""

import numpy as np
import pytest

from flexray.space.inference.event import Event
from tests.space.helpers import build_case


def test_transform_is_invertible_and_its_jacobian_matches_finite_differences():
    fit = Event.from_case(build_case(injection={"mass_ratio": 0.99, "spin_1": 0.95})).fit
    transform = fit.linearized.condition_on_sky(fit.sky_map.best_position.repeat(50, axis=0)).transform
    latents = np.random.default_rng(1).logistic(size=(50, 4))
    intrinsic_parameters, log_jacobians, _ = transform.to_intrinsic(latents)
    assert transform.to_latent(intrinsic_parameters) == pytest.approx(latents, abs=1e-5)

    step = 1e-4
    shifted = np.array([transform.to_intrinsic(latents + step * axis).intrinsic_parameters for axis in np.eye(4)])
    jacobian_matrices = ((shifted - intrinsic_parameters) / step).swapaxes(0, 1)
    assert np.linalg.slogdet(jacobian_matrices).logabsdet == pytest.approx(log_jacobians, abs=0.01)
