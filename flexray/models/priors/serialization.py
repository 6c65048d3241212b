"""Write and read priors in bilby's JSON form, without importing or calling anything that the JSON names."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from bilby.core.prior import DirichletPriorDict, FromFile, Interped, Prior, PriorDict
from bilby.core.utils import BilbyJsonEncoder, decode_astropy_quantity, decode_astropy_unit

from flexray.models.cosmology import DEFAULT_COSMOLOGY, CosmologicalConversion, RedshiftTable
from flexray.models.priors.classes import (
    BILBY_NAMES,
    CONDITION_FUNCTIONS,
    PRIOR_CLASSES,
    build_prior,
    get_cosmology_classes,
    get_named_object,
    share_joint_distributions,
    validate_unit_text,
)

__all__ = ["priors_from_json", "priors_to_json"]

_DICTIONARY_CLASSES = {
    name: BILBY_NAMES[name]
    for name in ("PriorDict", "ConditionalPriorDict", "CBCPriorDict", "BBHPriorDict", "BNSPriorDict")
}
_COSMOLOGY_KEY = "__flexray_cosmology__"


def _get_referenced_object(entry: dict[str, Any]) -> Any:
    """Return the class or function that `entry` names, or raise `ValueError` if it is not bilby's or astropy's."""
    objects = get_cosmology_classes() if entry.get("__class__") else PRIOR_CLASSES | CONDITION_FUNCTIONS
    return get_named_object(f"{entry['__module__']}.{entry['__name__']}", objects, "one of bilby's priors")


def _decode_dictionary(entry: dict[str, Any]) -> PriorDict:
    if isinstance(entry.get("content"), PriorDict):
        return entry["content"]
    if entry["__name__"] == "DirichletPriorDict":
        element = {"order": 0, "n_dimensions": entry["n_dim"], "label": entry["label"]}
        validated = build_prior(PRIOR_CLASSES["DirichletElement"], element, Path(), DEFAULT_COSMOLOGY)
        return DirichletPriorDict(validated.n_dimensions, validated.label)
    dictionary_class = _DICTIONARY_CLASSES.get(entry["__name__"], PriorDict)
    priors = dictionary_class({name: prior for name, prior in entry.items() if isinstance(prior, Prior)})
    share_joint_distributions(priors)
    if _COSMOLOGY_KEY in entry:
        table = RedshiftTable(entry[_COSMOLOGY_KEY])
        priors.conversion_function = CosmologicalConversion(priors.conversion_function, table)
    return priors


def priors_from_json(text: str, directory: Path | None = None) -> PriorDict:
    """Read priors that bilby or `priors_to_json` wrote.

    Parameters
    ----------
    text : str
        The JSON document.
    directory : Path, optional
        The base of relative paths. If given, a prior's data file must be readable. By default a prior whose file is
        unavailable becomes a bare `Prior`, so that a result still opens on another machine.

    Returns
    -------
    PriorDict
        A prior that was defined by user code is a bare `Prior`, which cannot be sampled.

    Raises
    ------
    ValueError
        If the document names a class or function that is not bilby's or astropy's.
    """
    unavailable_errors = () if directory else (FileNotFoundError, ImportError)

    def decode_entry(entry: dict[str, Any]) -> Any:
        if entry.get("__prior_dict__"):
            return _decode_dictionary(entry)
        if entry.get("__prior__"):
            arguments = entry["kwargs"]
            prior_class = _get_referenced_object(entry)
            is_distribution_unavailable = type(arguments.get("dist")) is Prior
            if not is_distribution_unavailable:
                with suppress(*unavailable_errors):
                    return build_prior(prior_class, arguments, directory or Path(), DEFAULT_COSMOLOGY)
            return Prior(arguments.get("name"), arguments.get("latex_label"))
        if "__module__" in entry:
            return _get_referenced_object(entry)
        if entry.pop("__cosmology__", False):
            return get_cosmology_classes()[entry.pop("cosmology").__name__](**entry)
        if entry.get("__astropy_quantity__"):
            return decode_astropy_quantity(entry | {"unit": validate_unit_text(entry["unit"])})
        if entry.get("__astropy_unit__"):
            return decode_astropy_unit(entry | {"unit": validate_unit_text(entry["unit"])})
        return np.asarray(entry["content"]) if entry.get("__array__") else entry

    return json.loads(text, object_hook=decode_entry)


def _is_serializable(prior: Prior) -> bool:
    """Return whether `prior` has a JSON form that names only bilby's and astropy's objects."""

    def validate_entry(entry: dict[str, Any]) -> None:
        if "__module__" in entry:
            _get_referenced_object(entry)

    try:
        json.loads(prior.to_json(), object_hook=validate_entry)
    except ValueError, TypeError:
        return False
    return True


def _make_storable(name: str, prior: Prior) -> Prior:
    """Return a prior that does not depend on a table's file or on user code. Of user code only the range is kept."""
    if type(prior) is FromFile:
        labels = {key: getattr(prior, key) for key in ("name", "latex_label", "unit", "boundary")}
        return Interped(prior.xx, prior.yy.copy(), **labels)
    if _is_serializable(prior):
        return prior
    # A conditional prior's limits are arrays after it has been evaluated on arrays.
    limits = {"minimum": np.min(prior.minimum), "maximum": np.max(prior.maximum)}
    return Prior(name, prior.latex_label, check_range_nonzero=False, **limits)


def priors_to_json(priors: PriorDict, cosmology: Any = None) -> str:
    """Serialize priors in bilby's JSON form, without references to user code.

    Parameters
    ----------
    priors : PriorDict
        A prior that is defined by user code is stored as a bare `Prior` with the same range.
    cosmology : astropy.cosmology.FLRW, optional
        The cosmology of the conversion function. bilby cannot read a document that has one.

    Returns
    -------
    str
        The JSON document.
    """
    storable = {name: _make_storable(name, prior) for name, prior in PriorDict(dict(priors)).items()}
    dictionary_class = next((base for base in type(priors).__mro__ if base in _DICTIONARY_CLASSES.values()), PriorDict)
    content = dictionary_class(storable)._get_json_dict()
    if cosmology is not None:
        content[_COSMOLOGY_KEY] = cosmology
    return json.dumps(content, cls=BilbyJsonEncoder)
