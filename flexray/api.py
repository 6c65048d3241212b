"""The Python interface: sample a likelihood, and open a finished run."""

import shutil
import signal
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bilby.core.likelihood import Likelihood
from bilby.core.prior import Prior, PriorDict
from bilby.gw import GravitationalWaveTransient

from flexray.config.options import Options
from flexray.errors import InputError, Interrupted, NotConvergedError
from flexray.execution.executor import Resources
from flexray.execution.logs import configure_logging
from flexray.models.black_box import build_function_target
from flexray.models.generic import GenericModel
from flexray.models.model import Model
from flexray.models.priors.transform import PriorTransform, copy_priors
from flexray.results.run import Run
from flexray.results.run_directory import RunDirectory
from flexray.workflows.analysis import AnalysisRequest
from flexray.workflows.likelihood import build_likelihood_model, run_model

__all__ = ["Run", "load", "sample"]


def _to_prior_dict(priors: Mapping[str, Prior | float]) -> PriorDict:
    if not isinstance(priors, Mapping):
        raise InputError(
            f"priors must map names to bilby's priors, as in {{'x': bilby.core.prior.Uniform(0, 1)}}, not {priors!r}."
        )
    PriorTransform(priors)  # validates each entry before bilby would parse text as code
    prior_dict = copy_priors(priors) if isinstance(priors, PriorDict) else PriorDict(dict(priors))
    prior_dict.convert_floats_to_delta_functions()
    return prior_dict


def _keep_if_resumable(temporary_directory: Path, error: BaseException) -> None:
    """Keep the directory of a failed run if it holds work, and tell the user how to continue. Otherwise delete it."""
    if RunDirectory(temporary_directory).checkpoint.exists():
        error.add_note(f"To continue, call again with outdir={str(temporary_directory)!r}.")
    else:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def sample(
    log_likelihood: Callable[[Any], Any] | Likelihood,
    priors: Mapping[str, Prior | float],
    *,
    outdir: str | Path | None = None,
    vectorized: bool = False,
    label: str = "flexray",
    start_from: str | Path | None = None,
    workers: int | None = None,
    address: str | None = None,
    nodes: int = 1,
    **options: Any,
) -> Run:
    """Sample the posterior, and return the finished run.

    Parameters
    ----------
    log_likelihood : callable or bilby.Likelihood
        A function from a dictionary of parameter values to ln L, or a bilby likelihood.
    priors : mapping
        A bilby prior or a fixed number for each parameter.
    outdir : str or Path, optional
        The output directory, from which the same call resumes. By default it is temporary, and is deleted with the
        returned object if the run converges.
    vectorized : bool
        Whether the function takes arrays of shape (n,), and returns ln L of shape (n,).
    label : str
        The label of the result.
    start_from : str or Path, optional
        The output directory of a run whose network and points may save calls.
    workers : int, optional
        The number of Ray workers, by default one for each physical core. 0 runs in this process, without Ray.
    address : str, optional
        HOST:PORT of a cluster to join.
    nodes : int
        The number of that cluster's nodes to wait for.
    **options
        The options of a case's [sampler] table, such as `effective_samples` and `seed`.

    Returns
    -------
    Run

    Raises
    ------
    InputError
        If the input is invalid, or `outdir` holds another analysis.
    RunError
        If the file system or the cluster failed.
    NotConvergedError
        If the run failed a convergence check.
    """
    run_options = Options.from_mapping(options)
    prior_dict = _to_prior_dict(priors)
    if not (callable(log_likelihood) or isinstance(log_likelihood, Likelihood)):
        raise InputError(f"log_likelihood must be a function or a bilby likelihood, not {log_likelihood!r}.")
    resources = Resources(workers=workers, address=address, nodes=nodes)

    def build_model(model_options: Options) -> Model:
        if isinstance(log_likelihood, Likelihood):
            return build_likelihood_model(log_likelihood, prior_dict, model_options)
        reason = "the likelihood is a plain function"
        return GenericModel(build_function_target(log_likelihood, prior_dict, reason=reason, vectorized=vectorized))

    configure_logging()
    output_directory = Path(outdir or tempfile.mkdtemp(prefix="flexray-run-"))
    request = AnalysisRequest(
        label=label,
        log_name=label,
        options=run_options,
        output_directory=output_directory,
        start_from=Path(start_from) if start_from else None,
    )
    try:
        run_model(build_model, request, resources)
        # The network of a transient likelihood has other parameters than `priors`, and its own prior is stored.
        run = Run(output_directory, None if isinstance(log_likelihood, GravitationalWaveTransient) else prior_dict)
        if not run.converged:
            raise NotConvergedError(run)
    except BaseException as error:
        if not outdir:
            _keep_if_resumable(output_directory, error)
        if isinstance(error, Interrupted) and error.signal_number != signal.SIGINT:
            raise SystemExit(128 + error.signal_number) from error
        raise
    if not outdir:
        weakref.finalize(run, shutil.rmtree, output_directory, ignore_errors=True)
    return run


def load(path: str | Path, priors: Mapping[str, Prior | float] | None = None) -> Run:
    """Open a finished run, without running any code from its files.

    Parameters
    ----------
    path : str or Path
        The run's output directory.
    priors : mapping, optional
        The run's priors. They are needed to use the network only if they are defined by your own code.

    Returns
    -------
    Run
    """
    return Run(Path(path), priors)
