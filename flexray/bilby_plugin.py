"""flexray as one of bilby's samplers: `bilby.run_sampler(likelihood, priors, sampler="flexray")`.

bilby may load this module only to list its samplers, so the rest of flexray is imported late.
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from bilby.core.likelihood import Likelihood
from bilby.core.prior import PriorDict
from bilby.core.result import Result
from bilby.core.sampler.base_sampler import Sampler
from bilby.core.utils import logger

from flexray.config.options import Options
from flexray.errors import InputError, Interrupted, NotConvergedError, validate_choices

if TYPE_CHECKING:
    from flexray.execution.executor import Resources
    from flexray.models.model import Target
    from flexray.results.run import Run

__all__ = ["Flexray"]

_DEFAULT_OPTIONS = {field.name: field.default for field in fields(Options)}
_COPIED_ATTRIBUTES = (
    "samples",
    "log_evidence_err",
    "information_gain",
    "num_likelihood_evaluations",
    "sampling_time",
    "parameter_labels",
    "parameter_labels_with_unit",
)


def _list_other_samplers_options() -> set[str]:
    """Return the options of bilby's own samplers, which existing scripts and bilby_pipe's presets pass to any other."""
    from bilby.bilby_mcmc import Bilby_MCMC
    from bilby.core.sampler.dynesty import Dynesty

    names = {*Dynesty.npoints_equiv_kwargs, *Dynesty.walks_equiv_kwargs, *Dynesty.check_point_equiv_kwargs}
    for sampler_class in Dynesty, Bilby_MCMC:
        names.update(inspect.signature(sampler_class.__init__).parameters)
        names.update(object.__new__(sampler_class).default_kwargs)
    for preset in getattr(sys.modules.get("bilby_pipe.utils"), "SAMPLER_SETTINGS", {}).values():
        names.update(preset)
    return names


class Flexray(Sampler):
    """The sampler that bilby builds for `sampler="flexray"`. The run's own files go to OUTDIR/flexray_LABEL.

    Parameters
    ----------
    npool : int
        The number of Ray workers. With 1, everything runs in this process.
    resume : bool
        If False, an earlier run's directory is renamed, and a new run starts.
    start_from, address, nodes
        As for `flexray.sample`.
    **options
        The options of a case's [sampler] table, and the arguments of bilby's `Sampler`.
    """

    sampler_name = "flexray"
    sampling_seed_key = "seed"
    use_ratio: bool | None
    default_kwargs: ClassVar[dict[str, Any]] = _DEFAULT_OPTIONS | {
        "resume": True,
        "start_from": None,
        "address": None,
        "nodes": 1,
    }

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Without soft_init, bilby would spend a hundred calls on timing the likelihood.
        super().__init__(*arguments, **(options | {"soft_init": True}))
        if self.priors.test_has_redundant_keys():
            raise InputError("The prior samples parameters that fix each other. Make the extra ones constraints.")

    def _translate_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        # bilby_pipe draws a new sampling_seed at each restart, so that name seeds only a new run.
        self._keeps_stored_seed = "sampling_seed" in kwargs
        super()._translate_kwargs(kwargs)
        for name in set(self.npool_equiv_kwargs) & set(kwargs):
            self._npool = kwargs.pop(name)
        unknown_names = set(kwargs) - set(self.default_kwargs)
        ignored_names = sorted(unknown_names & _list_other_samplers_options()) if unknown_names else []
        if ignored_names:
            logger.warning(f"flexray ignores these options of other samplers: {', '.join(ignored_names)}")
        for name in ignored_names:
            del kwargs[name]
        return kwargs

    def _verify_kwargs_against_default_kwargs(self) -> None:
        validate_choices(self.kwargs, self.default_kwargs, "an option of flexray")
        self._options = Options.from_mapping({name: self.kwargs[name] for name in _DEFAULT_OPTIONS})

    def _check_cached_result(self, result_class: type | None = None) -> None:
        """Disable bilby's cache, which ignores a changed prior. flexray validates the run's directory instead."""
        self.cached_result = None

    def run_sampler(self) -> Result:
        """Run or resume the analysis, and return bilby's result. A signal exits with `exit_code`."""
        from flexray.execution.logs import configure_logging
        from flexray.results.run import Run
        from flexray.workflows.analysis import AnalysisRequest
        from flexray.workflows.likelihood import build_likelihood_model, run_model

        configure_logging()
        resources = self._get_resources()
        _, (directory_name,) = self.get_expected_outputs(self.outdir, self.label)
        output_directory = Path(directory_name)
        options = self._prepare_output_directory(output_directory)
        start_from = self.kwargs["start_from"]
        request = AnalysisRequest(
            label=self.label,
            log_name=self.label,
            options=options,
            output_directory=output_directory,
            start_from=Path(start_from) if start_from else None,
        )
        build_model = partial(build_likelihood_model, self.likelihood, self.priors, use_ratio=self.use_ratio)
        try:
            target = run_model(build_model, request, resources).target
        except Interrupted as interrupt:
            self._log_interruption(interrupt.signal_number)
            sys.exit(self.exit_code)
        run = Run(output_directory)
        if not run.converged:
            raise NotConvergedError(run)
        logger.info(f"flexray took the {target.path} path: {target.reason}")
        self._fill_result(target, run)
        return self.result

    def _get_resources(self) -> Resources:
        from flexray.execution.executor import Resources

        address = self.kwargs["address"]
        workers = self.npool
        if workers in (1, None):  # bilby's default
            workers = None if address else 0
        return Resources(workers=workers, address=address, nodes=self.kwargs["nodes"])

    def _prepare_output_directory(self, path: Path) -> Options:
        """Apply `resume`, create the directory, and return the options for the run in it."""
        from flexray.results.run_directory import RunDirectory
        from flexray.storage.files import translate_write_errors

        directory = RunDirectory(path)
        if not self.kwargs["resume"]:
            directory.rename_to_backup()
        with translate_write_errors(path):
            # HTCondor holds a job that restarts without the directory that it has to transfer.
            path.mkdir(parents=True, exist_ok=True)
        if self._keeps_stored_seed and directory.list_outputs():
            logger.info(f"The run in {path} continues with its own seed, not sampling_seed={self._options.seed}")
            return replace(self._options, seed=None)
        return self._options

    def _fill_result(self, target: Target, run: Run) -> None:
        """Copy the run into the result that bilby has prepared."""
        result = self.result
        posterior = run.result.posterior
        if self.use_ratio is False and target.use_ratio:
            posterior["log_likelihood"] += target.log_noise_evidence
        else:
            self.use_ratio = target.use_ratio
        result.use_ratio = self.use_ratio
        result.priors = target.priors
        result.search_parameter_keys = list(map(str, run.result.search_parameter_keys))
        result.fixed_parameter_keys = list(map(str, run.result.fixed_parameter_keys))
        for name in _COPIED_ATTRIBUTES:
            setattr(result, name, getattr(run.result, name))
        # With use_ratio, bilby expects ln B here, and adds the noise evidence itself.
        result.log_evidence = run.result.log_bayes_factor if self.use_ratio else run.result.log_evidence
        result.log_likelihood_evaluations = posterior["log_likelihood"].to_numpy()
        result.log_prior_evaluations = posterior["log_prior"].to_numpy()
        result.sampler_kwargs["seed"] = run.summary["options"]["seed"]
        result.meta_data["flexray"] = run.result.meta_data["flexray"]
        result.samples_to_posterior = partial(_set_posterior, result, posterior, target.get_unmarginalized_likelihood())


def _set_posterior(
    result: Result,
    posterior: pd.DataFrame,
    unmarginalized_likelihood: Likelihood | None,
    *,
    likelihood: Likelihood,
    priors: PriorDict,
    conversion_function: Callable[..., pd.DataFrame] | None,
    npool: int | None,
) -> None:
    """Replace `Result.samples_to_posterior`, bilby's last step, for one call.

    A marginalized path has already drawn the parameters that the user's likelihood marginalizes. The conversion
    function therefore gets the unmarginalized likelihood, or it would draw the phase again about the wrong origin.
    """
    from flexray.execution.fork import call_in_forked_process
    from flexray.models.cosmology import get_redshift_table, use_cosmology

    del result.samples_to_posterior
    if conversion_function is None:
        result.posterior = posterior
        return
    convert = partial(conversion_function, posterior, unmarginalized_likelihood or likelihood, priors)
    if "npool" in inspect.signature(conversion_function).parameters:
        convert = partial(convert, npool=npool)
        if npool and npool > 1:
            convert = partial(call_in_forked_process, convert)
    with use_cosmology(get_redshift_table(priors)):
        result.posterior = convert()
