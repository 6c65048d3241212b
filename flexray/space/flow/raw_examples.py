"""Training examples for the network of Du et al. (2024): whitened signals in Taiji on day 30.

Workers import this module, so it does not import torch. `raw_inputs` turns the examples into batches.
"""

import numpy as np
from bilby.core.prior import PriorDict, Uniform

from flexray.models.priors.transform import PriorTransform
from flexray.sampler.problem import Values
from flexray.space.detector.constants import DAY, FREQUENCIES
from flexray.space.detector.constellation import DETECTORS
from flexray.space.detector.signal import Epoch
from flexray.space.priors import PARAMETER_COUNT, build_default_priors

__all__ = ["STORED_DISTANCE", "TRAINING_EPOCH", "RawExampleSimulator", "build_raw_priors"]

TRAINING_EPOCH = Epoch(DETECTORS["Taiji"], 30 * DAY)
STORED_DISTANCE = 1e4  # Mpc


def build_raw_priors() -> PriorDict:
    """Return the default prior with a wider `coalescence_time`, which `map_to_epoch` shifts by up to 1,000 s."""
    priors = build_default_priors()
    priors["coalescence_time"] = Uniform(-0.022, 0.022)
    return priors


class RawExampleSimulator:
    """Computes signals at `STORED_DISTANCE` and a coalescence time of 0, whitened by the instrument's PSD.

    It implements `Likelihood`, so that any executor can run it. The payload is the point of the unit cube, and then
    the signal of shape (2, bins), flattened to pairs of real and imaginary parts.
    """

    payload_size = PARAMETER_COUNT + 4 * len(FREQUENCIES)

    def __init__(self) -> None:
        self._prior_transform = PriorTransform(build_raw_priors())
        self._psd = TRAINING_EPOCH.constellation.compute_psd(FREQUENCIES)

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        """Return the examples for `points` of the prior's unit cube, shape (n, 11). `seeds` is not used."""
        count = len(points)
        parameters = self._prior_transform.to_physical(points) | {
            "coalescence_time": np.zeros(count),
            "luminosity_distance": np.full(count, STORED_DISTANCE),
        }
        signals = TRAINING_EPOCH.compute_signals(parameters, FREQUENCIES)
        whitened_signals = np.ascontiguousarray(signals * np.sqrt(4 / DAY / self._psd))
        return Values(np.zeros(count), np.column_stack([points, whitened_signals.view(float).reshape(count, -1)]))
