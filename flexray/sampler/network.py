"""The residual network that approximates the log-likelihood."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch.nn.functional import gelu

from flexray.sampler.problem import Space
from flexray.sampler.proposal import NetworkWeights, Predictor

__all__ = [
    "ResNet",
    "apply_layers",
    "build_inputs",
    "build_predictor",
    "compute_gradient",
    "initialize_layers",
    "use_one_thread",
]

_BLOCK_COUNT = 2
_BATCH_SIZE = 2048  # rows whose activations stay in cache


def initialize_layers(space: Space, min_width: int, rng: np.random.Generator) -> np.ndarray:
    """Return random layers for `apply_layers`, wide enough for the features of `space` and at least `min_width`."""
    extra_count = space.feature_map.feature_count if space.feature_map else 0
    feature_count = 2 * space.dimensions + 3 * int(space.periodic.sum()) + extra_count
    width = max(min_width, 16 * math.ceil((feature_count + 24) / 16))
    layers = rng.standard_normal((2 * _BLOCK_COUNT + 2, width + 1, width)) / np.sqrt(width)
    layers[0] *= np.sqrt(width / feature_count)
    layers[0, feature_count:width] = 0
    layers[2::2] *= 0.5
    layers[-1] *= 0.1
    return layers.astype(np.float32)


def apply_layers(
    features: torch.Tensor, layers: torch.Tensor, is_gated: bool = True, activations: list[torch.Tensor] | None = None
) -> torch.Tensor:
    """Apply an input layer, residual blocks of two layers each, and an output layer.

    Parameters
    ----------
    features : Tensor, shape (n, features)
    layers : Tensor, shape (layers, width + 1, width)
        The last row of each holds its biases. The first and the last layer use only part of their matrices, so that
        the optimizer can update all layers in one batched operation.
    is_gated : bool
        Whether a block multiplies its activations by its input, with which it can represent products.
    activations : list, optional
        Receives the intermediate values that `compute_gradient` needs.

    Returns
    -------
    Tensor, shape (n,)
    """
    matrices = layers[:, :-1].unbind()
    biases = layers[:, -1].unbind()
    hidden = torch.addmm(biases[0], features, matrices[0][: features.shape[1]])
    for first in range(1, len(matrices) - 1, 2):
        linear = torch.addmm(biases[first], hidden, matrices[first])
        activated = gelu(linear)
        gated = torch.addcmul(activated, activated, hidden) if is_gated else activated
        if activations is not None:
            activations += hidden, linear, activated, gated
        hidden = hidden + torch.addmm(biases[first + 1], gated, matrices[first + 1])
    if activations is not None:
        activations.append(hidden)
    return torch.mv(hidden, matrices[-1][:, 0]) + biases[-1][0]


def compute_gradient(
    features: torch.Tensor, layers: torch.Tensor, is_gated: bool, activations: list[torch.Tensor], errors: torch.Tensor
) -> torch.Tensor:
    """Backpropagate through `apply_layers`. For matrices this small, autograd's overhead exceeds the arithmetic.

    Parameters
    ----------
    features, layers, is_gated, activations
        As after that call.
    errors : Tensor, shape (n,)
        The derivative of the loss with respect to its output.

    Returns
    -------
    Tensor
        The derivative of the loss with respect to `layers`.
    """
    gradient = torch.zeros_like(layers)
    matrices = layers[:, :-1].mT.unbind()
    matrix_gradients = gradient[:, :-1].unbind()
    bias_gradients = gradient[:, -1].unbind()

    def store_gradients(index: int, inputs: torch.Tensor, output_errors: torch.Tensor) -> None:
        torch.mm(inputs.T, output_errors, out=matrix_gradients[index][: inputs.shape[1]])
        torch.sum(output_errors, dim=0, out=bias_gradients[index])

    matrix_gradients[-1][:, 0] = errors @ activations[-1]
    bias_gradients[-1][0] = errors.sum()
    hidden_errors = torch.outer(errors, matrices[-1][0])
    for block in reversed(range(len(activations) // 4)):
        hidden, linear, activated, gated = activations[4 * block : 4 * block + 4]
        store_gradients(2 * block + 2, gated, hidden_errors)
        inner_errors = hidden_errors @ matrices[2 * block + 2]
        if is_gated:
            hidden_errors.addcmul_(inner_errors, activated)
            inner_errors.addcmul_(inner_errors, hidden)
        inner_errors = torch.ops.aten.gelu_backward(inner_errors, linear)
        store_gradients(2 * block + 1, hidden, inner_errors)
        hidden_errors.addmm_(inner_errors, matrices[2 * block + 1])
    store_gradients(0, features, hidden_errors)
    return gradient


class ResNet(torch.nn.Module):
    """Maps the tensors of `build_inputs` to log-likelihoods, with the parameters in `weights`.

    The layers give asinh(depth below `level` / `scale`), which is linear near the peak and logarithmic far below it.
    In the paper's architecture they give the log-likelihood itself, shifted and scaled.
    """

    layers: torch.Tensor
    center: torch.Tensor
    whitening: torch.Tensor
    periodic_axes: torch.Tensor
    bounded_axes: torch.Tensor
    min_depths: torch.Tensor

    def __init__(self, weights: NetworkWeights) -> None:
        super().__init__()
        self.register_buffer("layers", torch.tensor(weights.layers))
        self.register_buffer("center", torch.tensor(weights.center))
        self.register_buffer("whitening", torch.tensor(weights.whitening.T))
        self.register_buffer("periodic_axes", torch.tensor(np.flatnonzero(weights.periodic)))
        self.register_buffer("bounded_axes", torch.tensor(np.flatnonzero(~weights.periodic)))
        self.register_buffer("min_depths", torch.tensor(weights.min_depths))
        self.level = float(weights.level)
        self.scale = float(weights.scale)
        self.is_plain = bool(weights.plain)
        self.feature_map = weights.feature_map

    def whiten(self, coordinates: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the standardized offsets of `coordinates` from the center, and the angles of the periodic ones."""
        offsets = coordinates - self.center
        angles = (math.tau * offsets.index_select(1, self.periodic_axes)).float()
        offsets = offsets.index_copy(1, self.periodic_axes, angles.sin().double() / math.tau)
        return (offsets @ self.whitening).float(), angles

    def get_shell_indices(self, whitened: torch.Tensor) -> torch.Tensor:
        """Return the shell of each of the `whitened` offsets. The radius grows by about 5% from one to the next."""
        return (10 * torch.log1p((whitened * whitened).sum(dim=1))).clamp(max=500.0).long()

    def compute_features(
        self, points: torch.Tensor, mode_depths: torch.Tensor, whitened: torch.Tensor, angles: torch.Tensor
    ) -> torch.Tensor:
        """Combine `whitened` offsets, which resolve the peak, with `points`, two harmonics of `angles` and the rest."""
        sines = torch.sin(angles)
        cosines = torch.cos(angles)
        harmonics = torch.cat([sines, cosines, 2 * sines * cosines, 1 - 2 * sines * sines], dim=1)
        if self.is_plain:
            return torch.cat([whitened.index_select(1, self.bounded_axes), harmonics], dim=1)
        # This is asinh(whitened / 2), which torch computes far more slowly.
        compressed = torch.sign(whitened) * torch.log(0.5 * whitened.abs() + torch.sqrt(1 + 0.25 * whitened * whitened))
        raw = (2 * points.index_select(1, self.bounded_axes) - 1).float()
        extra_features = [self.feature_map(points)] if self.feature_map else []
        mode_features = torch.asinh(mode_depths / self.scale).float()
        return torch.cat([2 * compressed, raw, harmonics, *extra_features, mode_features], dim=1)

    def forward(self, points: torch.Tensor, mode_depths: torch.Tensor, coordinates: torch.Tensor) -> torch.Tensor:
        """Return ln L, of shape (n,), at `points` with their `mode_depths` and `coordinates`."""
        whitened, angles = self.whiten(coordinates)
        features = self.compute_features(points, mode_depths, whitened, angles)
        output = apply_layers(features, self.layers, not self.is_plain).double()
        if self.is_plain:
            return self.level + self.scale * output
        shell_indices = self.get_shell_indices(whitened).clamp(max=self.min_depths.shape[0] - 1)
        depths = self.scale * torch.sinh(output.clamp(-100.0, 100.0))
        return self.level - torch.maximum(depths, self.min_depths.index_select(0, shell_indices))


def build_inputs(weights: NetworkWeights, points: np.ndarray) -> list[torch.Tensor]:
    """Return `points`, their depths in any Laplace mixture of `weights` as a column, and their coordinates."""
    mode_depths = np.empty((len(points), 0))
    if mixture := weights.laplace_mixture:
        mode_depths = mixture.max_component_log_density - mixture.compute_log_density(points)[:, None]
    return [torch.tensor(array) for array in (points, mode_depths, weights.coordinates.transform(points))]


@contextmanager
def use_one_thread() -> Iterator[None]:
    """Limit torch to one thread, on which small matrices are fastest, and sums do not depend on the machine's size."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@use_one_thread()
@torch.inference_mode()
def _predict(network: ResNet, weights: NetworkWeights, points: np.ndarray) -> np.ndarray:
    batches = (tensor.split(_BATCH_SIZE) for tensor in build_inputs(weights, points))
    return torch.cat([network.forward(*batch) for batch in zip(*batches, strict=True)]).numpy()


def build_predictor(weights: NetworkWeights) -> Predictor:
    """Return the network of `weights` as a function of arrays, which can be sent to another process."""
    return partial(_predict, ResNet(weights), weights)
