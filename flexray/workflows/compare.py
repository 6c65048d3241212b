"""Compare finished runs and other samplers' results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from bilby.core.result import Result

from flexray.errors import InputError
from flexray.ground.postprocessing import PLOT_PARAMETERS
from flexray.results.bilby_io import read_any_result
from flexray.results.comparison import get_common_parameters
from flexray.results.plots.corner import render_corner_plot
from flexray.results.run import Run
from flexray.results.run_directory import RunDirectory
from flexray.storage.output_files import validate_output_file, write_output_file

__all__ = ["PLOT_SIGNATURE", "Comparison", "compare_runs"]

# A later comparison recognizes the plot by this metadata, which PNG stores as a tEXt chunk, and may overwrite it.
_PLOT_METADATA = {"Source": "flexray compare"}
PLOT_SIGNATURE = b"\x89PNG.*tEXtSource\0flexray compare"
_MAX_SAMPLE_MAGNITUDE = 1e150  # the square must fit in a float


def _read_result(path: Path) -> Result:
    """Read the result file at `path`, or the one in the output directory `path`."""
    return read_any_result(RunDirectory(path).result if path.is_dir() else path)


def _validate_samples(posteriors: Mapping[str, pd.DataFrame], names: Sequence[str]) -> None:
    for label, posterior in posteriors.items():
        for name in names:
            samples = posterior[name].to_numpy()
            invalid_samples = samples[~(np.abs(samples) < _MAX_SAMPLE_MAGNITUDE)]
            if len(invalid_samples) > 0:
                raise InputError(
                    f"{label} has a sample with {name} = {invalid_samples[0]:g}. Samples must be finite and below "
                    f"{_MAX_SAMPLE_MAGNITUDE:g} in magnitude. Remove those rows, or that column."
                )


@dataclass(frozen=True)
class Comparison:
    """The results that were compared.

    Attributes
    ----------
    results : dict
        The bilby result for each label, in the order of the arguments.
    unconverged_paths : list of Path
        The paths of flexray runs that failed a convergence check.
    """

    results: dict[str, Result]
    unconverged_paths: list[Path]


def _choose_plot_parameters(
    posteriors: Mapping[str, pd.DataFrame], binary_names: Sequence[str], common_names: list[str]
) -> list[str]:
    """Return those of `binary_names` that vary if every posterior has a chirp mass, and else `common_names`."""
    names = [
        name
        for name in binary_names
        if all(name in posterior and np.ptp(posterior[name]) > 0 for posterior in posteriors.values())
    ]
    return names if {"chirp_mass", "chirp_mass_source"} & set(names) else common_names


def compare_runs(
    paths: Sequence[Path], plot_path: Path, labels: Sequence[str] = (), binary_names: Sequence[str] = PLOT_PARAMETERS
) -> Comparison:
    """Read results, and overlay their posteriors in a corner plot.

    Parameters
    ----------
    paths : sequence of Path
        Output directories of runs, or bilby results in HDF5 or JSON.
    plot_path : Path
        The PNG file to write. An existing file is replaced only if an earlier comparison wrote it.
    labels : sequence of str, optional
        One for each path. The default is the path itself.
    binary_names : sequence of str, optional
        The parameters to plot for a compact binary.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If a result is unreadable or has invalid samples, or if the results have no parameter in common.
    """
    validate_output_file(plot_path, PLOT_SIGNATURE)
    unconverged_paths = [path for path in paths if RunDirectory(path).manifest.exists() and not Run(path).converged]
    results = {label: _read_result(path) for label, path in zip(labels or map(str, paths), paths, strict=True)}
    common_names = get_common_parameters(list(results.values()))
    if not common_names:
        raise InputError(
            f"The results {', '.join(results)} have no sampled parameter in common. Compare runs of one kind of model."
        )
    posteriors = {label: result.posterior for label, result in results.items()}
    plot_names = _choose_plot_parameters(posteriors, binary_names, common_names)
    _validate_samples(posteriors, [*common_names, *plot_names])
    plot = render_corner_plot(posteriors, plot_names, true_values={}, metadata=_PLOT_METADATA)
    write_output_file(plot_path, plot, PLOT_SIGNATURE)
    return Comparison(results, unconverged_paths)
