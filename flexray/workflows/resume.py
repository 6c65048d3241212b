"""Decide whether an output directory holds this analysis, before any of its files is reused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flexray.config.options import Options
from flexray.errors import InputError
from flexray.execution.journal import read_journal
from flexray.execution.task_queue import WORKER_LOSS_PREFIX, get_point_seeds
from flexray.models.model import IdentifiableModel
from flexray.models.priors.transform import PriorTransform
from flexray.results.manifest import Manifest
from flexray.results.revalidation import LikelihoodComparison, StoredValues
from flexray.results.run_directory import Checkpoint, RunDirectory
from flexray.results.stored_network import StoredNetwork
from flexray.results.summary import Summary, read_summary
from flexray.sampler.stages import Stage
from flexray.sampler.state import State
from flexray.storage.files import translate_read_errors
from flexray.storage.formats import read_json

__all__ = ["ResumePoint", "adopt_stored_method", "get_finished_summary", "get_input_digests", "prepare_directory"]

_MARGINALIZED_PATHS = ("dominant-mode", "modes", "polarisations")
_POSTERIOR_DEPTH_NATS = 5.0  # plus one for each dimension, this holds nearly all of a Gaussian posterior


@dataclass(frozen=True)
class ResumePoint:
    """Where an analysis starts.

    Attributes
    ----------
    seed : int
        The seed of the run.
    checkpoint : Checkpoint or None
        None if there is nothing to resume from.
    call_count : int
        The likelihood calls that validating the directory took.
    """

    seed: int
    checkpoint: Checkpoint | None = None
    call_count: int = 0


def get_input_digests(model: IdentifiableModel, options: Options) -> dict[str, str]:
    """Return, for the name of each input, text that changes when the input does.

    Parameters
    ----------
    model : IdentifiableModel
        Gives the data, waveform and prior.
    options : Options
        Gives the preset and the first set, which a resumed run must keep.
    """
    priors = {f"prior on {name}": text for name, text in PriorTransform(model.target.priors).describe().items()}
    settings = {"path": model.target.path, "preset": options.preset, "first_set": options.first_set}
    return (
        model.compute_input_digests()
        | priors
        | settings
        | {"order of parameters": " ".join(model.target.likelihood.prior_transform.names)}
    )


def adopt_stored_method(options: Options, directory: RunDirectory) -> Options:
    """Return `options` with each automatic choice of method restricted to that of the run in `directory`, if any.

    A stored point belongs to its path's unit cube, so a run cannot move to a path that did not exist when it began.
    """
    if not (directory.manifest.exists() and directory.list_outputs()):
        return options
    with translate_read_errors(directory.manifest):
        digests = dict(read_json(directory.manifest)["identity"])
    if digests.get("path") == "polarisations" and options.path == "auto":
        options = replace(options, path="polarisations")
    if digests.get("path") in _MARGINALIZED_PATHS and "interpolation" not in digests:
        options = replace(options, interpolation="none")
    return options


def _build_manifest(model: IdentifiableModel, options: Options, metadata: Mapping[str, Any]) -> Manifest:
    return Manifest(
        seed=options.seed,
        input_digests=get_input_digests(model, options),
        reference_log_likelihoods=model.target.reference_log_likelihoods,
        prior_structure=PriorTransform(model.target.priors).describe_structure(),
        log_noise_evidence=model.target.log_noise_evidence,
        metadata=metadata,
    )


def _read_journal_values(directory: RunDirectory, state: State, seed: int) -> StoredValues | None:
    """Pair the checkpoint's points with the journal's values, except points that crashed or hung a worker."""
    records = read_journal(directory.journal) if directory.journal.exists() else []
    if not records:
        return None
    points = state.archive.points
    log_likelihoods = np.full(len(points), np.nan)
    evaluated = np.zeros(len(points), bool)
    for first, values in records:
        stop = first + len(values.log_l)
        if stop > len(points):
            raise InputError(f"{directory.journal} is ahead of the checkpoint. Restore both from one backup.")
        log_likelihoods[first:stop] = values.log_l
        evaluated[first:stop] = not values.failure.startswith(WORKER_LOSS_PREFIX)
    # The mode search can follow the posterior's draws, which must come last.
    is_posterior = state.archive.get_stage_mask(Stage.SAMPLE, len(points)) & evaluated
    other_indices = np.flatnonzero(evaluated & ~is_posterior)
    indices = np.append(other_indices, np.flatnonzero(is_posterior))
    return StoredValues(
        points=points[indices],
        log_likelihoods=log_likelihoods[indices],
        seeds=get_point_seeds(seed, indices),
        posterior_start=len(other_indices),
    )


def _read_network_values(directory: RunDirectory, model: IdentifiableModel) -> StoredValues | None:
    """Return the training points of the stored network. Those of highest likelihood stand for the posterior."""
    if not directory.network.exists():
        return None
    training_set = StoredNetwork.read(directory.network).get_training_set(model.target.likelihood.prior_transform)
    order = np.argsort(training_set.log_l, kind="stable")
    log_likelihoods = training_set.log_l[order]
    max_depth = _POSTERIOR_DEPTH_NATS + training_set.points.shape[1]
    return StoredValues(
        points=training_set.points[order],
        log_likelihoods=log_likelihoods,
        seeds=order.astype(np.uint32),
        posterior_start=int(np.searchsorted(log_likelihoods, log_likelihoods.max(initial=-np.inf) - max_depth)),
    )


def prepare_directory(
    directory: RunDirectory, model: IdentifiableModel, options: Options, metadata: Mapping[str, Any]
) -> ResumePoint:
    """Write the manifest of a new run, or validate the directory of an earlier one.

    Parameters
    ----------
    directory : RunDirectory
    model : IdentifiableModel
    options : Options
    metadata : mapping
        The case that defines the model, if there is one. It is stored in a new manifest.

    Raises
    ------
    InputError
        If the directory holds another analysis, or files that can no longer be validated. Nothing is overwritten.
    """
    manifest = _build_manifest(model, options, metadata)
    outputs = directory.list_outputs()
    if not outputs:
        return ResumePoint(manifest.write(directory.manifest))
    if not directory.manifest.exists():
        raise InputError(
            f"{directory.path} holds a {outputs[0].name} that is not from this run. Choose another directory."
        )
    seed = manifest.validate(directory.manifest)

    checkpoint = directory.read_checkpoint()
    stored = _read_journal_values(directory, checkpoint.state, seed) if checkpoint else None
    if stored is None and outputs == [directory.checkpoint]:
        return ResumePoint(seed)  # no value survives, and the proposals may have been fitted to another likelihood
    stored = stored or _read_network_values(directory, model)
    if stored is None and "case" in metadata:
        return ResumePoint(seed, checkpoint)  # a case file holds no code, so the digests cover every input
    if stored is None:
        raise InputError(
            f"{directory.path} cannot be compared with this likelihood, because {directory.checkpoint.name} or "
            f"{directory.journal.name} is missing. Nothing was overwritten. "
            "Restore the file, or choose another directory."
        )
    comparison = LikelihoodComparison(model.target.likelihood, stored)
    if difference := comparison.find_difference():
        raise Manifest.build_mismatch_error(directory.path, [f"likelihood ({difference})"])
    return ResumePoint(seed, checkpoint, comparison.call_count)


def get_finished_summary(directory: RunDirectory, options: Options) -> Summary | None:
    """Return the stored summary if running again with `options` could add nothing, and otherwise None.

    Parameters
    ----------
    directory : RunDirectory
        The run's output directory.
    options : Options
        The options of this start of the run.
    """
    if not (directory.summary.exists() and directory.result.exists()):
        return None
    summary = read_summary(directory.summary)
    previous = Options.from_mapping(summary["options"])
    if summary["converged"]:
        is_finished = options.effective_samples <= previous.effective_samples
    else:
        is_finished = (
            options.effective_samples == previous.effective_samples and options.call_budget == previous.call_budget
        )
    return summary if is_finished else None
