"""Convert the sampler's outcome to the files of a run."""

import json
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

import flexray
from flexray.execution.cpu_time import Costs
from flexray.models.model import PostprocessingModel, Target
from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.results.bilby_io import build_result, write_result
from flexray.results.diagnostics import Diagnostics, LikelihoodSlice
from flexray.results.report import render_figures, render_report
from flexray.results.run_directory import RunDirectory
from flexray.results.stored_network import StoredNetwork
from flexray.results.summary import PosteriorSummary, compute_intervals, read_summary, summarize_posterior
from flexray.sampler.problem import Values
from flexray.sampler.state import Outcome
from flexray.sampler.weights import logsumexp, normalize_log_weights, resample
from flexray.storage.files import write_atomic
from flexray.storage.formats import write_arrays

__all__ = [
    "RunRecord",
    "bind_corner_plot",
    "draw_equal_weight_indices",
    "get_versions",
    "write_outputs",
    "write_report",
]

_RECORDED_PACKAGES = ("bilby", "lalsuite", "numpy", "scipy", "numba", "torch", "ray", "eryn", "pocomc")
_POSTERIOR_STREAM = 2**20  # keeps these random numbers apart from the sampler's streams


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What the result records of a run besides its samples.

    Attributes
    ----------
    label : str
    options : dict
        The options, with the seed that was used.
    provenance : mapping
        The input digests and the case. Each value is stored as JSON text.
    costs : Costs
    slices : list of LikelihoodSlice
        The surrogate against the likelihood, for the report.
    """

    label: str
    options: dict[str, Any]
    provenance: Mapping[str, Any]
    costs: Costs
    slices: list[LikelihoodSlice]


def draw_equal_weight_indices(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` indices by systematic resampling, shuffled so that any prefix is a fair sample.

    Parameters
    ----------
    log_weights : ndarray, shape (n,)
        They need not be normalized.
    count : int
    rng : numpy.random.Generator
    """
    return rng.permutation(resample(log_weights, count, rng))


def _compute_weighted_samples(target: Target, outcome: Outcome, rng: np.random.Generator) -> Parameters:
    """Return the physical samples, with `log_prior` and a normalized `log_weight`."""
    samples = target.likelihood.to_samples(outcome.points, Values(outcome.log_l, outcome.payload), rng)
    log_allowed_fraction = outcome.state.archive.prior.log_acceptance
    samples["log_prior"] = PriorTransform(target.priors).compute_log_prior(samples) - log_allowed_fraction
    samples["log_weight"] = outcome.log_w - logsumexp(outcome.log_w)
    return samples


def _write_proposal(directory: RunDirectory, model: PostprocessingModel, outcome: Outcome) -> None:
    """Write the flow's draws or the surrogate network, whichever the run used."""
    if flow_samples := model.get_flow_samples():
        write_arrays(directory.flow_samples, flow_samples)
    elif network := outcome.state.network:
        prior_transform = model.target.likelihood.prior_transform
        StoredNetwork.from_training_set(network, outcome.training_set, prior_transform).write(directory.network)


def get_versions() -> dict[str, str]:
    """Return the versions of flexray, Python and the packages that affect results."""
    versions = {"flexray": flexray.__version__, "python": platform.python_version()}
    return versions | {package: version(package) for package in _RECORDED_PACKAGES}


def _build_metadata(summary: PosteriorSummary, provenance: Mapping[str, Any]) -> dict[str, Any]:
    texts = {key: json.dumps(value) for key, value in {"summary": summary, **provenance}.items()}
    return {"versions": get_versions(), **texts}


def write_outputs(
    directory: RunDirectory, model: PostprocessingModel, outcome: Outcome, record: RunRecord
) -> tuple[PosteriorSummary, Parameters]:
    """Write the samples, the network, the bilby result and the diagnostics.

    Parameters
    ----------
    directory : RunDirectory
        The run's output directory.
    model : PostprocessingModel
    outcome : Outcome
        The sampler's weighted points.
    record : RunRecord

    Returns
    -------
    summary : PosteriorSummary
    posterior : dict of ndarray, shape (n,)
        Equal-weight samples, with the derived parameters.
    """
    target = model.target
    _write_proposal(directory, model, outcome)
    rng = np.random.default_rng([record.options["seed"], _POSTERIOR_STREAM])
    weighted_samples = _compute_weighted_samples(target, outcome, rng)
    write_arrays(directory.weighted_samples, weighted_samples)

    log_weights = weighted_samples.pop("log_weight")
    sample_count = max(record.options["effective_samples"], int(outcome.estimate.effective_samples))
    indices = draw_equal_weight_indices(log_weights, sample_count, rng)
    posterior = {name: column[indices] for name, column in weighted_samples.items()}
    validation = model.validate_posterior(posterior)
    best_index = posterior["log_likelihood"].argmax()
    traces = model.compute_traces({name: column[best_index].item() for name, column in posterior.items()})
    posterior = model.add_derived_parameters(posterior)

    names = model.get_plot_parameters() or PriorTransform(target.priors).names
    varying_names = [name for name in names if name in posterior and np.ptp(posterior[name]) > 0]
    summary = summarize_posterior(
        label=record.label,
        target=target,
        outcome=outcome,
        validation=validation,
        call_count=outcome.calls + record.costs.extra_calls + validation.call_count + bool(traces),
        intervals=compute_intervals(posterior, varying_names),
        options=record.options,
    )
    mean_log_likelihood = normalize_log_weights(log_weights) @ weighted_samples["log_likelihood"]
    result = build_result(
        target.priors,
        posterior,
        label=record.label,
        outdir=directory.path,
        sampler="flexray",
        sampler_kwargs={name: value for name, value in record.options.items() if value is not None},
        injection_parameters=model.get_injection_parameters(),
        meta_data=model.get_result_metadata() | {"flexray": _build_metadata(summary, record.provenance)},
        use_ratio=target.use_ratio,
        log_evidence=summary["log_evidence"],
        log_evidence_err=summary["log_evidence_error"],
        log_noise_evidence=target.log_noise_evidence,
        log_bayes_factor=summary["log_bayes_factor"],
        information_gain=float(mean_log_likelihood - outcome.estimate.log_z),
        num_likelihood_evaluations=summary["likelihood_calls"],
        sampling_time=timedelta(seconds=record.costs.wall_seconds),
    )
    write_result(directory.result, result)
    diagnostics = Diagnostics.from_outcome(outcome, target.likelihood.prior_transform, record.slices, posterior, traces)
    diagnostics.write(directory.diagnostics)
    return summary, posterior


def _render_corner_plot(*arguments: Any) -> bytes:
    from flexray.results.plots.corner import render_corner_plot  # only the process that draws imports matplotlib

    return render_corner_plot(*arguments)


def bind_corner_plot(
    summary: PosteriorSummary, posterior: Parameters, injection_parameters: dict[str, float] | None
) -> Callable[[], bytes]:
    """Return a picklable function that plots the parameters that `summary` lists, as a PNG image.

    Parameters
    ----------
    summary : PosteriorSummary
    posterior : dict of ndarray, shape (n,)
        Equal-weight samples, by parameter.
    injection_parameters : dict or None
        The true values.
    """
    names = list(summary["medians"])
    columns = {name: posterior[name] for name in names}
    return partial(_render_corner_plot, {summary["label"]: columns}, names, injection_parameters or {})


def write_report(directory: RunDirectory, figures: dict[str, str] | None = None) -> None:
    """Write report.html from the files in `directory`. `figures` are from `render_figures`, if that has been called."""
    summary = read_summary(directory.summary)
    diagnostics = Diagnostics.read(directory.diagnostics)
    figures = render_figures(diagnostics) if figures is None else figures
    write_atomic(directory.report, render_report(summary, diagnostics, directory.corner_plot.read_bytes(), figures))
