"""Post-Newtonian phase coefficients, as coordinates for the masses and aligned spins of a binary.

The likelihood is nearly Gaussian in them, where in the prior's unit cube it is a thin curved ridge with kinks. With
x = pi G M f / c^3 for the chirp mass M at 60 Hz, the mass ratio q, eta = q / (1 + q)^2 and delta = (1 - q) / (1 + q):

    0PN     (3 / 128) x^(-5/3)
    1PN     (3 / 128) x^(-1) eta^(-2/5) (3715 / 756 + 55 eta / 9)
    1.5PN   (3 / 128) x^(-2/3) eta^(-3/5) (-16 pi + (113 / 3) (chi_s + delta chi_a) - (76 / 3) eta chi_s)
    spin    (chi_1 - q chi_2) / (1 + q)

where chi_s and chi_a are half the sum and half the difference of the spins.

A tilted spin of magnitude a contributes its aligned component a cos(tilt), and has the further coordinate
sqrt(a sin(tilt)). Without the root, a prior that is uniform in a would have too singular a density at zero spin.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from flexray.models.interpolation import Array, LinearInterpolant, get_namespace

__all__ = ["PhaseCoordinates", "get_table_nodes"]

_SOLAR_MASS_SECONDS = 4.925490947641267e-6
_REFERENCE_FREQUENCY = 60.0  # Hz
_LOG_X_PER_SOLAR_MASS = math.log(math.pi * _REFERENCE_FREQUENCY * _SOLAR_MASS_SECONDS)
_CELL_COUNT = 1024
_MAX_LOG_MASS_RATIO = 12.0
_TINY = 1e-100  # keeps the Jacobian finite on the faces of the cube
# The 1PN term is stationary at equal masses, where the prior would have a singular density. This slope in ln q removes
# that, and changes the phase by too little to matter, since the other terms absorb most of it.
_EQUAL_MASS_SLOPE = 0.4


@cache
def get_table_nodes() -> np.ndarray:
    """Return the positions on an axis of the cube at which priors are tabulated. They are dense in the tails."""
    return np.sin(np.linspace(0, np.pi / 2, _CELL_COUNT + 1)) ** 2


@cache
def _tabulate_first_order_term() -> tuple[LinearInterpolant, LinearInterpolant]:
    """Return a monotonic version of the 1PN term's dependence on ln q, and its inverse."""
    log_mass_ratios = np.sinh(np.linspace(-1, 1, 4 * _CELL_COUNT + 1) * np.arcsinh(_MAX_LOG_MASS_RATIO))
    eta = 0.25 / np.cosh(log_mass_ratios / 2) ** 2
    term = eta**-0.4 * (3715 / 756 + 55 / 9 * eta)
    values = np.sign(log_mass_ratios) * (term - term.min()) + _EQUAL_MASS_SLOPE * log_mass_ratios
    interpolant = LinearInterpolant(log_mass_ratios, values)
    return interpolant, interpolant.invert()


class _MassTerms(NamedTuple):
    """What the masses determine. The 1.5PN coordinate is `offset` + `spin_1_factor` chi_1 + `spin_2_factor` chi_2."""

    mass_ratio: Array
    offset: Array
    spin_1_factor: Array
    spin_2_factor: Array


def _compute_mass_terms(log_x: Array, log_mass_ratio: Array) -> _MassTerms:
    xp = get_namespace(log_x)
    mass_ratio = xp.exp(log_mass_ratio)
    eta = mass_ratio / (1 + mass_ratio) ** 2
    scale = 3 / 128 * xp.exp(-2 / 3 * log_x - 0.6 * xp.log(eta))
    return _MassTerms(
        mass_ratio=mass_ratio,
        offset=-16 * np.pi * scale,
        spin_1_factor=scale * (113 / (1 + mass_ratio) - 38 * eta) / 3,
        spin_2_factor=scale * (113 * mass_ratio / (1 + mass_ratio) - 38 * eta) / 3,
    )


def _compute_log_chirp_factor(log_mass_ratio: Array) -> Array:
    """Return ln(chirp mass / mass_1)."""
    xp = get_namespace(log_mass_ratio)
    return 0.6 * log_mass_ratio - 0.2 * xp.log1p(xp.exp(log_mass_ratio))


@dataclass(frozen=True)
class PhaseCoordinates:
    """A `CoordinateMap` that replaces axes of the cube by the 0PN, 1PN, 1.5PN and spin coordinates.

    It interpolates the priors linearly. That defines the map, so its inverse and its Jacobian are exact.

    Attributes
    ----------
    axes : ndarray of int, shape (4,) or (6,)
        The axes of two mass parameters, and then of `chi_1` and `chi_2`, or of `a_1`, `a_2` and both tilts.
    tables : ndarray, shape (axes, nodes)
        The logarithms of the mass parameters, the spins, and the tilts' cosines, at `get_table_nodes`. Each row is
        strictly monotonic.
    has_component_masses : bool
        Whether the mass parameters are `mass_1` and `mass_2`, or else `chirp_mass` and `mass_ratio`.
    """

    axes: np.ndarray
    tables: np.ndarray
    has_component_masses: bool

    @cached_property
    def _interpolants(self) -> dict[int, LinearInterpolant]:
        """Each axis's row of `tables`, as a function of that axis."""
        rows = zip(self.axes.tolist(), self.tables, strict=True)
        return {axis: LinearInterpolant(get_table_nodes(), table) for axis, table in rows}

    @cached_property
    def _inverse_interpolants(self) -> dict[int, LinearInterpolant]:
        return {axis: interpolant.invert() for axis, interpolant in self._interpolants.items()}

    def _to_physical(self, points: Array) -> tuple[Array, ...]:
        """Return ln x, ln q, chi_1 and chi_2, and then the tilted spins' magnitudes and in-plane coordinates."""
        xp = get_namespace(points)
        log_mass, log_mass_ratio, *spin_values = (
            interpolant(points[:, axis]) for axis, interpolant in self._interpolants.items()
        )
        if len(spin_values) > 2:
            magnitudes = xp.stack(spin_values[:2])
            cosines = xp.stack(spin_values[2:])
            in_plane_roots = xp.sqrt(magnitudes * xp.sqrt((1 - cosines**2).clip(min=0)))
            spin_values = [*(magnitudes * cosines), *magnitudes, *in_plane_roots]
        if self.has_component_masses:
            log_mass_ratio = log_mass_ratio - log_mass
            log_mass = log_mass + _compute_log_chirp_factor(log_mass_ratio)
        return log_mass + _LOG_X_PER_SOLAR_MASS, log_mass_ratio, *spin_values

    def transform(self, points: Array) -> Array:
        """Return the coordinates of `points`, which may be a tensor. Both have shape (n, dimensions)."""
        xp = get_namespace(points)
        log_x, log_mass_ratio, chi_1, chi_2, *tilted_values = self._to_physical(points)
        first_order_term, _ = _tabulate_first_order_term()
        terms = _compute_mass_terms(log_x, log_mass_ratio)
        columns = [
            3 / 128 * xp.exp(-5 / 3 * log_x),
            3 / 128 * xp.exp(-log_x) * first_order_term(log_mass_ratio),
            terms.offset + terms.spin_1_factor * chi_1 + terms.spin_2_factor * chi_2,
            (chi_1 - terms.mass_ratio * chi_2) / (1 + terms.mass_ratio),
            *tilted_values[2:],
        ]
        coordinates = xp.asarray(points, copy=True)
        for axis, column in zip(self._interpolants, columns, strict=True):
            coordinates[:, axis] = column
        return coordinates

    def inverse_transform(self, coordinates: np.ndarray) -> np.ndarray:
        """Invert `transform`. Where `coordinates` are no point's image, the result lies on a face of the cube."""
        leading, first_order, spin_orbit, spin_difference = coordinates[:, self.axes[:4]].T
        log_x = -0.6 * np.log(128 / 3 * np.maximum(leading, 1e-30))
        _, inverse_first_order_term = _tabulate_first_order_term()
        log_mass_ratio = inverse_first_order_term(128 / 3 * np.exp(log_x) * first_order)
        terms = _compute_mass_terms(log_x, log_mass_ratio)
        difference = spin_difference * (1 + terms.mass_ratio)
        chi_2 = spin_orbit - terms.offset - terms.spin_1_factor * difference
        chi_2 /= terms.spin_1_factor * terms.mass_ratio + terms.spin_2_factor
        log_masses = [log_x - _LOG_X_PER_SOLAR_MASS, log_mass_ratio]
        if self.has_component_masses:
            log_mass_1 = log_masses[0] - _compute_log_chirp_factor(log_mass_ratio)
            log_masses = [log_mass_1, log_mass_1 + log_mass_ratio]
        spins = np.array([difference + terms.mass_ratio * chi_2, chi_2])
        if len(self.axes) > 4:
            in_plane_roots = coordinates[:, self.axes[4:]].T
            magnitudes = np.where(in_plane_roots > 0, np.sqrt(spins**2 + np.square(in_plane_roots**2)), np.inf)
            spins = np.vstack([magnitudes, spins / magnitudes])
        points = coordinates.copy()
        for (axis, interpolant), column in zip(self._inverse_interpolants.items(), [*log_masses, *spins], strict=True):
            points[:, axis] = interpolant(column)
        return points

    def compute_log_jacobian(self, points: np.ndarray) -> np.ndarray:
        """Return ln |det d(coordinates) / d(points)|, of shape (n,), at `points`. The matrix is block triangular."""
        log_x, log_mass_ratio, _, _, *tilted_values = self._to_physical(points)
        terms = _compute_mass_terms(log_x, log_mass_ratio)
        first_order_term, _ = _tabulate_first_order_term()
        determinant = 5 / 3 * (3 / 128) ** 2 * first_order_term.get_slopes(log_mass_ratio)
        determinant *= (terms.spin_1_factor * terms.mass_ratio + terms.spin_2_factor) / (1 + terms.mass_ratio)
        for axis, interpolant in self._interpolants.items():
            determinant *= interpolant.get_slopes(points[:, axis])
        for magnitude, in_plane_root in zip(tilted_values[:2], tilted_values[2:], strict=True):
            determinant *= magnitude**2 / (2 * in_plane_root**2 * in_plane_root + _TINY) + _TINY
        return np.log(np.abs(determinant)) - 8 / 3 * log_x
