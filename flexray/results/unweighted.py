"""Results whose samples the true likelihood has not weighted, and which therefore have no convergence checks."""

from typing import Any

from bilby.core.prior import PriorDict

from flexray.errors import InputError
from flexray.models.priors.transform import Parameters
from flexray.results.bilby_io import build_result, write_result
from flexray.results.plots.corner import render_corner_plot
from flexray.results.run_directory import RunDirectory
from flexray.results.summary import Interval, compute_intervals
from flexray.storage.files import write_atomic
from flexray.storage.output_files import validate_output_file

__all__ = ["validate_unused_directory", "write_unweighted_result"]


def validate_unused_directory(directory: RunDirectory) -> None:
    """Raise an `InputError` if writing a result to `directory` would replace a file or enter a run."""
    if directory.result.exists():
        raise InputError(f"{directory.path} already holds a result. Choose another --outdir.")
    if directory.manifest.exists():
        raise InputError(f"{directory.path} holds an unfinished run. Choose another --outdir.")
    validate_output_file(directory.corner_plot)


def write_unweighted_result(
    directory: RunDirectory, priors: PriorDict, samples: Parameters, **attributes: Any
) -> dict[str, Interval]:
    """Write the bilby result and the corner plot, and return the intervals of the sampled parameters.

    `attributes` are passed to bilby's `Result`.

    Parameters
    ----------
    directory : RunDirectory
        The run's output directory.
    priors : PriorDict
    samples : dict of ndarray, shape (n,)
        Equal-weight samples, by parameter.
    """
    result = build_result(
        priors, samples, outdir=directory.path, meta_data={}, num_likelihood_evaluations=0, **attributes
    )
    names = result.search_parameter_keys
    plot = render_corner_plot({result.sampler: samples}, names, result.injection_parameters or {})
    write_atomic(directory.corner_plot, plot)
    write_result(directory.result, result)
    return compute_intervals(samples, names)
