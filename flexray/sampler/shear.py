"""A volume-preserving coordinate transformation that makes thin curved ridges straight.

A polynomial in the earlier axes is subtracted from each axis in turn. The posterior is then nearly Gaussian, so that
mixtures and networks can extrapolate a ridge beyond its last sampled point.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Self

import numpy as np

from flexray.compilation import compiled

__all__ = ["Shear"]

_MAX_DEGREE = 4
_MAX_MONOMIAL_COUNT = 300
# An axis is sheared only if that leaves at most this fraction of its variance. Mixture components follow milder curves
# unaided, and polynomials diverge beyond the data.
_MAX_RESIDUAL_FRACTION = 0.6
_MIN_CHI_SQUARED_GAIN = 14.0  # for a term to be selected


@compiled
def _apply_terms(
    points: np.ndarray,
    targets: np.ndarray,
    factors: np.ndarray,
    coefficients: np.ndarray,
    frame: np.ndarray,
    is_inverse: bool,
) -> np.ndarray:
    count, dimensions = points.shape
    shifted = points.copy()
    scaled = np.ones(dimensions + 1)
    for index in range(count):
        for axis in range(dimensions):
            scaled[axis] = (points[index, axis] - frame[0, axis]) / frame[1, axis]
        for term in range(len(targets)):
            value = coefficients[term]
            target = targets[term]
            for position in range(_MAX_DEGREE):
                value *= scaled[factors[term, position]]
            shifted[index, target] += (value if is_inverse else -value) * frame[1, target]
            if is_inverse:
                scaled[target] += value
    return shifted


@compiled
def _select_terms(
    gram: np.ndarray, target: int, is_usable: np.ndarray, linear_count: int, sample_size: float
) -> tuple[float, np.ndarray]:
    """Regress the monomial `target` on the others by forward selection, after the first `linear_count`.

    Return the fraction of the linear fit's residual variance that remains, and the indices of the selected monomials.
    """
    count = len(gram)
    variances = np.diag(gram).copy()  # of each monomial, given those selected
    covariances = gram[target].copy()  # with the target, given those selected
    cholesky_rows = np.zeros((count, count))
    is_selected = np.zeros(count, np.bool_)
    linear_variance = 0.0
    for step in range(count):
        if step < linear_count:
            term = step
        else:
            linear_variance = linear_variance or variances[target]
            gains = np.where(is_usable & (variances > 1e-10 * np.diag(gram)), covariances**2 / variances, 0.0)
            term = int(np.argmax(gains))
            degrees_of_freedom = sample_size - 3 * is_selected.sum()
            if degrees_of_freedom <= 0:
                break
            if gains[term] * degrees_of_freedom <= _MIN_CHI_SQUARED_GAIN * (variances[target] - gains[term]):
                break
        if not is_usable[term] or variances[term] < 1e-12:
            continue
        row = gram[term].copy()
        for earlier in range(step):
            row -= cholesky_rows[earlier, term] * cholesky_rows[earlier]
        cholesky_rows[step] = row / np.sqrt(variances[term])
        variances -= cholesky_rows[step] ** 2
        covariances -= cholesky_rows[step, target] * cholesky_rows[step]
        is_selected[term] = True
    residual_fraction = variances[target] / linear_variance if is_selected[linear_count:].any() else 1.0
    return residual_fraction, np.flatnonzero(is_selected)


@dataclass(frozen=True)
class Shear:
    """Term i subtracts `coefficients[i]` times the product of the axes `factors[i]` from the axis `targets[i]`.

    Attributes
    ----------
    targets : ndarray of int, shape (terms,)
    factors : ndarray of int, shape (terms, 4)
        The index `dimensions` stands for a factor of one.
    coefficients : ndarray, shape (terms,)
    frame : ndarray, shape (2, dimensions)
        The mean and the scale by which each axis is standardized first.
    """

    targets: np.ndarray
    factors: np.ndarray
    coefficients: np.ndarray
    frame: np.ndarray

    @classmethod
    def build_identity(cls, dimensions: int) -> Self:
        """Return the shear with no terms, in a space of `dimensions`."""
        return cls(np.empty(0, int), np.empty((0, _MAX_DEGREE), int), np.empty(0), np.ones((2, dimensions)))

    @classmethod
    def fit(cls, points: np.ndarray, weights: np.ndarray, periodic: np.ndarray, sample_size: float) -> Self:
        """Fit the polynomials greedily. The axis that the others predict best is sheared last.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
        weights : ndarray, shape (n,)
            They sum to one.
        periodic : ndarray of bool, shape (dimensions,)
            These axes take no part.
        sample_size : float
            The effective number of independent points.
        """
        dimensions = len(periodic)
        axes = np.flatnonzero(~periodic).tolist()
        degree = max(n for n in range(_MAX_DEGREE + 1) if comb(len(axes) + n, n) <= _MAX_MONOMIAL_COUNT)
        if len(axes) < 2 or degree < 2:
            return cls.build_identity(dimensions)
        mean = weights @ points
        frame = np.array([mean, np.sqrt(weights @ (points - mean) ** 2) + 1e-15])
        scaled = np.vstack([((points - mean) / frame[1]).T, np.ones(len(points))])
        monomials = np.array(
            [
                factors + (dimensions,) * (_MAX_DEGREE - order)
                for order in range(degree + 1)
                for factors in combinations_with_replacement(axes, order)
            ]
        )
        design = scaled[monomials].prod(axis=1) * np.sqrt(weights)
        gram = design @ design.T
        linear_count = 1 + len(axes)
        columns = {axis: 1 + position for position, axis in enumerate(axes)}

        terms: list[tuple[np.ndarray, ...]] = []
        while len(axes) > 1:
            is_usable = np.isin(monomials, [*axes, dimensions]).all(axis=1)
            fits = {
                axis: _select_terms(
                    gram, columns[axis], is_usable & (monomials != axis).all(axis=1), linear_count, sample_size
                )
                for axis in axes
            }
            axis = min(axes, key=lambda axis: fits[axis][0])
            residual_fraction, selected = fits[axis]
            if residual_fraction > _MAX_RESIDUAL_FRACTION:
                break
            coefficients = np.linalg.solve(gram[np.ix_(selected, selected)], gram[selected, columns[axis]])
            is_curved = selected >= linear_count  # covariances and whitening account for the linear part
            terms.insert(0, (np.full(is_curved.sum(), axis), monomials[selected[is_curved]], coefficients[is_curved]))
            axes.remove(axis)
        if not terms:
            return cls.build_identity(dimensions)
        targets, factors, coefficients = map(np.concatenate, zip(*terms, strict=True))
        return cls(targets, factors, coefficients, frame)

    def _apply(self, points: np.ndarray, is_inverse: bool) -> np.ndarray:
        if len(self.targets) == 0:
            return points
        # Copies have one layout and are writable, so numba compiles one signature.
        arrays = points, self.targets, self.factors, self.coefficients, self.frame
        points, targets, factors, coefficients, frame = (np.array(array, order="C") for array in arrays)
        return _apply_terms(points, targets, factors, coefficients, frame, is_inverse)

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Return the sheared `points`, of shape (n, dimensions)."""
        return self._apply(points, is_inverse=False)

    def inverse_transform(self, points: np.ndarray) -> np.ndarray:
        """Return the unsheared `points`, of shape (n, dimensions)."""
        return self._apply(points, is_inverse=True)
