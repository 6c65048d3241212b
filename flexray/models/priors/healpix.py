"""The prior transform of a HEALPix sky map."""

from typing import Any

import numpy as np
from bilby.gw.prior import HealPixMapPriorDist
from scipy.special import ndtr

from flexray.models.priors.bisection import invert_cdf

__all__ = ["SkyMapTransform"]

# A normal distribution has less than 1e-23 of its mass beyond this many standard deviations.
_TAIL_SIGMAS = 10
_LOG_SQRT_TWO_PI = 0.5 * np.log(2 * np.pi)


class SkyMapTransform:
    """The `JointTransform` of a HEALPix map in right ascension, declination and optionally distance.

    Declination selects a ring of pixels, and right ascension a pixel of that ring. Each pixel is represented by the
    cell of equal area, in right ascension and the sine of declination, that surrounds its center. Within a pixel,
    the density of the distance r is proportional to r^2 N(r; mean, sigma).

    Parameters
    ----------
    distribution : HealPixMapPriorDist
        A map in ring order. Angles are in radians, and distances in the map's unit.
    """

    def __init__(self, distribution: HealPixMapPriorDist) -> None:
        rings = np.arange(1, 4 * distribution.nside)
        self._ring_starts, self._ring_sizes, _, _, is_shifted = distribution.hp.ringinfo(distribution.nside, rings)
        # In pixel widths, the right ascension at which the first cell of each ring begins.
        self._ring_offsets = np.where(is_shifted, 0.0, -0.5)
        self._probabilities = np.array(distribution.prob, float)
        self._distance_parameters = None
        if distribution.distance:
            means = np.asarray(distribution.distmu, float)
            sigmas = np.asarray(distribution.distsigma, float)
            is_valid = np.isfinite(means + sigmas) & (sigmas > 0) & (means > -_TAIL_SIGMAS / 2 * sigmas)
            self._probabilities[~is_valid] = 0
            self._distance_parameters = np.where(is_valid, [means, sigmas], 1.0)
        self._probabilities /= self._probabilities.sum()
        self._cumulative = np.concatenate([[0.0], np.cumsum(self._probabilities)])
        self._ring_edges = np.append(self._ring_starts, len(self._probabilities))

    def _integrate_distance(self, pixels: np.ndarray, distances: Any) -> np.ndarray:
        """Return the integral of r^2 N(r; mean, sigma) from 0 to `distances`."""
        assert self._distance_parameters is not None
        means, sigmas = self._distance_parameters[:, pixels]

        def integrate_tail(limit: Any) -> np.ndarray:
            scores = (limit - means) / sigmas
            density = np.exp(-0.5 * scores**2 - _LOG_SQRT_TWO_PI)
            return (means**2 + sigmas**2) * ndtr(-scores) + sigmas * (means + limit) * density

        return integrate_tail(0.0) - integrate_tail(distances)

    def _get_distance_support(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the largest distance of each pixel, and the integral up to it."""
        assert self._distance_parameters is not None
        means, sigmas = self._distance_parameters[:, pixels]
        limits = np.maximum(means, 0) + _TAIL_SIGMAS * sigmas
        return limits, self._integrate_distance(pixels, limits)

    def _get_ring_range(self, rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cumulative probability before each ring, and the probability within it."""
        ring_cdf = self._cumulative[self._ring_edges[rings]]
        return ring_cdf, self._cumulative[self._ring_edges[rings + 1]] - ring_cdf

    def _find_pixels(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the rings and pixels of `values`, and the fractional position within each."""
        pixel_count = len(self._probabilities)
        # The area north of each point, in pixels.
        cap_areas = (1 - np.sin(values[:, 1])) / 2 * pixel_count
        rings = np.searchsorted(self._ring_starts, cap_areas, side="right") - 1
        ring_sizes = self._ring_sizes[rings]
        columns, pixel_fractions = np.divmod(values[:, 0] / (2 * np.pi) * ring_sizes - self._ring_offsets[rings], 1)
        pixels = self._ring_starts[rings] + columns.astype(int) % ring_sizes
        ring_fractions = (cap_areas - self._ring_starts[rings]) / ring_sizes
        return rings, pixels, ring_fractions, pixel_fractions

    def to_physical(self, points: np.ndarray) -> np.ndarray:
        """Map unit-cube `points` of shape (n, d) to physical values of the same shape."""
        points = points.clip(0, 1 - 1e-12)

        # The second coordinate selects a ring, and the declination within it.
        targets = points[:, 1] * self._cumulative[-1]
        rings = np.searchsorted(self._cumulative[self._ring_edges], targets, side="right") - 1
        ring_cdf, ring_mass = self._get_ring_range(rings)
        cap_areas = self._ring_starts[rings] + self._ring_sizes[rings] * (targets - ring_cdf) / ring_mass
        dec = np.arcsin(1 - 2 * cap_areas / len(self._probabilities))

        # The first coordinate selects a pixel of that ring, and the right ascension within it.
        targets = np.minimum(ring_cdf + points[:, 0] * ring_mass, np.nextafter(ring_cdf + ring_mass, 0))
        pixels = np.searchsorted(self._cumulative, targets, side="right") - 1
        fractions = (targets - self._cumulative[pixels]) / (self._cumulative[pixels + 1] - self._cumulative[pixels])
        ring_positions = pixels - self._ring_starts[rings] + self._ring_offsets[rings] + fractions
        ra = 2 * np.pi * (ring_positions / self._ring_sizes[rings] % 1)
        if self._distance_parameters is None:
            return np.column_stack([ra, dec])
        limits, norms = self._get_distance_support(pixels)
        distances = invert_cdf(
            lambda values: self._integrate_distance(pixels, values) / norms,
            points[:, 2],
            low=np.zeros_like(limits),
            high=limits,
        )
        return np.column_stack([ra, dec, distances])

    def to_unit_cube(self, values: np.ndarray) -> np.ndarray:
        """Map physical `values` of shape (n, d) to unit-cube points of the same shape."""
        rings, pixels, ring_fractions, pixel_fractions = self._find_pixels(values)
        ring_cdf, ring_mass = self._get_ring_range(rings)
        along_ring = self._cumulative[pixels] - ring_cdf + pixel_fractions * self._probabilities[pixels]
        columns = [along_ring / np.where(ring_mass > 0, ring_mass, 1), ring_cdf + ring_fractions * ring_mass]
        if self._distance_parameters is not None:
            _, norms = self._get_distance_support(pixels)
            columns.append(self._integrate_distance(pixels, values[:, 2]) / norms)
        return np.column_stack(columns).clip(0, 1)

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density, of shape (n,), at physical `values` of shape (n, d)."""
        _, pixels, _, _ = self._find_pixels(values)
        density = self._probabilities[pixels] * len(self._probabilities) / (4 * np.pi) * np.cos(values[:, 1])
        if self._distance_parameters is not None:
            means, sigmas = self._distance_parameters[:, pixels]
            normal = np.exp(-0.5 * ((values[:, 2] - means) / sigmas) ** 2 - _LOG_SQRT_TWO_PI) / sigmas
            _, norms = self._get_distance_support(pixels)
            density *= values[:, 2] ** 2 * normal / norms
        return np.log(density)
