"""The coordinates in which networks and mixtures work: the model's own map, followed by a fitted shear."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flexray.sampler.problem import CoordinateMap, Space
from flexray.sampler.shear import Shear
from flexray.sampler.weights import compute_ess, thin_points

__all__ = ["Coordinates"]

_FIT_POINTS_PER_DIMENSION = 300


@dataclass(frozen=True)
class Coordinates:
    """A `CoordinateMap` that composes `coordinate_map`, if there is one, with `shear`."""

    coordinate_map: CoordinateMap | None
    shear: Shear

    @classmethod
    def build_identity(cls, dimensions: int) -> Self:
        """Return the coordinates of the unit cube itself, in a space of `dimensions`."""
        return cls(None, Shear.build_identity(dimensions))

    @classmethod
    def fit(cls, points: np.ndarray, log_w: np.ndarray, space: Space, rng: np.random.Generator) -> Self:
        """Return the coordinates of `space`, sheared to straighten a weighted sample.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
        log_w : ndarray, shape (n,)
        space : Space
        rng : Generator
        """
        points, weights = thin_points(points, log_w, _FIT_POINTS_PER_DIMENSION * space.dimensions, rng)
        if space.coordinate_map:
            points = space.coordinate_map.transform(points)
        sample_size = min(compute_ess(log_w), 0.5 / (weights @ weights))
        return cls(space.coordinate_map, Shear.fit(points, weights, space.periodic, sample_size))

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates of `points`. Both have shape (n, dimensions)."""
        return self.shear.transform(self.coordinate_map.transform(points) if self.coordinate_map else points)

    def inverse_transform(self, coordinates: np.ndarray) -> np.ndarray:
        """Invert `transform`. The result lies outside the open cube for `coordinates` that are no point's image."""
        unsheared = self.shear.inverse_transform(coordinates)
        return self.coordinate_map.inverse_transform(unsheared) if self.coordinate_map else unsheared

    def compute_log_jacobian(self, points: np.ndarray) -> np.ndarray:
        """Return ln |det d(coordinates) / d(points)|, of shape (n,), at `points`. A shear preserves volume."""
        return self.coordinate_map.compute_log_jacobian(points) if self.coordinate_map else np.zeros(len(points))
