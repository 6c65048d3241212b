"""A residual embedding network, and a coupling flow of rational-quadratic splines (Durkan et al. 2019).

The base distribution is the standard logistic in every dimension, and an untrained flow is the identity. Stored flows
depend on the constants here, and on the position of each layer in its `nn.Sequential`.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus
from zuko.transforms import MonotonicRQSTransform

from flexray.sampler.network import use_one_thread
from flexray.space.flow.presets import Architecture

__all__ = ["Flow", "compute_base_log_density"]

_SPLINE_BOUND = 7.0  # beyond it, a spline is the identity
_SHIFT_GAIN = 3.0
_MAX_LOG_SCALE = 3
_INFERENCE_BATCH_SIZE = 2048


def compute_base_log_density(points: torch.Tensor) -> torch.Tensor:
    """Return the standard logistic log-density, shape (n,), of `points` with shape (n, dimensions)."""
    return -(softplus(points) + softplus(-points)).sum(dim=1)


class _ResidualBlock(nn.Sequential):
    def __init__(self, width: int, uses_batch_norm: bool) -> None:
        norm = nn.BatchNorm1d if uses_batch_norm else nn.Identity
        super().__init__(norm(width), nn.ELU(), nn.Linear(width, width), norm(width), nn.ELU(), nn.Linear(width, width))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + super().forward(hidden)


def _build_residual_network(
    *, input_width: int, block_widths: Sequence[int], output_width: int, uses_batch_norm: bool
) -> nn.Sequential:
    """Return residual blocks, with a linear layer at both ends and wherever the width changes."""
    layers: list[nn.Module] = []
    previous_width = input_width
    for width in block_widths:
        if not layers or width != previous_width:
            layers.append(nn.Linear(previous_width, width))
        layers.append(_ResidualBlock(width, uses_batch_norm))
        previous_width = width
    return nn.Sequential(*layers, nn.ELU(), nn.Linear(previous_width, output_width))


class _CouplingLayer(nn.Module):
    """Applies an affine map and a spline to all but the first `identity_count` dimensions, conditional on those."""

    def __init__(self, architecture: Architecture, identity_count: int) -> None:
        super().__init__()
        self.identity_count = identity_count
        self.transformed_count = architecture.dimension_count - identity_count
        bin_count = architecture.spline_bin_count
        # For each transformed dimension: the shift, the log-scale, and the spline's widths, heights and derivatives.
        self._output_sizes = [1, 1, bin_count, bin_count, bin_count - 1]
        self.conditioner = _build_residual_network(
            input_width=identity_count + architecture.context_width,
            block_widths=[architecture.conditioner_width] * architecture.conditioner_block_count,
            output_width=self.transformed_count * sum(self._output_sizes),
            uses_batch_norm=architecture.uses_batch_norm,
        )
        for parameter in self.conditioner[-1].parameters():
            nn.init.zeros_(parameter)

    def _build_transform(
        self, unchanged: torch.Tensor, context: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, MonotonicRQSTransform]:
        """Return the shift, the log-scale and the spline."""
        compressed = torch.asinh(unchanged / 3) * 2  # keeps outliers from dominating the conditioner's input
        output = self.conditioner(torch.cat([compressed, context], dim=1))
        shift, log_scale, *knots = output.unflatten(1, (-1, sum(self._output_sizes))).split(self._output_sizes, dim=2)
        return (
            _SHIFT_GAIN * shift[..., 0],
            _MAX_LOG_SCALE * torch.tanh(log_scale[..., 0] / _MAX_LOG_SCALE),
            MonotonicRQSTransform(*knots, bound=_SPLINE_BOUND),
        )

    def forward(self, points: torch.Tensor, context: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return `points` mapped toward the base distribution, and the log-determinant of the Jacobian."""
        unchanged = points[:, : self.identity_count]
        transformed = points[:, self.identity_count :]
        shift, log_scale, spline = self._build_transform(unchanged, context)
        transformed, log_derivatives = spline.call_and_ladj((transformed - shift) * torch.exp(-log_scale))
        return torch.cat([unchanged, transformed], dim=1), (log_derivatives - log_scale).sum(dim=1)

    def invert(self, points: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        """Return the points that `forward` maps to `points`."""
        unchanged = points[:, : self.identity_count]
        transformed = points[:, self.identity_count :]
        shift, log_scale, spline = self._build_transform(unchanged, context)
        return torch.cat([unchanged, spline.inv(transformed) * torch.exp(log_scale) + shift], dim=1)


class Flow(nn.Module):
    """A conditional normalizing flow.

    Each channel of an input is projected separately. The embedding network turns the projections into the context of
    the coupling layers.

    Parameters
    ----------
    architecture : Architecture
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.projections = nn.ModuleList(
            nn.Linear(architecture.feature_count, architecture.projection_width)
            for _ in range(architecture.channel_count)
        )
        self.embedding = _build_residual_network(
            input_width=architecture.channel_count * architecture.projection_width,
            block_widths=architecture.embedding_widths,
            output_width=architecture.context_width,
            uses_batch_norm=architecture.uses_batch_norm,
        )
        identity_counts = architecture.identity_counts
        self._couplings = nn.ModuleList(
            _CouplingLayer(architecture, identity_counts[index % len(identity_counts)])
            for index in range(architecture.coupling_count)
        )
        # After each layer, a cyclic shift moves the transformed dimensions to the front. The last shift undoes the
        # others, so that each dimension of the base corresponds to the same dimension of the data.
        self._shifts = [coupling.transformed_count for coupling in self.couplings]
        self._shifts[-1] -= sum(self._shifts)

    @property
    def couplings(self) -> list[_CouplingLayer]:
        """The coupling layers, in order from the data to the base distribution."""
        return cast(list[_CouplingLayer], list(self._couplings))

    def _embed(self, inputs: torch.Tensor) -> torch.Tensor:
        projected = [projection(inputs[:, channel]) for channel, projection in enumerate(self.projections)]
        return self.embedding(torch.cat(projected, dim=1))

    def forward(self, inputs: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """Return the conditional log-density.

        Parameters
        ----------
        inputs : Tensor, shape (n, channels, features)
        points : Tensor, shape (n, dimensions)

        Returns
        -------
        Tensor, shape (n,)
        """
        context = self._embed(inputs)
        total_log_jacobian = torch.zeros(len(points), device=points.device)
        for coupling, shift in zip(self.couplings, self._shifts, strict=True):
            points, log_jacobian = coupling(points, context)
            points = points.roll(shift, dims=1)
            total_log_jacobian = total_log_jacobian + log_jacobian
        return total_log_jacobian + compute_base_log_density(points)

    @use_one_thread()
    @torch.inference_mode()
    def transform_base_samples(self, inputs: np.ndarray, base_samples: np.ndarray) -> np.ndarray:
        """Map samples of the base distribution to samples of the flow.

        Parameters
        ----------
        inputs : ndarray, shape (n, channels, features) or (1, channels, features)
            A single input applies to all samples.
        base_samples : ndarray, shape (n, dimensions)

        Returns
        -------
        ndarray, shape (n, dimensions)
        """
        input_batches = torch.tensor(inputs, dtype=torch.float32).split(_INFERENCE_BATCH_SIZE)
        contexts = torch.cat([self._embed(batch) for batch in input_batches]).expand(len(base_samples), -1)
        point_batches = torch.tensor(base_samples, dtype=torch.float32).split(_INFERENCE_BATCH_SIZE)
        samples = []
        for points, context in zip(point_batches, contexts.split(_INFERENCE_BATCH_SIZE), strict=True):
            for coupling, shift in zip(reversed(self.couplings), reversed(self._shifts), strict=True):
                points = coupling.invert(points.roll(-shift, dims=1), context)
            samples.append(points)
        return torch.cat(samples).double().numpy()
