"""The network's gradient, and the steps that let it learn regions that its own draws would miss."""

import numpy as np
import pytest
import torch

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_corrections
from flexray.sampler.mixture import Mixture
from flexray.sampler.network import apply_layers, compute_gradient, initialize_layers
from flexray.sampler.problem import Space
from flexray.sampler.surrogate import Surrogate
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.tuning import Tuning
from tests.sampler.helpers import build_gaussian

NOT_PERIODIC = np.zeros(2, bool)


@pytest.mark.parametrize("is_gated", [True, False])
def test_gradient_matches_autograd(is_gated):
    rng = np.random.default_rng(1)
    layers = torch.tensor(initialize_layers(Space(NOT_PERIODIC), 32, rng), dtype=torch.float64, requires_grad=True)
    features = torch.tensor(rng.standard_normal((20, 5)))
    errors = torch.tensor(rng.standard_normal(20))
    activations = []
    (expected,) = torch.autograd.grad(apply_layers(features, layers, is_gated, activations) @ errors, layers)
    with torch.no_grad():
        torch.testing.assert_close(compute_gradient(features, layers, is_gated, activations, errors), expected)


def test_faint_peak_on_a_plateau_is_resolved():
    rng = np.random.default_rng(1)

    def log_likelihood(points):
        return np.logaddexp(0, np.log(3) + build_gaussian(0.5, 0.003)(points))

    points = np.concatenate([rng.random((1000, 2)), rng.normal(0.5, 0.006, (1000, 2))])
    log_density = np.log(1000) + np.logaddexp(0, build_gaussian(0.5, 0.006)(points))
    training_set = TrainingSet(points, log_likelihood(points), log_density)
    network = Surrogate().train(training_set, Space(NOT_PERIODIC), None, None, [], Tuning(), rng)
    draws = rng.normal(0.5, 0.003, (1000, 2))
    assert np.std(Surrogate().predict(network, draws) - log_likelihood(draws)) < 0.05


def test_corrections_lie_on_the_undersampled_mode():
    rng = np.random.default_rng(1)
    points = rng.random((4000, 2))
    log_l = np.logaddexp(build_gaussian(0.3, 0.04)(points), build_gaussian(0.7, 0.04)(points) - 4)
    covariances = 0.04**2 * np.eye(2)[None]
    mixture = Mixture.from_covariances(
        np.array([1 - np.exp(-6)]), np.full((1, 2), 0.3), covariances, NOT_PERIODIC, Coordinates.build_identity(2)
    )
    corrections = fit_corrections(TrainingSet(points, log_l, np.full(4000, np.log(4000))), mixture, 8, rng)
    at_minor_mode, at_main_mode = corrections.compute_log_density(np.array([[0.7, 0.7], [0.3, 0.3]]))
    assert at_minor_mode > at_main_mode + 2
