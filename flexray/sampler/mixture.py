"""A mixture of Gaussian components and the uniform prior, on a unit cube that may have periodic axes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flexray.compilation import vectorized
from flexray.sampler.coordinates import Coordinates

__all__ = ["Mixture", "compute_component_moments"]

_BLOCK_SIZE = 64  # points that the compiled loops keep in cache
_MAX_TABLE_SIZE = 2**17  # pairs of a component and a point that are held at once
_MAX_TERM_DEPTH = 50.0  # nats; keeps the terms of a sum above the subnormal numbers, which are slow


@vectorized
def _compute_log_densities(
    points: np.ndarray, means: np.ndarray, whitening: np.ndarray, log_peaks: np.ndarray, periodic: np.ndarray
) -> np.ndarray:
    """Return each component's log density at each point's nearest periodic image. `whitening` is lower triangular."""
    count, dimensions = points.shape
    table = np.empty((len(means), count))
    block = np.zeros((dimensions, _BLOCK_SIZE))
    # Four terms are added in each pass over a row, which is otherwise limited by its stores. Zeros pad the last pass.
    offsets = np.zeros((dimensions + 3, _BLOCK_SIZE))
    factors = np.zeros(dimensions + 3)
    row = np.zeros(_BLOCK_SIZE)
    total = np.empty(_BLOCK_SIZE)
    for first in range(0, count, _BLOCK_SIZE):
        size = min(_BLOCK_SIZE, count - first)
        for index in range(size):
            for axis in range(dimensions):
                block[axis, index] = points[first + index, axis]
        for component in range(len(means)):
            for index in range(_BLOCK_SIZE):
                total[index] = log_peaks[component]
            for axis in range(dimensions):
                mean = means[component, axis]
                period = 1.0 * periodic[axis]
                for index in range(_BLOCK_SIZE):
                    offset = block[axis, index] - mean
                    offsets[axis, index] = offset - period * np.floor(offset + 0.5)
                for other in range(axis + 4):
                    factors[other] = whitening[component, axis, other] if other <= axis else 0.0
                for other in range(0, axis + 1, 4):
                    factor_0, factor_1, factor_2, factor_3 = factors[other : other + 4]
                    retained = 1.0 * (other > 0)
                    final = 0.5 * (other + 4 > axis)
                    for index in range(_BLOCK_SIZE):
                        value = retained * row[index] + factor_0 * offsets[other, index]
                        value += factor_1 * offsets[other + 1, index] + factor_2 * offsets[other + 2, index]
                        value += factor_3 * offsets[other + 3, index]
                        row[index] = value
                        total[index] -= final * value * value
            for index in range(size):
                table[component, first + index] = total[index]
    return table


@vectorized
def _subtract_maxima(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `table` less the maximum of each column, in single precision, and those maxima."""
    row_count, column_count = table.shape
    maxima = table[0].copy()
    for row in range(1, row_count):
        for column in range(column_count):
            maxima[column] = table[row, column] if table[row, column] > maxima[column] else maxima[column]
    differences = np.empty(table.shape, np.float32)
    for row in range(row_count):
        for column in range(column_count):
            difference = table[row, column] - maxima[column]
            differences[row, column] = difference if difference > -_MAX_TERM_DEPTH else -_MAX_TERM_DEPTH
    return differences, maxima


def _sum_components(table: np.ndarray) -> np.ndarray:
    """Return the logsumexp of each column of `table`. On Rome, numpy vectorizes exp only in single precision."""
    differences, maxima = _subtract_maxima(table)
    return np.log(np.exp(differences, out=differences).sum(axis=0), dtype=np.float64) + maxima


@vectorized
def compute_component_moments(
    points: np.ndarray, weights: np.ndarray, centers: np.ndarray, periodic: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the weighted moments of one set of points about each of several centers.

    Parameters
    ----------
    points : ndarray, shape (n, dimensions)
    weights : ndarray, shape (components, n)
        Each row sums to one.
    centers : ndarray, shape (components, dimensions)
    periodic : ndarray of bool, shape (dimensions,)

    Returns
    -------
    shifts : ndarray, shape (components, dimensions)
        The mean offsets from the centers.
    covariances : ndarray, shape (components, dimensions, dimensions)
    """
    component_count, dimensions = centers.shape
    shifts = np.zeros((component_count, dimensions))
    covariances = np.zeros((component_count, dimensions, dimensions))
    offset = np.empty(dimensions)
    for component in range(component_count):
        for index in range(len(points)):
            weight = weights[component, index]
            if weight < 1e-9:
                continue
            for axis in range(dimensions):
                difference = points[index, axis] - centers[component, axis]
                offset[axis] = difference - periodic[axis] * np.floor(difference + 0.5)
            for axis in range(dimensions):
                weighted_offset = weight * offset[axis]
                shifts[component, axis] += weighted_offset
                for other in range(dimensions):
                    covariances[component, axis, other] += weighted_offset * offset[other]
        for axis in range(dimensions):
            for other in range(dimensions):
                covariances[component, axis, other] -= shifts[component, axis] * shifts[component, other]
    return shifts, covariances


@dataclass(frozen=True)
class Mixture:
    """A density on the unit cube.

    On a periodic axis, a component is truncated at half a period from its mean. The mass beyond that, like the mass
    outside the cube, is not renormalized: `draw` flags the draws that fall there.

    Attributes
    ----------
    component_weights : ndarray, shape (components,)
        The weight that they omit is the uniform prior's.
    means : ndarray, shape (components, dimensions)
    factors : ndarray, shape (components, dimensions, dimensions)
        The lower Cholesky factors of the covariances.
    periodic : ndarray of bool, shape (dimensions,)
    coordinates : Coordinates
        Those in which the components are Gaussian.
    """

    component_weights: np.ndarray
    means: np.ndarray
    factors: np.ndarray
    periodic: np.ndarray
    coordinates: Coordinates

    @classmethod
    def from_covariances(
        cls,
        component_weights: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        periodic: np.ndarray,
        coordinates: Coordinates,
    ) -> Self:
        """Build a mixture from `covariances`, which may be singular. The other parameters are the attributes."""
        identity = np.eye(len(periodic))
        factors = np.linalg.cholesky(covariances * (1 + 1e-9 * identity) + 1e-22 * identity)
        return cls(component_weights, np.where(periodic, means % 1, means), factors, periodic, coordinates)

    @classmethod
    def build_prior(cls, periodic: np.ndarray) -> Self:
        """Return the uniform density on a cube with the `periodic` axes."""
        dimensions = len(periodic)
        no_factors = np.empty((0, dimensions, dimensions))
        return cls(np.empty(0), np.empty((0, dimensions)), no_factors, periodic, Coordinates.build_identity(dimensions))

    @classmethod
    def blend(cls, *parts: tuple[float, Self]) -> Self:
        """Combine `parts`, which are (weight, mixture) pairs in the same coordinates. The prior takes the rest."""
        parts = tuple(part for part in parts if part[0] > 0)
        return cls(
            np.concatenate([weight * part.component_weights for weight, part in parts]),
            np.concatenate([part.means for _, part in parts]),
            np.concatenate([part.factors for _, part in parts]),
            parts[0][1].periodic,
            parts[0][1].coordinates,
        )

    def widen(self, factor: float) -> Self:
        """Return a copy whose components are wider by `factor`."""
        return replace(self, factors=factor * self.factors)

    @property
    def prior_weight(self) -> float:
        """The weight of the uniform density."""
        weight = 1 - float(self.component_weights.sum())
        return weight if weight > 1e-9 else 0.0  # less is a rounding error

    @property
    def covariances(self) -> np.ndarray:
        """The components' covariances, of shape (components, dimensions, dimensions)."""
        return self.factors @ self.factors.swapaxes(1, 2)

    @cached_property
    def whitening(self) -> np.ndarray:
        """The inverses of `factors`."""
        return np.linalg.inv(self.factors)

    @cached_property
    def log_peaks(self) -> np.ndarray:
        """The log of each component's weighted density at its mean."""
        log_volumes = np.log(np.sqrt(2 * np.pi) * self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.log(self.component_weights) - log_volumes

    @property
    def max_component_log_density(self) -> float:
        """The log of the highest weighted density that any component reaches."""
        return float(self.log_peaks.max())

    def compute_component_log_densities(self, transformed: np.ndarray) -> np.ndarray:
        """Return the weighted log densities, of shape (components, n), at points that are already `transformed`."""
        points = np.array(transformed, order="C")
        return _compute_log_densities(points, self.means.copy(), self.whitening, self.log_peaks, self.periodic.copy())

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density, of shape (n,), at `points` of the unit cube."""
        if len(self.component_weights) == 0:
            return np.zeros(len(points))
        block_count = 1 + len(points) * len(self.component_weights) // _MAX_TABLE_SIZE
        blocks = np.array_split(self.coordinates.transform(points), block_count)
        log_q = np.concatenate([_sum_components(self.compute_component_log_densities(block)) for block in blocks])
        log_q += self.coordinates.compute_log_jacobian(points)
        return np.logaddexp(log_q, np.log(self.prior_weight)) if self.prior_weight else log_q

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` points in random order, and a mask of those within half a period of their component."""
        weights = np.append(self.component_weights, self.prior_weight)
        *counts, prior_count = rng.multinomial(count, weights / weights.sum())
        dimensions = len(self.periodic)
        steps = [
            rng.standard_normal((size, dimensions)) @ factor.T
            for size, factor in zip(counts, self.factors, strict=True)
        ]
        offsets = np.concatenate([np.empty((0, dimensions)), *steps])
        points = self.coordinates.inverse_transform(offsets + np.repeat(self.means, counts, axis=0))
        points[:, self.periodic] %= 1
        points = np.concatenate([points, rng.random((prior_count, dimensions))])
        is_valid = np.append((np.abs(offsets[:, self.periodic]) <= 0.5).all(axis=1), np.ones(prior_count, bool))
        order = rng.permutation(count)
        return points[order], is_valid[order]
