"""The sampler's interface to a problem: the parameter space, the likelihood and its evaluator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:  # only the process that holds the network imports torch
    from torch import Tensor

__all__ = ["CoordinateMap", "Evaluator", "FeatureMap", "Likelihood", "Space", "Values", "wrap"]


class CoordinateMap(Protocol):
    """An invertible map from the unit cube to coordinates in which the likelihood is closer to a Gaussian.

    It leaves periodic axes unchanged. A poor choice reduces only the efficiency, but an inexact Jacobian is a bias.
    """

    def transform[Points: (np.ndarray, Tensor)](self, points: Points) -> Points:
        """Return the coordinates of `points`. Both have shape (n, dimensions). An export passes a tensor."""

    def inverse_transform(self, coordinates: np.ndarray) -> np.ndarray:
        """Invert `transform`. The result lies outside the open cube for `coordinates` that are no point's image."""

    def compute_log_jacobian(self, points: np.ndarray) -> np.ndarray:
        """Return ln |det d(coordinates) / d(points)|, of shape (n,), at `points` of shape (n, dimensions)."""


class FeatureMap(Protocol):
    """Extra inputs for the network. They depend only on the point, so a poor choice reduces only the efficiency."""

    @property
    def feature_count(self) -> int:
        """The number of features of each point."""

    def __call__(self, points: Tensor) -> Tensor:
        """Return float32 features of shape (n, feature_count) for `points` of shape (n, dimensions)."""


@dataclass(frozen=True)
class Space:
    """A unit hypercube on which the prior is uniform.

    Attributes
    ----------
    periodic : ndarray of bool, shape (dimensions,)
        Which axes are periodic.
    is_allowed : callable or None
        Maps points of shape (n, dimensions) to a mask of shape (n,), for a prior with constraints. It must be cheap.
    survey_size : int or None
        The number of prior draws that resolves every peak of the likelihood, like a template bank. None if the
        likelihood's structure is unknown, in which case the sampler searches for modes by multistart optimization.
    coordinate_map : CoordinateMap or None
        The coordinates in which the network and the proposals work.
    feature_map : FeatureMap or None
        Extra inputs for the network.
    """

    periodic: np.ndarray
    is_allowed: Callable[[np.ndarray], np.ndarray] | None = None
    survey_size: int | None = None
    coordinate_map: CoordinateMap | None = None
    feature_map: FeatureMap | None = None

    @property
    def dimensions(self) -> int:
        """The number of sampled parameters."""
        return len(self.periodic)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return a mask of shape (n,) of the `points`, of shape (n, dimensions), that the prior allows."""
        inside = np.asarray(((points > 0) & (points < 1)).all(axis=1))
        if self.is_allowed is not None and inside.any():
            inside[inside] = self.is_allowed(points[inside])
        return inside

    def wrap_points(self, points: np.ndarray) -> np.ndarray:
        """Return `points`, of shape (..., dimensions), with their periodic coordinates reduced to [0, 1)."""
        return np.where(self.periodic, points % 1, points)


def wrap(offsets: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    """Return the shortest equivalent offsets, which are within [-0.5, 0.5] on periodic axes.

    Parameters
    ----------
    offsets : ndarray, shape (..., dimensions)
        Differences between points of the unit cube.
    periodic : ndarray of bool, shape (dimensions,)
    """
    return offsets - periodic * np.round(offsets)


class Values(NamedTuple):
    """The results of n likelihood calls.

    Attributes
    ----------
    log_l : ndarray, shape (n,)
        The log-likelihoods in nats, with NaN for a call that failed.
    payload : ndarray, shape (n, payload_size)
        Other results of each call, which the sampler stores but does not use.
    failure : str
        The message of the first failure, or "" if there was none.
    """

    log_l: np.ndarray
    payload: np.ndarray
    failure: str = ""


class Likelihood(Protocol):
    """The true, expensive likelihood. It is pickled and sent to each worker once."""

    @property
    def payload_size(self) -> int:
        """The number of values that a call returns for each point, besides ln L."""

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        """Evaluate the likelihood.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
            Points of the unit cube.
        seeds : ndarray of uint32, shape (n,)
            A value may be an unbiased Monte Carlo estimate of the likelihood that depends on its point's seed.

        Returns
        -------
        Values
        """


class Evaluator(Protocol):
    """Evaluates the likelihood at consecutively indexed points, possibly while the sampler does other work."""

    def submit(self, first_index: int, points: np.ndarray) -> None:
        """Queue points for evaluation, and return immediately.

        Parameters
        ----------
        first_index : int
            The index of the first point, which is the number of points submitted so far.
        points : ndarray, shape (n, dimensions)
        """

    def collect(self, count: int) -> Values:
        """Wait for the first `count` points, and return their values in index order."""
