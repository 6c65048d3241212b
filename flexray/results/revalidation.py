"""Test whether a likelihood reproduces the values that an output directory holds.

A user's code has no digest, so a change in it shows only in its values. The comparison allows for a likelihood that is
a noisy estimate, by measuring the noise with repeated calls.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flexray.sampler.problem import Likelihood

__all__ = ["LikelihoodComparison", "StoredValues"]

# Points are compared until the time limit, and at least MIN_POINT_COUNT however slow the likelihood is.
MIN_POINT_COUNT = 64

_TOP_POINT_COUNT = 8
# Other processors and library builds round differently. The relative tolerance suits single precision.
_ABSOLUTE_TOLERANCE = 1e-3
_RELATIVE_TOLERANCE = 2e-7
_DEPTH_TOLERANCE = 1e-4  # per nat below the maximum, where an error cannot change the posterior
# A stored value is an outlier if it lies _RANGE_FACTOR ranges outside _MAX_REPEAT_COUNT repeated values. Noise with
# exponential tails does that at fewer than one point in a million.
_RANGE_FACTOR = 4.0
_MAX_REPEAT_COUNT = 32
_SIGNIFICANCE = 1e-6
# A failure is a property of the likelihood, and not of the machine, if this many nearest points failed too.
_NEIGHBOR_COUNT = 8
_MAX_FAILED_POINT_COUNT = 256


@dataclass(frozen=True)
class StoredValues:
    """Likelihood values from an earlier start of a run.

    Attributes
    ----------
    points : ndarray, shape (n, dimensions)
        Points of the unit cube.
    log_likelihoods : ndarray, shape (n,)
        NaN where the call raised an exception.
    seeds : ndarray of uint32, shape (n,)
        The seed of each call.
    posterior_start : int
        The points from this index on are draws of the posterior.
    """

    points: np.ndarray
    log_likelihoods: np.ndarray
    seeds: np.ndarray
    posterior_start: int


def _find_failed_region(stored: StoredValues) -> np.ndarray:
    """Return indices of failed points whose neighbors also failed, so that a transient failure is not a change."""
    failed = np.isnan(stored.log_likelihoods)
    indices = []
    for index in np.flatnonzero(failed)[:_MAX_FAILED_POINT_COUNT]:
        distances = np.square(stored.points - stored.points[index]).sum(axis=1)
        nearest = np.argpartition(distances, min(_NEIGHBOR_COUNT, len(distances) - 1))[: _NEIGHBOR_COUNT + 1]
        if len(nearest) > _NEIGHBOR_COUNT and failed[nearest].all():
            indices.append(index)
    return np.array(indices, int)


def _order_points(stored: StoredValues, rng: np.random.Generator) -> np.ndarray:
    """Return indices in the order of comparison.

    The points of highest likelihood come first. Then four groups alternate: the posterior's extremes along each axis,
    which show a new cut; the posterior's draws; all points, which show a new mode; and a region of failed calls.
    """
    valid = np.flatnonzero(~np.isnan(stored.log_likelihoods))
    posterior = valid[valid >= stored.posterior_start]
    groups = [rng.permutation(posterior), rng.permutation(valid), _find_failed_region(stored)]
    if len(posterior):
        points = stored.points[posterior]
        groups.insert(0, posterior[np.append(points.argmin(axis=0), points.argmax(axis=0))])
    ranks = np.concatenate([np.arange(len(group)) for group in groups])
    top = valid[np.argsort(-stored.log_likelihoods[valid])[:_TOP_POINT_COUNT]]
    order = np.concatenate([top, np.concatenate(groups)[np.argsort(ranks, kind="stable")]])
    _, first_occurrences = np.unique(order, return_index=True)
    return order[np.sort(first_occurrences)]


def _classify(values: np.ndarray) -> np.ndarray:
    """Return 0 for a finite value, 1 for zero likelihood and 2 for a failed call."""
    return np.isneginf(values) + 2 * np.isnan(values)


def _is_asymmetric(differences: np.ndarray) -> bool:
    from scipy.stats import wilcoxon

    differences = differences[np.abs(differences) > _ABSOLUTE_TOLERANCE]
    return len(differences) > 0 and wilcoxon(differences, method="asymptotic").pvalue < _SIGNIFICANCE


@dataclass
class LikelihoodComparison:
    """Compares a likelihood with stored values.

    Attributes
    ----------
    likelihood : Likelihood
    stored : StoredValues
    time_limit : float
        Seconds after which no further points are compared.
    call_count : int
        The calls that the comparison has made.
    """

    likelihood: Likelihood
    stored: StoredValues
    time_limit: float = 1.0
    call_count: int = 0
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def find_difference(self) -> str | None:
        """Return a description of how the likelihood differs from the stored values, or None if it does not."""
        order = _order_points(self.stored, self._rng)
        if not len(order):
            return None
        values = np.concatenate(list(self._evaluate_until_time_limit(order)))
        indices = order[: len(values)]
        expected = self.stored.log_likelihoods[indices]
        tolerances = self._compute_tolerances(expected)
        matches = np.isclose(values, expected, rtol=0, atol=tolerances, equal_nan=True)
        if matches.all():
            return None

        repeats = np.array([self._evaluate(indices), self._evaluate(indices)])
        if self._has_other_distribution(expected[_TOP_POINT_COUNT:], repeats[:, _TOP_POINT_COUNT:]):
            mean_change = np.nanmean(np.abs(np.ma.masked_invalid(values - expected)))
            return f"ln L differs by {mean_change:.3g} on average at {len(indices):,} stored points"
        if (_classify(repeats) != _classify(values)).any():
            # Calls fail or give zero at random, so only finite values can be compared.
            matches |= ~(np.isfinite(expected) & np.isfinite(values))
        for position in np.flatnonzero(~matches):
            known_values = [values[position], *repeats[:, position]]
            if self._is_outlier(indices[position], known_values, tolerances[position]):
                return f"ln L at a stored point was {expected[position]:.8g}, and is now {values[position]:.8g}"
        return None

    def _evaluate(self, indices: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
        """Evaluate stored points, by default with new seeds."""
        if seeds is None:
            seeds = self._rng.integers(2**32, size=len(indices), dtype=np.uint32)
        self.call_count += len(indices)
        return self.likelihood(self.stored.points[indices], seeds).log_l

    def _evaluate_until_time_limit(self, order: np.ndarray) -> Iterator[np.ndarray]:
        deadline = time.monotonic() + self.time_limit
        start = 0
        while start < len(order) and (start == 0 or time.monotonic() < deadline):
            indices = order[start : start + max(MIN_POINT_COUNT, start // 4)]
            yield self._evaluate(indices, self.stored.seeds[indices])
            start += len(indices)

    def _compute_tolerances(self, expected: np.ndarray) -> np.ndarray:
        finite = np.isfinite(expected)
        depths = expected.max(initial=-np.inf, where=finite) - np.where(finite, expected, 0)
        tolerances = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.abs(expected) + _DEPTH_TOLERANCE * depths
        return np.where(finite, tolerances, 0)

    @staticmethod
    def _has_other_distribution(expected: np.ndarray, repeats: np.ndarray) -> bool:
        """Test for a shift or a scatter beyond the noise. Without a change, the three values are exchangeable."""
        finite = np.isfinite(expected) & np.isfinite(repeats).all(axis=0)
        change = expected[finite] - repeats[0, finite]
        noise = repeats[1, finite] - repeats[0, finite]
        return _is_asymmetric(change) or _is_asymmetric(np.abs(change) - np.abs(noise))

    def _is_outlier(self, index: int, known_values: list[float], tolerance: float) -> bool:
        """Repeat one call until the range of its values explains the stored value."""
        expected = self.stored.log_likelihoods[index]
        values = np.array(known_values)
        while len(values) <= _MAX_REPEAT_COUNT:
            same_class = values[_classify(values) == _classify(expected)]
            if len(same_class) and not np.isfinite(expected):
                return False
            if len(same_class):
                margin = _RANGE_FACTOR * np.ptp(same_class) + tolerance
                if same_class.min() - margin <= expected <= same_class.max() + margin:
                    return False
            values = np.append(values, self._evaluate(np.array([index])))
        return True
