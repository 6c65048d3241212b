"""Convert between redshift and distance by interpolation, in an explicit cosmology.

bilby's conversions use a process-wide default cosmology, which worker processes do not inherit, and solve for each
redshift with `z_at_value`, which takes several milliseconds per point.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from bilby.gw import conversion
from bilby.gw import cosmology as bilby_cosmology
from bilby.gw.prior import BBHPriorDict, BNSPriorDict, Cosmological
from scipy.interpolate import BSpline, make_interp_spline

from flexray.errors import InputError, validate_choices

__all__ = [
    "DEFAULT_COSMOLOGY",
    "DISTANCE_NAMES",
    "CosmologicalConversion",
    "RedshiftTable",
    "bind_cosmology",
    "get_prior_cosmology",
    "get_redshift_table",
    "load_cosmology",
    "requires_cosmology",
    "use_cosmology",
]

DEFAULT_COSMOLOGY = "Planck15"
DISTANCE_NAMES = ("luminosity_distance", "comoving_distance", "redshift")

# These nodes and this degree keep the error in 1 + z below the 1e-8 tolerance of `z_at_value`.
_REDSHIFT_NODES = np.geomspace(1e-6, 2000, 240)
_SPLINE_DEGREE = 7
# These functions use the cosmology only to fill in a missing redshift or luminosity distance.
_BILBY_CONVERSIONS = (
    conversion.convert_to_lal_binary_black_hole_parameters,
    conversion.convert_to_lal_binary_neutron_star_parameters,
    BBHPriorDict.default_conversion_function,
    BNSPriorDict.default_conversion_function,
)
_DEFAULT_COSMOLOGY_LOCK = threading.RLock()


def load_cosmology(cosmology: Any) -> Any:
    """Return an astropy cosmology.

    Parameters
    ----------
    cosmology : str, dict or astropy.cosmology.FLRW
        A name that bilby knows, the cosmological parameters, or a cosmology.

    Returns
    -------
    astropy.cosmology.FLRW

    Raises
    ------
    InputError
        If the name is unknown.
    """
    if isinstance(cosmology, str) and cosmology.lower() != "planck15_lal":
        validate_choices([cosmology], bilby_cosmology.get_available_cosmologies(), "a known cosmology")
    return bilby_cosmology.get_cosmology(cosmology)


def requires_cosmology(names: Iterable[str]) -> bool:
    """Return whether a cosmology is needed to derive detector-frame masses or luminosity distance from `names`."""
    names = set(names)
    if "redshift" not in names and any(name.endswith("_source") for name in names):
        return not names.isdisjoint(DISTANCE_NAMES)
    return "luminosity_distance" not in names and not names.isdisjoint(DISTANCE_NAMES)


def _interpolate(spline: BSpline, values: Any) -> Any:
    """Evaluate a log-log spline. Extrapolate linearly (Hubble's law) below its nodes, and return NaN above them."""
    values = np.asarray(values, float)
    clipped = np.maximum(values, np.exp(spline.t[0]) * (1 + 1e-12))
    return np.exp(spline(np.log(clipped), extrapolate=False)) * (values / clipped)


class RedshiftTable:
    """Vectorized conversions between redshift and distances in Mpc, up to a redshift of 2000.

    Parameters
    ----------
    cosmology : str or astropy.cosmology.FLRW
        A name is resolved on first use, because importing astropy's cosmologies is slow.
    """

    def __init__(self, cosmology: Any = DEFAULT_COSMOLOGY) -> None:
        self._specification = cosmology
        self._splines: dict[tuple[str, str], BSpline] = {}

    @cached_property
    def cosmology(self) -> Any:
        """The astropy cosmology."""
        return load_cosmology(self._specification)

    def is_equivalent(self, cosmology: Any) -> bool:
        """Return whether `cosmology`, a name or an astropy cosmology, gives the same distances."""
        if isinstance(cosmology, str) and isinstance(self._specification, str):
            return cosmology.lower() == self._specification.lower()
        return bool(self.cosmology.is_equivalent(load_cosmology(cosmology)))

    def convert(self, values: Any, source: str, target: str) -> Any:
        """Convert between redshift, luminosity distance and comoving distance.

        Parameters
        ----------
        values : float or ndarray
            Redshifts, or distances in Mpc.
        source, target : str
            The quantities to convert from and to, from `DISTANCE_NAMES`.

        Returns
        -------
        float or ndarray
            The `target` quantity, with the shape of `values`. It is NaN beyond a redshift of 2000.
        """
        if (source, target) not in self._splines:
            nodes = [np.log(self._evaluate_nodes(name)) for name in (source, target)]
            self._splines[source, target] = make_interp_spline(*nodes, k=_SPLINE_DEGREE)
        return _interpolate(self._splines[source, target], values)

    def _evaluate_nodes(self, name: str) -> np.ndarray:
        return _REDSHIFT_NODES if name == "redshift" else getattr(self.cosmology, name)(_REDSHIFT_NODES).value

    def add_redshift(self, parameters: Any) -> Any:
        """Add the `redshift` and `luminosity_distance` that bilby's conversions would otherwise solve for.

        Parameters
        ----------
        parameters : dict or DataFrame
            Numbers or arrays by parameter name, with distances in Mpc.

        Returns
        -------
        dict or DataFrame
            A completed copy, or `parameters` itself if they need no cosmology.
        """
        if not requires_cosmology(parameters):
            return parameters
        source = next(name for name in ("luminosity_distance", "redshift", "comoving_distance") if name in parameters)
        completed = parameters.copy()
        for target in ("redshift", "luminosity_distance"):
            if target not in parameters:
                completed[target] = self.convert(parameters[source], source, target)
        return completed


@contextmanager
def use_cosmology(table: RedshiftTable) -> Iterator[None]:
    """Make bilby's conversions use `table` within the block, for user code that cannot be passed a cosmology.

    This replaces bilby's process-wide default cosmology and its `z_at_value`, and holds a lock until it restores them.

    Parameters
    ----------
    table : RedshiftTable
    """

    def interpolate_redshift(func: Any, fval: Any, **options: Any) -> Any:
        """Stand in for astropy's `z_at_value`, whose parameter names these are."""
        if getattr(func, "__self__", None) is table.cosmology and func.__name__ in DISTANCE_NAMES:
            return table.convert(fval.to_value("Mpc"), func.__name__, "redshift")
        return solve_redshift(func, fval, **options)

    with _DEFAULT_COSMOLOGY_LOCK:
        previous_cosmology = bilby_cosmology.get_cosmology()
        solve_redshift = conversion.z_at_value
        bilby_cosmology.DEFAULT_COSMOLOGY = table.cosmology
        conversion.z_at_value = interpolate_redshift
        try:
            yield
        finally:
            bilby_cosmology.DEFAULT_COSMOLOGY = previous_cosmology
            conversion.z_at_value = solve_redshift


@dataclass(frozen=True)
class CosmologicalConversion:
    """A picklable function of a parameter dictionary that uses the same cosmology in every process.

    Attributes
    ----------
    function : callable
        A conversion function or a log-likelihood, which takes one dictionary of parameters.
    table : RedshiftTable
        The source of the redshifts and distances that bilby's conversions compute within `function`.
    """

    function: Callable[[Any], Any]
    table: RedshiftTable

    @property
    def __name__(self) -> str:
        """The name that bilby writes to its log."""
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self, parameters: Any) -> Any:
        """Return `function(parameters)`, evaluated in the cosmology of `table`."""
        if not any(name in parameters for name in DISTANCE_NAMES):
            return self.function(parameters)
        is_bilby_conversion = getattr(self.function, "__func__", self.function) in _BILBY_CONVERSIONS
        # For an equation of state, bilby computes the redshift even if it is given.
        if is_bilby_conversion and not any(name.startswith("eos_") for name in parameters):
            return self.function(self.table.add_redshift(parameters))
        with use_cosmology(self.table):
            return self.function(parameters)


@cache
def _get_named_table(name: str) -> RedshiftTable:
    return RedshiftTable(name)


def get_prior_cosmology(priors: Mapping[str, Any]) -> Any:
    """Return the cosmology of the `Cosmological` priors.

    Parameters
    ----------
    priors : mapping
        Priors by parameter name.

    Returns
    -------
    astropy.cosmology.FLRW or None
        None if there is no such prior.

    Raises
    ------
    InputError
        If those priors have different cosmologies.
    """
    cosmologies = {name: prior.cosmology for name, prior in priors.items() if isinstance(prior, Cosmological)}
    first = next(iter(cosmologies.values()), None)
    if not all(cosmology.is_equivalent(first) for cosmology in cosmologies.values()):
        raise InputError(
            f"The priors on {' and '.join(cosmologies)} use different cosmologies. "
            "Give each of them the same `cosmology` argument."
        )
    return first


def get_redshift_table(priors: Mapping[str, Any], default: Any = None) -> RedshiftTable:
    """Return the table for the cosmology of the conversion function of `priors`, or else of a `Cosmological` prior.

    Parameters
    ----------
    priors : mapping
        Priors by parameter name.
    default : str or astropy.cosmology.FLRW, optional
        The cosmology if `priors` specify none. If it is omitted too, bilby's default in this process is used.

    Returns
    -------
    RedshiftTable
    """
    function = getattr(priors, "conversion_function", None)
    if isinstance(function, CosmologicalConversion):
        return function.table
    cosmology = get_prior_cosmology(priors) or default or bilby_cosmology.DEFAULT_COSMOLOGY or DEFAULT_COSMOLOGY
    return _get_named_table(cosmology) if isinstance(cosmology, str) else RedshiftTable(cosmology)


def bind_cosmology(function: Callable[[Any], Any], priors: Mapping[str, Any]) -> CosmologicalConversion:
    """Return `function`, of one parameter dictionary, bound to the cosmology of `priors`."""
    if isinstance(function, CosmologicalConversion):
        return function
    return CosmologicalConversion(function, get_redshift_table(priors))
