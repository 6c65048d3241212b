"""The bilby and astropy objects that prior text and stored priors may name, and their validated construction."""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from bilby.core.prior import BaseJointPriorDist, JointPrior, MultivariateGaussianDist, Prior
from bilby.gw.prior import Cosmological

from flexray.errors import suggest_choice
from flexray.models.cosmology import load_cosmology

__all__ = [
    "BILBY_NAMES",
    "CONDITION_FUNCTIONS",
    "PRIOR_CLASSES",
    "TEXT_ARGUMENTS",
    "build_prior",
    "get_cosmology_classes",
    "get_named_object",
    "resolve_prior_path",
    "share_joint_distributions",
    "validate_unit_text",
]

BILBY_NAMES = vars(bilby.core.prior) | vars(bilby.gw.prior)
PRIOR_CLASSES = {
    name: value
    for name, value in BILBY_NAMES.items()
    if inspect.isclass(value) and issubclass(value, Prior | BaseJointPriorDist)
}
PRIOR_CLASSES["ConditionalPrior"] = PRIOR_CLASSES["ConditionalBasePrior"]  # The name under which bilby writes it.
# bilby writes `condition_func=None` under the name of the anonymous function that replaces it.
CONDITION_FUNCTIONS = {"<lambda>": None} | {
    name: value for name, value in BILBY_NAMES.items() if name.endswith("_condition_function")
}
_PATH_ARGUMENTS = ("file_name", "hp_file")
TEXT_ARGUMENTS = ("name", "latex_label", "unit", "label", "boundary", "cosmology", "condition_func", *_PATH_ARGUMENTS)

_ALLOWED_PACKAGES = ("bilby", "np", "numpy", "math", "astropy")
# bilby allocates or iterates in proportion to these arguments. The limits keep construction to seconds.
_MAX_COUNTS = {"ncategories": 10**6, "num_interp": 10**6, "nmodes": 1000, "order": 1000, "n_dimensions": 1000}


@cache
def get_cosmology_classes() -> dict[str, type]:
    """Return astropy's cosmology classes by name."""
    import astropy.cosmology

    members = {name: getattr(astropy.cosmology, name) for name in astropy.cosmology.__all__ if name.endswith("CDM")}
    return {name: value for name, value in members.items() if inspect.isclass(value)}


def get_named_object(dotted_name: str, objects: Mapping[str, Any], description: str) -> Any:
    """Look up the last component of `dotted_name` in an allowlist. No module is imported.

    Parameters
    ----------
    dotted_name : str
        A name such as "Uniform" or "bilby.core.prior.Uniform".
    objects : mapping
        The allowed objects by name.
    description : str
        What the name should be, for the error message, such as "a known constant".

    Returns
    -------
    object

    Raises
    ------
    ValueError
        If the name is not in `objects`, or is qualified with a package that is not allowed.
    """
    *modules, name = dotted_name.split(".")
    if name not in objects or (modules and modules[0] not in _ALLOWED_PACKAGES):
        raise ValueError(f"{dotted_name[:80]} is not {description}. {suggest_choice(name[:80], objects)}")
    return objects[name]


def validate_unit_text(text: str) -> str:
    """Return `text` if astropy can parse it in bounded time. It evaluates powers with unlimited integers."""
    if len(text) > 100 or re.search(r"\d{3}|\d[eE]", text):
        raise ValueError(f"the unit {text[:80]!r} is too long or has too large a number. Give one such as 'Mpc'.")
    return text


def resolve_prior_path(name: str, directory: Path) -> str:
    """Return the absolute path of the file `name` in `directory`, or else, as in bilby, in the working directory."""
    path = Path(name).expanduser()
    for candidate in (directory / path, path):
        if candidate.is_file():
            return str(candidate.resolve())
    raise FileNotFoundError(f"the file {directory / path} does not exist. Check the path.")


def _validate_count(name: str, count: float) -> int:
    limit = _MAX_COUNTS[name]
    if not 0 <= count <= limit or count != int(count):
        raise ValueError(f"{name} must be an integer from 0 to {limit:,}, not {count:g}.")
    return int(count)


def build_prior(prior_class: type, arguments: Mapping[str, Any], directory: Path, cosmology: str) -> Any:
    """Construct a prior or a joint distribution from the arguments that bilby writes for it.

    Parameters
    ----------
    prior_class : type
        One of `PRIOR_CLASSES`.
    arguments : mapping
        Keyword arguments of the class.
    directory : Path
        The base of relative paths.
    cosmology : str
        The cosmology of a `Cosmological` prior that names none.

    Returns
    -------
    Prior or BaseJointPriorDist
    """
    arguments = dict(arguments)
    for name in _MAX_COUNTS:
        if arguments.get(name) is not None:
            arguments[name] = _validate_count(name, arguments[name])
    for name in arguments.keys() & _PATH_ARGUMENTS:
        arguments[name] = resolve_prior_path(arguments[name], directory)
    if "file_name" in arguments:  # FromFile fails on its own default limits, which are None.
        arguments |= {name: np.nan for name in ("minimum", "maximum") if arguments.get(name) is None}
    if isinstance(condition := arguments.get("condition_func"), str):
        arguments["condition_func"] = get_named_object(condition, CONDITION_FUNCTIONS, "one of bilby's conditions")
    if issubclass(prior_class, Cosmological):
        arguments["cosmology"] = load_cosmology(arguments.get("cosmology") or cosmology)
        if isinstance(arguments.get("unit"), str):
            validate_unit_text(arguments["unit"])
    if isinstance(bounds := arguments.get("bounds"), dict):  # bilby writes a dictionary, but ignores all but a list.
        arguments["bounds"] = [tuple(bounds[name]) for name in arguments.get("names") or bounds]
    prior = prior_class(**arguments)
    if isinstance(prior, MultivariateGaussianDist):  # Under numpy 2.5, `eig` always returns complex arrays.
        for name in ("eigvalues", "eigvectors", "sqeigvalues"):
            setattr(prior, name, [np.real(array) for array in getattr(prior, name)])
    return prior


def share_joint_distributions(priors: Mapping[str, Any]) -> None:
    """Modify the joint `priors` so that equal distributions are one object, as bilby's sampling requires."""
    distributions: dict[str, BaseJointPriorDist] = {}
    for prior in priors.values():
        if isinstance(prior, JointPrior):
            prior.dist = distributions.setdefault(repr(prior.dist), prior.dist)
