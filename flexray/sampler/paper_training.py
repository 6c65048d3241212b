"""Train the network as in the FLEX paper, which does not specify the learning rate, batch size or epoch count."""

from dataclasses import replace

import numpy as np
import torch

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_gaussian, fit_kde
from flexray.sampler.mixture import Mixture
from flexray.sampler.network import ResNet, apply_layers, build_inputs, compute_gradient, initialize_layers
from flexray.sampler.problem import Space
from flexray.sampler.proposal import NetworkWeights
from flexray.sampler.training_set import TrainingSet

__all__ = ["train_paper_network"]

_WIDTH = 64
_L1_WEIGHT = 1e-6
_LEARNING_RATE = 5e-3
_BATCH_SIZE = 512
_FIRST_PERIOD_EPOCHS = 10
_PERIOD_COUNT = 4  # each warm restart doubles the period
_CLIP_FACTOR = 2.0  # times the running mean of the gradient's norm
_KDE_COMPONENT_COUNT = 256


def _compute_spacings(points: np.ndarray, periodic: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the sparsity weights of `points`, KDE^(-1 / d), scaled to a mean of one."""
    identity = Coordinates.build_identity(len(periodic))
    kde = fit_kde(points, np.zeros(len(points)), periodic, identity, _KDE_COMPONENT_COUNT, rng)
    spacings = np.exp(-Mixture.blend((0.95, kde)).compute_log_density(points) / len(periodic))
    return spacings / spacings.mean()


def train_paper_network(
    training_set: TrainingSet, periodic: np.ndarray, previous: NetworkWeights | None, rng: np.random.Generator
) -> NetworkWeights:
    """Train a network with the architecture and the loss of the FLEX paper.

    Parameters
    ----------
    training_set : TrainingSet
    periodic : ndarray of bool, shape (dimensions,)
    previous : NetworkWeights or None
        If it has the paper's architecture, training continues from it, with its normalization.
    rng : Generator

    Returns
    -------
    NetworkWeights
    """
    if previous and previous.plain:
        weights = previous
    else:
        finite_log_l = training_set.log_l[np.isfinite(training_set.log_l)]
        center, covariance = fit_gaussian(training_set.points, np.zeros(len(training_set.points)), periodic)
        weights = NetworkWeights(
            layers=initialize_layers(Space(periodic), _WIDTH, rng),
            coordinates=Coordinates.build_identity(len(periodic)),
            center=center,
            whitening=np.diag(covariance.diagonal() ** -0.5),
            periodic=periodic,
            level=float(np.median(finite_log_l)),
            # A standard deviation would be set by a few very poor points. The squared errors near the peak would then
            # be so small that the L1 term would dominate the loss.
            scale=max(float(finite_log_l.max() - np.median(finite_log_l)), 1.0),
            plain=True,
        )
    network = ResNet(weights)
    points, mode_depths, coordinates = build_inputs(weights, training_set.points)
    features = network.compute_features(points, mode_depths, *network.whiten(coordinates))
    targets = torch.tensor(np.exp((training_set.log_l - weights.level) / weights.scale), dtype=torch.float32)
    spacings = torch.tensor(_compute_spacings(training_set.points, periodic, rng), dtype=torch.float32)

    layers = network.layers
    optimizer = torch.optim.Adamax([layers], _LEARNING_RATE)
    first_period = _FIRST_PERIOD_EPOCHS * -(-len(targets) // _BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, first_period, T_mult=2)
    mean_norm = np.inf
    for _ in range(_FIRST_PERIOD_EPOCHS * (2**_PERIOD_COUNT - 1)):
        for batch in torch.tensor(rng.permutation(len(targets))).split(_BATCH_SIZE):
            inputs = features[batch]
            activations: list[torch.Tensor] = []
            predicted = apply_layers(inputs, layers, False, activations).clamp(max=20.0).exp()
            # The loss is mean(spacing x (predicted - target)^2) + _L1_WEIGHT x sum(|layers|).
            errors = 2 / len(batch) * spacings[batch] * (predicted - targets[batch]) * predicted
            layers.grad = compute_gradient(inputs, layers, False, activations, errors) + _L1_WEIGHT * layers.sign()
            max_norm = _CLIP_FACTOR * mean_norm
            norm = min(float(torch.nn.utils.clip_grad_norm_(layers, max_norm)), max_norm)
            mean_norm = norm if mean_norm == np.inf else 0.98 * mean_norm + 0.02 * norm
            optimizer.step()
            schedule.step()
    return replace(weights, layers=layers.numpy())
