"""A run's network as a `torch.export` program, from physical parameters to ln L, which needs only torch."""

import io
import json
import math
import warnings

import numpy as np
import torch

from flexray.errors import InputError
from flexray.models.interpolation import LinearInterpolant
from flexray.models.priors.transform import PriorTransform
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.mixture import Mixture
from flexray.sampler.network import ResNet
from flexray.sampler.proposal import NetworkWeights

__all__ = ["export_network"]

_NAMES_FILE = "parameters.json"
_CELL_COUNT = 4096
_TAIL_PROBABILITY = 1e-12  # at which the table of an unbounded prior ends
_TEST_POINT_COUNT = 1000
_CDF_TOLERANCE = 1e-4


def _tabulate_cdfs(prior_transform: PriorTransform) -> list[LinearInterpolant]:
    """Return the CDF of each sampled parameter, or raise an `InputError` if that is not a function of it alone."""
    names = prior_transform.names
    probabilities = np.sin(np.linspace(0, np.pi / 2, _CELL_COUNT + 1)) ** 2
    diagonal = np.repeat(probabilities.clip(_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY)[:, None], len(names), axis=1)
    quantiles = prior_transform.to_physical(diagonal)
    node_values = prior_transform.to_unit_cube(quantiles)
    test_samples = prior_transform.get_test_samples(_TEST_POINT_COUNT)
    test_values = prior_transform.to_unit_cube(test_samples)
    cdfs = []
    for axis, name in enumerate(names):
        nodes, indices = np.unique(quantiles[name], return_index=True)
        cdfs.append(LinearInterpolant(nodes, node_values[indices, axis]))
        if not np.allclose(cdfs[-1](test_samples[name]), test_values[:, axis], rtol=0, atol=_CDF_TOLERANCE):
            raise InputError(
                f"The prior on {name} depends on other parameters, so the network cannot be exported. "
                "Use `flexray.load(DIR).network`, or run again with independent priors and constraints."
            )
    return cdfs


def _transform_points(coordinates: Coordinates, points: torch.Tensor) -> torch.Tensor:
    """Return `Coordinates.transform` of `points`, whose shear is compiled code that torch cannot trace."""
    mapped = coordinates.coordinate_map.transform(points) if coordinates.coordinate_map else points
    shear = coordinates.shear
    if len(shear.targets) == 0:
        return mapped
    mean, scale = torch.tensor(shear.frame)
    scaled = torch.nn.functional.pad((mapped - mean) / scale, (0, 1), value=1.0)
    terms = scaled[:, torch.tensor(shear.factors)].prod(dim=2)
    return mapped - terms @ torch.tensor(shear.coefficients[:, None] * np.eye(len(mean))[shear.targets]) * scale


def _compute_mode_depths(mixture: Mixture | None, points: torch.Tensor) -> torch.Tensor:
    """Return what `build_inputs` does for a Laplace `mixture`, whose coordinates are those of the unit cube."""
    if mixture is None:
        return points[:, :0]
    offsets = points[:, None] - torch.tensor(mixture.means)
    offsets = offsets - torch.tensor(mixture.periodic) * (offsets + 0.5).floor()
    whitened = torch.einsum("kij,nkj->nki", torch.tensor(mixture.whitening), offsets)
    terms = torch.tensor(mixture.log_peaks) - 0.5 * whitened.square().sum(dim=2)
    if mixture.prior_weight:
        terms = torch.nn.functional.pad(terms, (0, 1), value=math.log(mixture.prior_weight))
    return mixture.max_component_log_density - terms.logsumexp(dim=1, keepdim=True)


class _PhysicalNetwork(torch.nn.Module):
    def __init__(self, weights: NetworkWeights, prior_transform: PriorTransform) -> None:
        super().__init__()
        priors = prior_transform.get_priors()
        self.network = ResNet(weights)
        self._weights = weights
        self._cdfs = _tabulate_cdfs(prior_transform)
        self._limits = np.array([(priors[name].minimum, priors[name].maximum) for name in prior_transform.names], float)

    def forward(self, parameters: torch.Tensor) -> torch.Tensor:
        points = torch.stack([cdf(parameters[:, axis]) for axis, cdf in enumerate(self._cdfs)], dim=1)
        mode_depths = _compute_mode_depths(self._weights.laplace_mixture, points)
        log_likelihoods = self.network(points, mode_depths, _transform_points(self._weights.coordinates, points))
        minima, maxima = torch.tensor(self._limits).T
        return torch.where(((parameters >= minima) & (parameters <= maxima)).all(dim=1), log_likelihoods, -math.inf)


def export_network(weights: NetworkWeights, prior_transform: PriorTransform) -> bytes:
    """Return the content of a .pt2 file. docs/python.md describes its program.

    Parameters
    ----------
    weights : NetworkWeights
    prior_transform : PriorTransform
        The prior under which the network was trained.

    Raises
    ------
    InputError
        If the prior is conditional or joint.
    """
    module = _PhysicalNetwork(weights, prior_transform)
    samples = prior_transform.get_test_samples(8)
    example = torch.tensor(np.column_stack([samples[name] for name in prior_transform.names]))
    program = torch.export.export(module, (example,), dynamic_shapes=({0: torch.export.Dim("point_count")},))
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about buffers that are empty
        torch.export.save(program, buffer, extra_files={_NAMES_FILE: json.dumps(prior_transform.names)})
    return buffer.getvalue()
