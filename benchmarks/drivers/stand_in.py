"""A stand-in for an expensive likelihood: a trained network in numpy, and a log-normal sleep.

Workers import this module, so it needs neither torch nor bilby.
"""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from flexray.sampler.problem import Values
from flexray.sampler.proposal import NetworkWeights

MEAN_DELAY = 0.03  # seconds
_LOG_DELAY_SIGMA = 0.5
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def get_delays(seeds: np.ndarray) -> np.ndarray:
    """Return the seconds that the calls with `seeds` sleep."""
    normals = ndtri((seeds * _GOLDEN_RATIO % 1).clip(1e-6, 1 - 1e-6))
    return MEAN_DELAY * np.exp(_LOG_DELAY_SIGMA * normals - _LOG_DELAY_SIGMA**2 / 2)


def evaluate_network(weights: NetworkWeights, points: np.ndarray) -> np.ndarray:
    """Return ln L at `points` from `weights`, which must have no feature map and no Laplace mixture."""
    offsets = weights.coordinates.transform(points) - weights.center
    angles = 2 * np.pi * offsets[:, weights.periodic]
    offsets[:, weights.periodic] = np.sin(angles) / (2 * np.pi)
    whitened = offsets @ weights.whitening.T
    harmonics = [np.sin(angles), np.cos(angles), np.sin(2 * angles), np.cos(2 * angles)]
    features = np.hstack([2 * np.arcsinh(whitened / 2), 2 * points[:, ~weights.periodic] - 1, *harmonics])
    first, *blocks, last = weights.layers
    hidden = features @ first[: features.shape[1]] + first[-1]
    for inner, outer in zip(blocks[::2], blocks[1::2], strict=True):
        linear = hidden @ inner[:-1] + inner[-1]
        hidden = hidden + (linear * ndtr(linear) * (1 + hidden)) @ outer[:-1] + outer[-1]
    depths = weights.scale * np.sinh((hidden @ last[:-1, 0] + last[-1, 0]).clip(-100, 100))
    shells = (10 * np.log1p((whitened**2).sum(axis=1))).astype(int)
    return weights.level - np.maximum(depths, weights.min_depths.take(shells, mode="clip"))


@dataclass
class StandInLikelihood:
    """A `CubeLikelihood` whose payload is the Unix times at which its chunk began and ended.

    Attributes
    ----------
    weights : NetworkWeights
    prior_transform : PriorTransform
        It is not sent to the workers.
    has_delay : bool
    """

    weights: NetworkWeights
    prior_transform: Any
    has_delay: bool
    payload_size = 2

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prior_transform": None}

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        start_time = time.time()
        log_likelihoods = evaluate_network(self.weights, points)
        time.sleep(self.has_delay * get_delays(seeds).sum())
        return Values(log_likelihoods, np.tile([start_time, time.time()], (len(points), 1)))

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """See `CubeLikelihood.to_samples`."""
        return self.prior_transform.to_physical(points) | {"log_likelihood": values.log_l}
