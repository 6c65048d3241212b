"""Reuse a finished run: sample its network, or repeat it under another prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from flexray.config.options import Options
from flexray.errors import InputError
from flexray.execution.executor import Executor, Resources
from flexray.execution.factory import open_executor
from flexray.models.priors.transform import Parameters
from flexray.results.outputs import draw_equal_weight_indices
from flexray.results.run import Run
from flexray.results.run_directory import RunDirectory
from flexray.results.summary import Interval, Summary
from flexray.results.unweighted import validate_unused_directory, write_unweighted_result
from flexray.storage.formats import read_json
from flexray.storage.locking import lock_directory
from flexray.workflows.cases import parse_case
from flexray.workflows.tasks import Task

__all__ = ["ResampleResult", "plan_new_prior_task", "resample_network"]


@dataclass(frozen=True)
class ResampleResult:
    """Samples of a run's network.

    Attributes
    ----------
    sample_count : int
    log_evidence, log_bayes_factor : float
        ln Z and ln B of the network alone. NaN if the sampler gives no evidence, or there is no noise model.
    intervals : dict of Interval
    source_summary : Summary
        The summary of the run that trained the network.
    """

    sample_count: int
    log_evidence: float
    log_bayes_factor: float
    intervals: dict[str, Interval]
    source_summary: Summary


def plan_new_prior_task(source: Path, prior_path: Path, output_directory: Path, overrides: Mapping[str, Any]) -> Task:
    """Return a task that repeats the case of the run in `source` under the prior file `prior_path`.

    `overrides` replace options of that run.

    Parameters
    ----------
    source : Path
    prior_path : Path
    output_directory : Path
        Of the new run.
    overrides : mapping
    """
    summary = Run(source).summary
    manifest = read_json(RunDirectory(source).manifest)
    if "case" not in manifest:
        raise InputError(
            f"{source} was run from Python, and its likelihood is not stored. "
            "Call flexray.sample or bilby.run_sampler with the new prior and start_from."
        )
    sampler = summary["options"] | {"preset": "default", "ess_gate": None} | dict(overrides)
    sampler["path"] = summary["path"] if summary["path"] in ("black-box", "polarisations") else "auto"
    prior = {key: value for key, value in manifest["case"].get("prior", {}).items() if key == "cosmology"}
    prior["file"] = str(prior_path.resolve())
    table = manifest["case"] | {"prior": prior, "sampler": sampler}
    read_case = partial(parse_case, table, Path(manifest["case_folder"]), summary["label"])
    return Task(prior_path.stem, read_case, output_directory, start_from=source)


def _sample_network(run: Run, sampler: str, options: Options, executor: Executor) -> tuple[Parameters, float]:
    """Return equal-weight samples, and the logarithm of the network's mean over the prior."""
    weights = run.stored_network.weights
    space = run.prior_transform.build_space()
    count = options.effective_samples
    rng = np.random.default_rng(options.seed)
    with executor.open_surrogate() as surrogate:
        if sampler == "pocomc":
            points, log_weights, log_integral = surrogate.run_pocomc(weights, space, count, rng)
        else:
            training_set = run.stored_network.get_training_set(run.prior_transform)
            points = surrogate.run_eryn(weights, space, training_set, count, rng)
            log_weights = np.zeros(len(points))
            log_integral = np.nan  # eryn's stepping-stone evidence is wrong
        points = points[draw_equal_weight_indices(log_weights, count, rng)]
        log_likelihoods = surrogate.predict(weights, points)
    return run.prior_transform.to_physical(points) | {"log_likelihood": log_likelihoods}, log_integral


def resample_network(
    source: Path,
    output_directory: Path,
    *,
    sampler: Literal["pocomc", "eryn"],
    overrides: Mapping[str, Any],
    resources: Resources,
) -> ResampleResult:
    """Sample the network of the run in `source`, with no likelihood calls, and write a bilby result.

    The samples are as accurate as the network, which that run's efficiency measures. `overrides` replace its options.

    Parameters
    ----------
    source : Path
    output_directory : Path
        It must not hold a result.
    sampler : {"pocomc", "eryn"}
    overrides : mapping
    resources : Resources
        Where the surrogate runs.
    """
    run = Run(source)
    directory = RunDirectory(output_directory)
    options = Options.from_mapping(run.summary["options"] | dict(overrides))
    priors = run.priors
    # Only the surrogate actor does any work.
    resources = replace(resources, workers=0 if resources.workers == 0 else 1)
    with lock_directory(output_directory), open_executor(resources) as executor:
        validate_unused_directory(directory)
        samples, log_integral = _sample_network(run, sampler, options, executor)
        log_noise_evidence = run.result.log_noise_evidence
        use_ratio = run.result.use_ratio
        log_evidence = log_integral + log_noise_evidence if use_ratio else log_integral
        log_bayes_factor = log_integral if use_ratio else log_integral - log_noise_evidence
        intervals = write_unweighted_result(
            directory,
            priors,
            samples,
            label=run.result.label,
            sampler=f"{sampler} on flexray's network",
            use_ratio=use_ratio,
            log_noise_evidence=log_noise_evidence,
            log_evidence=log_evidence,
            log_bayes_factor=log_bayes_factor,
        )
    return ResampleResult(options.effective_samples, log_evidence, log_bayes_factor, intervals, run.summary)
