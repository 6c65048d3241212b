"""Convert between bilby's extrinsic parameters and the coordinates of the compiled integral."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from bilby.core.prior import Constraint, JointPrior, Prior, PriorDict

from flexray.ground.errors import NotSeparableError
from flexray.ground.likelihood.extrinsic import prior_table
from flexray.ground.likelihood.extrinsic.integral import SAMPLE_SIZE
from flexray.ground.waveforms.basis import Basis, WaveformBasis
from flexray.models.priors.transform import Parameters

__all__ = ["ExtrinsicPriors"]

type _Transform = Callable[[np.ndarray], np.ndarray]

_DOMINANT_MODE = WaveformBasis(phase_sign=1)
_TAIL_PROBABILITY = 1e-12  # dropped from each side of a prior with long tails
_MIN_DISTANCE_QUANTILE = 1e-15  # replaces a minimum distance of zero, which has no logarithm
_DOMAIN_TOLERANCE = 1e-9
_RA_WIDTH_TOLERANCE = 1e-6  # radians


def _identity(values: np.ndarray) -> np.ndarray:
    return values


def _compute_face_on_weight(cos_inclination: np.ndarray) -> np.ndarray:
    """Return a value proportional to |h+|^2 + |h×|^2 of the dominant mode."""
    return 1 + 6 * cos_inclination**2 + cos_inclination**4


def _get_limits(prior: Prior) -> np.ndarray:
    """Return the prior's limits, or its extreme quantiles if those span at most half of its range."""
    if prior.is_fixed:
        return np.full(2, float(prior.peak))
    quantiles = np.array([prior.rescale(_TAIL_PROBABILITY), prior.rescale(1 - _TAIL_PROBABILITY)], float)
    limits = np.array([prior.minimum, prior.maximum], float)
    return limits if np.ptp(limits) < 2 * np.ptp(quantiles) else quantiles


@dataclass(frozen=True)
class _Coordinate:
    """The parameter `name`, its valid `domain`, and the transforms to and from its coordinate in the prior table."""

    name: str
    to_coordinate: _Transform = _identity
    to_parameter: _Transform = _identity
    domain: tuple[float, float] = (-np.inf, np.inf)

    def build_row(self, prior: Prior, compute_weight: _Transform = np.ones_like) -> np.ndarray:
        """Return the table row of `prior` multiplied by `compute_weight` of the coordinate."""
        limits = _get_limits(prior)
        if limits[0] < self.domain[0] - _DOMAIN_TOLERANCE or limits[1] > self.domain[1] + _DOMAIN_TOLERANCE:
            raise NotSeparableError(
                f"the prior on {self.name}, {limits[0]:g} to {limits[1]:g}, exceeds that parameter's domain, "
                f"{self.domain[0]:g} to {self.domain[1]:g}"
            )
        if self.to_coordinate is np.log and limits[0] == 0:
            limits[0] = prior.rescale(_MIN_DISTANCE_QUANTILE)
        minimum, maximum = np.sort(self.to_coordinate(limits))
        if minimum == maximum:
            return prior_table.build_fixed_row(minimum)

        def compute_masses(edges: np.ndarray) -> np.ndarray:
            # Midpoints are taken in the original parameter, because the coordinate's density can be singular.
            values = self.to_parameter(edges)
            masses = prior.prob((values[1:] + values[:-1]) / 2) * np.abs(np.diff(values))
            return masses * compute_weight((edges[1:] + edges[:-1]) / 2)

        return prior_table.build_row(minimum, maximum, compute_masses)


def _validate_separability(priors: PriorDict, extrinsic_names: tuple[str, ...]) -> None:
    """Raise `NotSeparableError` unless each extrinsic parameter has a prior that is independent of all others."""
    for name in extrinsic_names:
        if name not in priors or isinstance(priors[name], Constraint | JointPrior):
            raise NotSeparableError(f"{name} has no independent prior")
    ra_width = np.ptp(_get_limits(priors["ra"]))
    if ra_width > 2 * np.pi + _RA_WIDTH_TOLERANCE:
        raise NotSeparableError(f"the prior on ra spans {ra_width:g} rad, which is more than 2 pi")
    for name, prior in priors.items():
        dependencies = set(getattr(prior, "required_variables", ()))
        if dependencies and (dependencies | {name}) & set(extrinsic_names):
            raise NotSeparableError(f"the prior on {name} depends on {', '.join(sorted(dependencies))}")
        if name.startswith("recalib_") and isinstance(prior, JointPrior):
            raise NotSeparableError(f"{name} has a joint prior")
        if name.endswith("_source") and not isinstance(prior, Constraint):
            raise NotSeparableError(f"{name} makes the detector-frame masses depend on the distance")


class ExtrinsicPriors:
    """The priors on the marginalized parameters, in the form that the compiled integral reads.

    Parameters
    ----------
    priors : PriorDict
        With the sky position in `ra` and `dec`.
    time_name : str
        The time parameter, such as "geocent_time" or "H1_time".
    basis : Basis
        Determines whether the inclination and the phase are marginalized.

    Attributes
    ----------
    names : tuple of str
        The marginalized parameters.
    reference_time : float
        The GPS time at the center of the prior on `time_name`.
    table : ndarray, shape (rows, columns)
        See `extrinsic.prior_table`.

    Raises
    ------
    NotSeparableError
        If the prior on a marginalized parameter is missing, invalid or not independent.
    """

    def __init__(self, priors: PriorDict, time_name: str = "geocent_time", basis: Basis = _DOMINANT_MODE) -> None:
        if "cos_theta_jn" in priors:
            inclination = _Coordinate("cos_theta_jn")
        else:
            inclination = _Coordinate("theta_jn", np.cos, np.arccos, domain=(0, np.pi))
        self._coordinates = {
            prior_table.TIME: _Coordinate(time_name, self._to_relative_time, self._to_gps_time),
            prior_table.RA: _Coordinate("ra"),
            prior_table.SIN_DEC: _Coordinate("dec", np.sin, np.arcsin, domain=(-np.pi / 2, np.pi / 2)),
            prior_table.PSI: _Coordinate("psi"),
            prior_table.LOG_DISTANCE: _Coordinate("luminosity_distance", np.log, np.exp, domain=(0, np.inf)),
        }
        if basis.integrates_inclination:
            self._coordinates[prior_table.COS_INCLINATION] = inclination
        if basis.phase_sign:
            apply_sign = np.negative if basis.phase_sign < 0 else _identity
            self._coordinates[prior_table.PHASE] = _Coordinate("phase", apply_sign, apply_sign)
        self.names = tuple(coordinate.name for coordinate in self._coordinates.values())
        _validate_separability(priors, self.names)

        self.reference_time = float(_get_limits(priors[time_name]).mean())
        self.table = np.tile(prior_table.build_fixed_row(0.0), (prior_table.ROW_COUNT, 1))
        for row, coordinate in self._coordinates.items():
            self.table[row] = coordinate.build_row(priors[coordinate.name])
        if basis.integrates_inclination:
            proposal_row = inclination.build_row(priors[inclination.name], _compute_face_on_weight)
            self.table[prior_table.INCLINATION_PROPOSAL] = proposal_row
        self._fixed_values = {name: float(priors[name].peak) for name in self.names if priors[name].is_fixed}

    def _to_relative_time(self, gps_times: np.ndarray) -> np.ndarray:
        return gps_times - self.reference_time

    def _to_gps_time(self, relative_times: np.ndarray) -> np.ndarray:
        return relative_times + self.reference_time

    def _get_time_and_angles(self) -> dict[int, _Coordinate]:
        """Return the coordinates that a sample shares with the table. It holds the distance, not its logarithm."""
        return {row: coordinate for row, coordinate in self._coordinates.items() if row != prior_table.LOG_DISTANCE}

    def to_parameters(self, samples: np.ndarray) -> Parameters:
        """Convert the integral's `samples`, of shape (n, SAMPLE_SIZE), to bilby's parameters."""
        parameters = {
            coordinate.name: coordinate.to_parameter(samples[:, row])
            for row, coordinate in self._get_time_and_angles().items()
        }
        parameters["luminosity_distance"] = samples[:, prior_table.LOG_DISTANCE]
        return parameters | {name: np.full(len(samples), value) for name, value in self._fixed_values.items()}

    def to_sample(self, parameters: dict[str, float]) -> np.ndarray:
        """Convert bilby's `parameters` of one point to a sample of the integral, of shape (SAMPLE_SIZE,)."""
        sample = np.zeros(SAMPLE_SIZE)
        sample[prior_table.LOG_DISTANCE] = parameters["luminosity_distance"]
        for row, coordinate in self._get_time_and_angles().items():
            sample[row] = coordinate.to_coordinate(np.array(parameters[coordinate.name]))
        return sample
