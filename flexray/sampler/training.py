"""Train the network on the true likelihood values."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import pad

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_gaussian
from flexray.sampler.laplace import Optimum, build_laplace_mixture
from flexray.sampler.network import ResNet, apply_layers, build_inputs, compute_gradient, initialize_layers
from flexray.sampler.problem import Space
from flexray.sampler.proposal import NetworkWeights
from flexray.sampler.soap import Soap
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.tuning import Tuning
from flexray.sampler.weights import normalize_log_weights

__all__ = ["train_network"]

_DEPTH_SCALE = 15.0  # nats; the loss is absolute at smaller depths, and relative at larger ones
_HUBER_NATS = 0.5
_BATCH_SIZE = 256
# The network's width and its training length grow with the square root of (points near the peak x dimensions).
_WIDTH_PER_SIZE = 0.45
_MIN_WIDTH = 32
_MAX_WIDTH = 64
_STEPS_PER_SIZE = 9
_MIN_STEP_COUNT = 800
_MAX_STEP_COUNT = 6000
_WARM_UP_STEP_COUNT = 20
_MAX_LEARNING_RATE = 2e-2
_MIN_LEARNING_RATE = 1.2e-2
_POINTS_PER_DIMENSION = 15  # the effective number that describes the posterior's extent
_MIN_FOCUS_NATS = 4.0
_WHITENING_BETAS = (0.5, 0.7, 1.0, 1.5)
_MAX_WHITENING_DEPTH = 1.25  # nats per dimension; a Gaussian at the inverse temperature 0.5 has 1
_MIN_FREQUENCY = 0.15  # with which training visits a point far below the peak, relative to one near it
_SHELL_MARGIN = 5
_DEPTH_MARGIN_NATS = 3.0


def _compute_whitening_weights(draws: TrainingSet) -> np.ndarray:
    """Return the hottest tempered posterior that no plateau dominates. The inputs resolve that region best."""
    dimensions = draws.points.shape[1]
    for beta in _WHITENING_BETAS:
        log_w = draws.compute_tempered_weights(beta, _POINTS_PER_DIMENSION * dimensions)
        mean_depth = draws.compute_mean_depth(log_w)
        if mean_depth < _MAX_WHITENING_DEPTH * dimensions:
            break
    # Even a few points of a plateau would set the covariance, and the shear would bend to meet them.
    return np.where(draws.log_l > draws.log_l.max() - 2 * mean_depth - _MIN_FOCUS_NATS, log_w, -np.inf)


def _measure_posterior_range(draws: TrainingSet) -> tuple[float, float]:
    """Return the ln L at the top of the posterior's typical set, and the depth below it that needs accuracy."""
    log_w = draws.compute_tempered_weights(1.0, _POINTS_PER_DIMENSION * draws.points.shape[1])
    low, high = np.quantile(draws.log_l, [0.1, 0.95], weights=normalize_log_weights(log_w), method="inverted_cdf")
    return float(high), _MIN_FOCUS_NATS + 2 * float(high - low)


def _compute_depths(training_set: TrainingSet, level: float, focus: float) -> np.ndarray:
    """Return the depths below `level`. Where the likelihood is zero, the depth is one that no draw will reach."""
    depths = level - training_set.log_l
    depths[np.isinf(depths)] = max(3 * focus, 2 * _DEPTH_SCALE, np.quantile(depths[np.isfinite(depths)], 0.95))
    return depths


def _compute_min_depths(depths: np.ndarray, shell_indices: np.ndarray) -> np.ndarray:
    """Return each shell's minimum depth, from the best point that far out. Far from data, networks invent peaks."""
    min_depths = np.full(shell_indices.max() + 1, np.inf)
    np.minimum.at(min_depths, shell_indices, depths)
    min_depths = np.minimum.accumulate(min_depths[::-1])[::-1]
    return np.pad(min_depths, (_SHELL_MARGIN, 0), mode="edge") - _DEPTH_MARGIN_NATS


@torch.inference_mode()
def _fit_layers(
    layers: torch.Tensor,
    features: np.ndarray,
    depths: np.ndarray,
    has_likelihood: np.ndarray,
    *,
    batches: np.ndarray,
    focus: float,
    tuning: Tuning,
) -> None:
    """Minimize a weighted, asymmetric Huber loss in place, with one step for each row of indices in `batches`."""
    targets = np.arcsinh(depths / _DEPTH_SCALE)
    optimizer = Soap(layers)
    learning_rate = max(_MAX_LEARNING_RATE * _MIN_STEP_COUNT / len(batches), _MIN_LEARNING_RATE)
    for step, batch in enumerate(batches):
        inputs = torch.from_numpy(features[batch])
        activations: list[torch.Tensor] = []
        output = apply_layers(inputs, layers, True, activations).numpy().clip(-20, 20)
        errors = np.clip((output - targets[batch]) * (_DEPTH_SCALE / _HUBER_NATS), -1, 1)
        errors[errors > 0] *= 1 + tuning.underestimate_penalty
        # Errors far below the peak matter little, and noisy estimates of the likelihood are worst there. A false peak
        # counts as much as a true one, except past a cliff, where that would erode the posterior's edge.
        predicted_depths = np.where(has_likelihood[batch], _DEPTH_SCALE * np.sinh(output), np.inf)
        errors *= 0.1 + 1 / (1 + (np.minimum(np.abs(depths[batch]), np.abs(predicted_depths)) / focus) ** 2)
        gradient = compute_gradient(inputs, layers, True, activations, torch.from_numpy(errors.astype(np.float32)))
        schedule = min((step + 1) / _WARM_UP_STEP_COUNT, 1 - step / len(batches))
        optimizer.step(gradient, learning_rate * schedule, tuning.weight_decay)


def train_network(
    training_set: TrainingSet,
    space: Space,
    previous: NetworkWeights | None,
    warm_start_set: TrainingSet | None,
    optima: list[Optimum],
    tuning: Tuning,
    rng: np.random.Generator,
) -> NetworkWeights:
    """Train a network on the true log-likelihoods.

    Parameters
    ----------
    training_set : TrainingSet
    space : Space
    previous : NetworkWeights or None
        A short training starts from these weights. A long one starts from random weights, at a lower learning rate.
    warm_start_set : TrainingSet or None
        Points of a similar likelihood, marked by an input that is zero in prediction. The network learns the common
        shape from them, and needs few new points to learn the difference.
    optima : list of Optimum
        The maxima that the mode search has found.
    tuning : Tuning
    rng : Generator

    Returns
    -------
    NetworkWeights
    """
    sets = [training_set, warm_start_set] if warm_start_set else [training_set]
    draw_sets = [part.select_draws() for part in sets]
    guide = max(draw_sets, key=lambda draws: len(draws.points))
    log_w = _compute_whitening_weights(guide)
    coordinates = Coordinates.fit(guide.points, log_w, space, rng)
    center, covariance = fit_gaussian(coordinates.transform(guide.points), log_w, space.periodic)
    levels = [_measure_posterior_range(draws)[0] for draws in draw_sets]
    _, focus = _measure_posterior_range(guide)
    depths = np.concatenate([_compute_depths(part, level, focus) for part, level in zip(sets, levels, strict=True)])

    relevance = 1 / (1 + (depths / focus) ** 4)
    problem_size = np.sqrt(relevance.sum() * space.dimensions)
    step_count = int(np.clip(_STEPS_PER_SIZE * problem_size, _MIN_STEP_COUNT, _MAX_STEP_COUNT))
    width = 16 * round(np.clip(_WIDTH_PER_SIZE * problem_size, _MIN_WIDTH, _MAX_WIDTH) / 16)
    layers = initialize_layers(space, width, rng)
    if previous and not previous.plain and previous.layers.shape == layers.shape and step_count == _MIN_STEP_COUNT:
        layers = previous.layers
    weights = NetworkWeights(
        layers=layers,
        coordinates=coordinates,
        center=center,
        whitening=np.linalg.inv(np.linalg.cholesky(covariance)),
        periodic=space.periodic,
        level=levels[0],
        scale=_DEPTH_SCALE,
        feature_map=space.feature_map,
        laplace_mixture=build_laplace_mixture(optima, space.periodic) if optima else None,
    )
    network = ResNet(weights)
    points, mode_depths, transformed = build_inputs(weights, np.concatenate([part.points for part in sets]))
    whitened, angles = network.whiten(transformed)
    features = pad(network.compute_features(points, mode_depths, whitened, angles), (0, 1))
    features[len(training_set.points) :, -1] = 1

    frequencies = _MIN_FREQUENCY + relevance
    batches = rng.choice(len(depths), (step_count, _BATCH_SIZE), p=frequencies / frequencies.sum())
    has_likelihood = np.concatenate([np.isfinite(part.log_l) for part in sets])
    _fit_layers(network.layers, features.numpy(), depths, has_likelihood, batches=batches, focus=focus, tuning=tuning)
    min_depths = _compute_min_depths(depths, network.get_shell_indices(whitened).numpy())
    return replace(weights, layers=network.layers.numpy(), min_depths=min_depths)
