"""The prior on a massive binary: the default, which is also the trained range, and a case's changes to it."""

import numpy as np
from bilby.core.prior import Constraint, Cosine, JointPrior, Prior, PriorDict, Sine, Uniform
from bilby.gw.prior import UniformInComponentsChirpMass, UniformInComponentsMassRatio

from flexray.errors import InputError, validate_choices
from flexray.models.priors.parser import read_case_priors
from flexray.space.config import SpaceCase

__all__ = [
    "MAX_SPIN",
    "MIN_MASS_RATIO",
    "PARAMETER_COUNT",
    "build_case_priors",
    "build_default_priors",
    "format_quantity",
]

PARAMETER_COUNT = 11
MAX_SPIN = 0.99
MIN_MASS_RATIO = 0.125

_UNITS = {
    "chirp_mass": "solar masses",
    "coalescence_time": "days",
    "coalescence_phase": "radians",
    "luminosity_distance": "Mpc",
    "inclination": "radians",
    "latitude": "radians",
    "longitude": "radians",
    "psi": "radians",
}
_TAIL_PROBABILITY = 1e-9  # the range of a prior is measured between quantiles, so that it is finite for a Gaussian
_RANGE_TOLERANCE = 1e-5  # of the trained range's width, so that a rounded limit such as 6.2832 is accepted


def format_quantity(name: str, value: float) -> str:
    """Return `value` with the unit of the parameter `name`, for messages."""
    return f"{value:.6g} {_UNITS[name]}" if name in _UNITS else f"{value:.6g}"


def build_default_priors() -> PriorDict:
    """Return the prior of Table 1 in Du et al. (2024), flat in the component masses, with spins of either sign."""
    priors = {
        "chirp_mass": UniformInComponentsChirpMass(2.5e5, 1.25e6),
        "mass_ratio": UniformInComponentsMassRatio(MIN_MASS_RATIO, 1),
        "spin_1": Uniform(-MAX_SPIN, MAX_SPIN),
        "spin_2": Uniform(-MAX_SPIN, MAX_SPIN),
        "coalescence_time": Uniform(-0.01, 0.01),
        "coalescence_phase": Uniform(0, 2 * np.pi, boundary="periodic"),
        "luminosity_distance": Uniform(6000, 100_000),
        "inclination": Sine(),
        "latitude": Cosine(),
        "longitude": Uniform(0, 2 * np.pi, boundary="periodic"),
        "psi": Uniform(0, np.pi, boundary="periodic"),
    }
    return PriorDict(priors)


def _validate_prior(name: str, prior: object, trained_prior: Prior) -> None:
    """Raise an `InputError` unless `prior` is an independent distribution within the range of `trained_prior`."""
    if (
        not isinstance(prior, Prior)
        or prior.is_fixed
        or isinstance(prior, Constraint | JointPrior)
        or hasattr(prior, "condition_func")
    ):
        raise InputError(
            f"{name} cannot be fixed, constrained, joint or conditional in space, but its prior is {prior}. "
            "Give it a narrow prior."
        )
    try:
        minimum, maximum = prior.rescale(np.array([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]))
    except ArithmeticError as error:
        raise InputError(f"The prior on {name}, {prior}, cannot be sampled ({error}). Check its arguments.") from error
    tolerance = _RANGE_TOLERANCE * trained_prior.width
    if not trained_prior.minimum - tolerance <= minimum < maximum <= trained_prior.maximum + tolerance:
        raise InputError(
            f"The prior on {name}, {minimum:.6g} to {format_quantity(name, maximum)}, extends outside the trained "
            f"range, {trained_prior.minimum:.6g} to {format_quantity(name, trained_prior.maximum)}. Narrow it."
        )


def build_case_priors(case: SpaceCase) -> PriorDict:
    """Return the default prior, with the validated entries of the [prior] table of `case` substituted."""
    if case.cosmology:
        raise InputError(
            f"cosmology = {case.cosmology!r} has no effect in space, where masses are redshifted. Remove it."
        )
    default_priors = build_default_priors()
    case_priors = read_case_priors(case)
    validate_choices(case_priors, default_priors, "a parameter of a massive binary")
    for name, prior in case_priors.items():
        _validate_prior(name, prior, default_priors[name])
    return PriorDict(dict(default_priors) | case_priors)
