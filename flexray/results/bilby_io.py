"""Write and read bilby's result files without running code.

bilby's own writer falls back to pickle, and its reader imports the modules that a file names.
"""

import gzip
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from bilby.core.prior import Constraint, PriorDict
from bilby.core.result import Result
from bilby.core.utils import decode_from_hdf5, recursively_save_dict_contents_to_group

from flexray.models.cosmology import CosmologicalConversion
from flexray.models.priors.serialization import priors_from_json, priors_to_json
from flexray.storage.files import translate_read_errors, write_atomic
from flexray.storage.migrations import FORMAT_VERSION, validate_format_version

__all__ = ["build_result", "read_any_result", "read_result", "write_result"]

_SCALAR_KEYS = ("log_evidence", "log_evidence_err", "log_bayes_factor", "num_likelihood_evaluations", "sampling_time")


def _unwrap_conversions(value: Any) -> Any:
    """Replace each `CosmologicalConversion` in the nested `value` with its function, which bilby can record."""
    if type(value) is dict:
        return {name: _unwrap_conversions(item) for name, item in value.items()}
    return value.function if isinstance(value, CosmologicalConversion) else value


def build_result(priors: PriorDict, posterior: Mapping[str, np.ndarray], **attributes: Any) -> Result:
    """Build the bilby result of a set of samples.

    Parameters
    ----------
    priors : PriorDict
        They determine which parameters are listed as sampled, fixed and constrained.
    posterior : mapping of ndarray, shape (n,)
        Equal-weight samples of at least the sampled parameters.
    **attributes
        Further arguments of `Result`.

    Returns
    -------
    Result
    """
    constraint_names = [name for name, prior in priors.items() if isinstance(prior, Constraint)]
    fixed_names = [name for name, prior in priors.items() if prior.is_fixed and name not in constraint_names]
    sampled_names = [name for name, prior in priors.items() if not prior.is_fixed]
    return Result(
        search_parameter_keys=sampled_names,
        fixed_parameter_keys=fixed_names,
        constraint_parameter_keys=constraint_names,
        priors=priors,
        posterior=pd.DataFrame(posterior),
        samples=np.column_stack([posterior[name] for name in sampled_names]),
        log_likelihood_evaluations=posterior.get("log_likelihood"),
        **attributes,
    )


def write_result(path: Path, result: Result) -> None:
    """Write `result` atomically to the HDF5 file `path`, in bilby's layout and with flexray's format version."""
    content = result._get_save_data_dictionary() | {"__module__": Result.__module__, "__name__": Result.__name__}
    content["meta_data"] = _unwrap_conversions(content["meta_data"])
    content["priors"] = priors_to_json(result.priors)
    content["posterior"] = {name: column.to_numpy() for name, column in result.posterior.items()}
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        recursively_save_dict_contents_to_group(file, "/", content)
        file.attrs["flexray_format_version"] = FORMAT_VERSION
    write_atomic(path, buffer.getbuffer())


def _read_hdf5_item(item: h5py.Group | h5py.Dataset) -> Any:
    """Return the value of a dataset, or a group as nested dictionaries."""
    if isinstance(item, h5py.Dataset):
        return decode_from_hdf5(item[()])
    return {name: _read_hdf5_item(member) for name, member in item.items()}


def _read_hdf5_entries(path: Path) -> dict[str, Any]:
    """Return the entries that `read_any_result` needs from a result in HDF5."""
    keys = ("posterior", "search_parameter_keys", *_SCALAR_KEYS)
    with h5py.File(path) as file:
        return {key: _read_hdf5_item(file[key]) for key in keys if key in file}


def _read_json_entries(path: Path) -> dict[str, Any]:
    """Return the entries of a result in JSON, with the posterior as columns and durations as seconds."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rb") as stream:
        content = json.load(stream, object_hook=lambda entry: entry.get("__total_seconds__", entry))
    content["posterior"] = content["posterior"]["content"]
    return content


def read_any_result(path: Path) -> Result:
    """Read the samples, evidence and cost from the result of any of bilby's samplers.

    Parameters
    ----------
    path : Path
        A file in HDF5, JSON or gzipped JSON.

    Returns
    -------
    Result
        It has only the posterior's floating-point columns, and no priors or metadata, which can refer to code.

    Raises
    ------
    InputError
        If the file is missing, or is not such a result.
    """
    with translate_read_errors(path, "Give a run's output directory, or a bilby result in HDF5 or JSON."):
        content = _read_hdf5_entries(path) if h5py.is_hdf5(path) else _read_json_entries(path)
        scalars = {key: float(content[key]) for key in _SCALAR_KEYS if content.get(key) is not None}
        return Result(
            posterior=pd.DataFrame(content["posterior"]).select_dtypes(float),
            search_parameter_keys=list(content.get("search_parameter_keys", ())),
            **scalars,
        )


def read_result(path: Path) -> Result:
    """Return the complete result that `write_result` wrote to `path`, or raise an `InputError` if it is unreadable."""
    with translate_read_errors(path), h5py.File(path) as file:
        validate_format_version(int(file.attrs["flexray_format_version"]), path)
        content = {key: value for key, value in _read_hdf5_item(file).items() if not key.startswith("__")}
        content["priors"] = priors_from_json(content["priors"])
        content["posterior"] = pd.DataFrame(content["posterior"])
        return Result(**content)
