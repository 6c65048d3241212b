"""The prior transform: the map between the unit cube, on which the sampler works, and physical parameters."""

import copy
from collections.abc import Mapping
from numbers import Real

import numpy as np
from bilby.core.prior import ConditionalPriorDict, Constraint, JointPrior, Prior, PriorDict
from bilby.gw.prior import BBHPriorDict, BNSPriorDict

from flexray.errors import InputError
from flexray.models.cosmology import bind_cosmology
from flexray.models.priors.joint import get_joint_groups
from flexray.sampler.problem import Space
from flexray.sampler.survey import draw_prior_points

__all__ = ["Parameters", "PriorTransform", "copy_priors", "copy_priors_deeply", "split_rows"]

Parameters = dict[str, np.ndarray]

# Stored runs hold the prior's quantiles at these probabilities, so they must not change.
_DESCRIBED_PROBABILITIES = np.array([0.001, 0.1, 0.3, 0.6, 0.9, 0.999])
# A change to 1% of the prior volume affects at least one of this many points, except with probability 3e-5.
_FINGERPRINT_POINT_COUNT = 1024


def split_rows(parameters: Parameters) -> list[dict[str, float]]:
    """Convert `parameters`, with arrays of shape (n,), to a list of n dictionaries of Python numbers."""
    columns = [column.tolist() for column in parameters.values()]
    return [dict(zip(parameters, row, strict=True)) for row in zip(*columns, strict=True)]


def copy_priors(priors: PriorDict) -> PriorDict:
    """Return a shallow copy of `priors`.

    bilby's own `copy` loses the conversion function, and entries added to a `DirichletPriorDict`.
    """
    copied = copy.copy(priors)
    copied._cached_normalizations = {}
    return copied


def copy_priors_deeply[Priors: Mapping](priors: Priors) -> Priors:
    """Return a deep copy of `priors` that shares their joint distributions.

    The distribution of a sky map holds a module, which cannot be copied.
    """
    distributions = {id(prior.dist): prior.dist for prior in priors.values() if isinstance(prior, JointPrior)}
    return copy.deepcopy(priors, distributions)


def _get_required_variables(prior: Prior) -> list[str]:
    return getattr(prior, "required_variables", [])


def _get_dictionary_class(priors: Mapping[str, Prior | float]) -> type[PriorDict]:
    """Return bilby's class for `priors`, ignoring any subclass of the user's."""
    for dictionary_class in (BNSPriorDict, BBHPriorDict):
        if isinstance(priors, dictionary_class):
            return dictionary_class
    return PriorDict


def _format_value(value: float) -> str:
    """Format to six significant digits, since processors differ in later ones. GPS times keep five decimals."""
    return f"{value:.5f}" if abs(value) > 1e6 else f"{value:.6g}"


class PriorTransform:
    """Maps the unit cube to parameters, fixed ones included.

    Parameters
    ----------
    priors : mapping
        bilby's priors, or fixed values, by parameter name.
    excluded_names : tuple of str
        Parameters to omit, because the likelihood marginalizes over them.

    Attributes
    ----------
    names : list of str
        The sampled parameters, in the order of the cube's axes.
    fixed : dict
        The values of the fixed parameters.
    redshift_table : RedshiftTable
        The conversions in the prior's cosmology.

    Raises
    ------
    InputError
        If no parameter is sampled, a prior cannot be sampled, or a constraint cannot be evaluated.
    """

    def __init__(self, priors: Mapping[str, Prior | float], excluded_names: tuple[str, ...] = ()) -> None:
        for name, prior in priors.items():
            if not isinstance(prior, Prior | Real):
                raise InputError(f"The prior on {name} must be one of bilby's priors or a number, not {prior!r}.")
        copied = PriorDict(copy_priors_deeply(dict(priors)))
        self._dictionary_class = _get_dictionary_class(priors)
        conversion_function = getattr(priors, "conversion_function", PriorDict().conversion_function)
        self._convert = bind_cosmology(conversion_function, priors)
        self.redshift_table = self._convert.table
        self._constraints = {name: prior for name, prior in copied.items() if isinstance(prior, Constraint)}
        omitted_names = {*excluded_names, *self._constraints}
        included = {name: prior for name, prior in copied.items() if name not in omitted_names}
        self.fixed = {
            name: prior.peak
            for name, prior in included.items()
            if prior.is_fixed and not _get_required_variables(prior)
        }
        self.names = [name for name, prior in included.items() if not prior.is_fixed]
        if not self.names:
            raise InputError("The prior fixes every parameter. Leave at least one to sample.")
        self._priors = ConditionalPriorDict(included)
        self._joint_groups = get_joint_groups(included)
        self._validate()

    def _validate(self) -> None:
        points = np.random.default_rng(0).random((8, len(self.names)))
        if unresolved := [name for name in self._priors if name not in self._priors.sorted_keys]:
            name = unresolved[0]
            raise InputError(
                f"The prior on {name} is conditional on {', '.join(_get_required_variables(self._priors[name]))}. "
                "Give each of these a prior that does not depend on it."
            )
        try:
            parameters = self.to_physical(points)
        except Exception as error:
            raise InputError(f"The prior cannot be sampled ({error}). Check its limits and conditions.") from error
        for name, values in parameters.items():
            if not np.isfinite(values).all():
                raise InputError(f"The prior on {name} gives values that are not finite. Check its limits.")
        try:
            missing = set(self._constraints) - set(self._convert(parameters)) if self._constraints else set()
        except KeyError:
            missing = set(self._constraints)
        if missing:
            raise InputError(
                f"The constraint on {', '.join(sorted(missing))} cannot be evaluated from {', '.join(parameters)}. "
                "Remove it, or give the prior a conversion function that computes it."
            )

    def describe(self) -> dict[str, str]:
        """Return quantiles of each parameter, and the limits of each constraint, as text.

        Stored runs hold this text. `describe_structure` covers the changes that leave it the same.
        """
        parameters = self.to_physical(np.repeat(_DESCRIBED_PROBABILITIES[:, None], len(self.names), axis=1))
        descriptions = {name: " ".join(map(_format_value, values)) for name, values in parameters.items()}
        if self._joint_groups:  # Different correlations can give the same values along the cube's diagonal.
            structure = self.describe_structure()
            for name in (name for group in self._joint_groups for name in group.names):
                descriptions[name] += f"; {structure[name]}"
        return descriptions | self.describe_constraints()

    def describe_constraints(self) -> dict[str, str]:
        """Return the limits of each constraint, and of each truncated joint prior, as text."""
        limits = {name: (prior.minimum, prior.maximum) for name, prior in self._constraints.items()}
        limits |= {f"{name} bounds": bounds for group in self._joint_groups for name, bounds in group.bounds.items()}
        return {name: f"{float(low)} < x < {float(high)}" for name, (low, high) in limits.items()}

    def describe_structure(self) -> dict[str, str]:
        """Return text for each parameter and constraint that depends on the whole cube, not only on its diagonal.

        It changes with a boundary, a condition, a correlation, a density between the quantiles of `describe`, and the
        points that a constraint's conversion function allows.
        """
        rng = np.random.default_rng(0)
        parameters = self.to_physical(rng.random((_FINGERPRINT_POINT_COUNT, len(self.names))))
        weights = rng.dirichlet(np.ones(_FINGERPRINT_POINT_COUNT))
        descriptions = {
            name: f"boundary {self._priors[name].boundary}, mean {_format_value(float(weights @ values))}"
            for name, values in parameters.items()
            if name not in self.fixed
        }
        for name, mask in self._evaluate_constraints(parameters).items():
            descriptions[name] = f"allowed fraction {np.sum(weights * mask):.6f}"
        return descriptions

    def build_space(self, survey_size: int | None = None) -> Space:
        """Return the sampler's description of the unit cube: its periodic axes and its allowed region.

        Parameters
        ----------
        survey_size : int, optional
            The number of prior draws needed to find the narrowest mode of the likelihood, if that is known.

        Returns
        -------
        Space
        """
        periodic = np.array([self._priors[name].boundary == "periodic" for name in self.names])
        return Space(periodic, self.is_allowed if self.describe_constraints() else None, survey_size)

    def get_test_points(self, count: int) -> np.ndarray:
        """Return allowed points of the cube, with shape (`count`, dimensions). They are the same in every run."""
        points, _ = draw_prior_points(self.build_space(), count, np.random.default_rng(0))
        return points

    def get_test_samples(self, count: int) -> Parameters:
        """Return the physical parameters, each of shape (`count`,), at the points of `get_test_points`."""
        return self.to_physical(self.get_test_points(count))

    def to_physical(self, points: np.ndarray) -> Parameters:
        """Map points of the unit cube to physical parameters. Uniform points give draws from the unconstrained prior.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
            The columns are in the order of `names`.

        Returns
        -------
        dict of ndarray, shape (n,)
            The sampled parameters, followed by the fixed ones.
        """
        parameters = {name: np.full(len(points), value) for name, value in self.fixed.items()}
        for group in self._joint_groups:
            values = group.transform.to_physical(points[:, [self.names.index(name) for name in group.names]])
            parameters |= zip(group.names, values.T, strict=True)
        # bilby's own loop takes one point at a time: columns arrays, it returns the last parameter under every name.
        for name in self._priors.sorted_keys:
            if name not in parameters:
                # A conditional delta function has no axis, and its value does not depend on the column it gets.
                axis = self.names.index(name) if name in self.names else 0
                values = self._priors[name].rescale(points[:, axis], **self._get_conditions(name, parameters))
                parameters[name] = np.asarray(values, float)
        return {name: parameters[name] for name in self.names} | parameters

    def to_unit_cube(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Invert `to_physical`.

        Parameters
        ----------
        parameters : mapping of ndarray, shape (n,)
            At least the sampled parameters.

        Returns
        -------
        ndarray, shape (n, dimensions)
            Values outside the prior are mapped to the faces of the cube.
        """
        columns = self._evaluate_univariate_priors("cdf", parameters)
        for group in self._joint_groups:
            columns |= zip(group.names, group.transform.to_unit_cube(group.stack_columns(parameters)).T, strict=True)
        return np.column_stack([columns[name] for name in self.names])

    def find_outside_parameter(self, parameters: Mapping[str, np.ndarray]) -> str | None:
        """Return the first name for which `parameters` has a value outside the prior's range, or None."""
        for name in self.names:
            if _get_required_variables(self._priors[name]):
                is_inside = self._evaluate_univariate_priors("prob", parameters)[name] > 0
            else:
                is_inside = self._priors[name].is_in_prior_range(parameters[name])
            if not np.all(is_inside):
                return name
        return None

    def get_priors(self) -> PriorDict:
        """Return the priors of these parameters alone, with the constraints and their conversion function."""
        return self._dictionary_class(dict(self._priors) | self._constraints, conversion_function=self._convert)

    def replace_parameter(self, name: str, prior: Prior) -> PriorTransform:
        """Return a transform without the parameter `name`, and with the parameter `prior.name` under `prior`."""
        priors = self.get_priors()
        del priors[name]
        priors[prior.name] = prior
        return PriorTransform(priors)

    def compute_log_prior(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the log prior density of the sampled parameters.

        Parameters
        ----------
        parameters : mapping of ndarray, shape (n,)
            At least the sampled parameters.

        Returns
        -------
        ndarray, shape (n,)
            The density is not renormalized for constraints, or for the bounds of joint priors.
        """
        with np.errstate(divide="ignore"):
            densities = self._evaluate_univariate_priors("prob", parameters)
            terms = list(np.log(list(densities.values())))
            for group in self._joint_groups:
                log_density = group.transform.compute_log_density(group.stack_columns(parameters))
                terms.append(np.where(group.is_within_bounds(parameters), log_density, -np.inf))
        return np.sum(terms, axis=0)

    def is_allowed(self, points: np.ndarray) -> np.ndarray:
        """Test points against the constraints and the bounds of the joint priors.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
            Points of the unit cube.

        Returns
        -------
        ndarray of bool, shape (n,)
            True where all are satisfied. If the prior has neither constraints nor bounds, the result is a scalar.
        """
        parameters = self.to_physical(points)
        masks = [group.is_within_bounds(parameters) for group in self._joint_groups]
        return np.all([*masks, *self._evaluate_constraints(parameters).values()], axis=0)

    def _evaluate_constraints(self, parameters: Parameters) -> Parameters:
        converted = self._convert(parameters) if self._constraints else {}
        return {name: prior.prob(converted[name]) > 0 for name, prior in self._constraints.items()}

    def _evaluate_univariate_priors(self, method: str, parameters: Mapping[str, np.ndarray]) -> Parameters:
        """Call `method`, "cdf" or "prob", of each sampled prior that is not part of a joint distribution."""
        columns = {name: np.full(len(parameters[self.names[0]]), value) for name, value in self.fixed.items()}
        columns |= {name: np.asarray(parameters[name], float) for name in self._priors if name in parameters}
        return {
            name: getattr(self._priors[name], method)(columns[name], **self._get_conditions(name, columns))
            for name in self.names
            if not isinstance(self._priors[name], JointPrior)
        }

    def _get_conditions(self, name: str, parameters: Parameters) -> Parameters:
        return {other: parameters[other] for other in _get_required_variables(self._priors[name])}
