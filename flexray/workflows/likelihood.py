"""Analyze a likelihood that the user has built in Python."""

import sys
from collections.abc import Callable

from bilby.core.likelihood import Likelihood
from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient

from flexray.config.options import Options
from flexray.execution.cpu_time import CpuTimeTracker
from flexray.execution.executor import Resources
from flexray.execution.factory import open_executor
from flexray.models.black_box import build_bilby_target
from flexray.models.generic import GenericModel
from flexray.models.model import Model
from flexray.results.run_directory import RunDirectory
from flexray.workflows.analysis import AnalysisRequest, run_analysis
from flexray.workflows.batch import GROUND_WORKER_MODULES
from flexray.workflows.precompilation import Precompiler
from flexray.workflows.resume import adopt_stored_method

__all__ = ["build_likelihood_model", "run_model"]


def build_likelihood_model(
    likelihood: Likelihood, priors: PriorDict, options: Options, use_ratio: bool | None = None
) -> Model:
    """Return a marginalized model if one agrees with the bilby `likelihood`, and otherwise a black box.

    If `use_ratio` is None, the ratio to the noise evidence is used when the likelihood has one.

    Parameters
    ----------
    likelihood : bilby.Likelihood
    priors : PriorDict
    options : Options
        They may restrict the paths.
    use_ratio : bool, optional
    """
    if isinstance(likelihood, GravitationalWaveTransient):
        from flexray.ground.model import build_transient_model

        return build_transient_model(likelihood, priors, options, use_ratio)
    return GenericModel(
        build_bilby_target(likelihood, priors, use_ratio, "this is not a gravitational-wave likelihood")
    )


def run_model(build_model: Callable[[Options], Model], request: AnalysisRequest, resources: Resources) -> Model:
    """Start the executor, call `build_model` while it starts, run the analysis, and return the model.

    Parameters
    ----------
    build_model : callable
        Takes the options.
    request : AnalysisRequest
    resources : Resources
        The workers and cluster to use.
    """
    # Workers import LAL in advance only if the user's likelihood is likely to need it.
    uses_lal = "lalsimulation" in sys.modules
    worker_modules = GROUND_WORKER_MODULES if uses_lal else ("flexray.models.black_box",)
    with Precompiler(resources) as precompiler, open_executor(resources, worker_modules) as executor:
        tracker = CpuTimeTracker(executor)
        if not RunDirectory(request.output_directory).summary.exists():
            precompiler.start(has_ground_model=uses_lal)
            executor.start()
        model = build_model(adopt_stored_method(request.options, RunDirectory(request.output_directory)))
        run_analysis(model, request, tracker)
    return model
