"""The content of summary.json. The keys of these dictionaries are its stored keys, which docs/formats.md defines."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

import numpy as np

from flexray.errors import InputError
from flexray.execution.cpu_time import Costs, tabulate_stages
from flexray.sampler.convergence import Estimate
from flexray.sampler.stages import Stage
from flexray.sampler.state import Outcome
from flexray.storage.formats import read_json

if TYPE_CHECKING:
    from flexray.models.model import Target, ValidationResult

__all__ = [
    "Cycle",
    "Interval",
    "PosteriorSummary",
    "Summary",
    "add_costs",
    "compute_intervals",
    "read_summary",
    "summarize_posterior",
]


class Interval(TypedDict):
    """The 5th, 50th and 95th percentiles of one parameter."""

    lower: float
    median: float
    upper: float


class Cycle(TypedDict):
    """The draws of one training cycle, whose network was `trained_on` that many points."""

    trained_on: int
    efficiency: float
    draws: int
    effective_samples: float
    log_z: float
    log_z_error: float
    pareto_shape: float
    largest_share: float


class ModeSummary(TypedDict):
    """One mode: its fraction of the posterior, the `starts` that reached it, and its sample of highest likelihood."""

    mass: float
    starts: int
    log_likelihood: float
    parameters: dict[str, float]


class ModeSearchSummary(TypedDict):
    """The effort and the result of the mode search. `unseen_mass` is None if the run made no search."""

    prior_draws: int
    starts: int
    unseen_mass: float | None
    modes: list[ModeSummary]


class PosteriorSummary(TypedDict):
    """What the sampler found. `doubts` lists the failed convergence checks. In the file, NaN is stored as None."""

    label: str
    converged: bool
    doubts: list[str]
    notes: list[str]
    path: str
    log_evidence: float
    log_bayes_factor: float | None
    log_evidence_error: float
    network_log_evidence: float | None
    effective_samples: float
    efficiency: float
    likelihood_calls: int
    failed_calls: int
    first_failure: str
    cycles: list[Cycle]
    mode_search: NotRequired[ModeSearchSummary]  # release 0.1.0 did not record it
    medians: dict[str, Interval]
    options: dict[str, Any]


class Summary(PosteriorSummary):
    """A `PosteriorSummary` with the costs, which are known only after the other files have been written."""

    workers: int
    nodes: int
    cpu_seconds: float
    wall_seconds: float
    stage_seconds: dict[str, float]
    utilisation: dict[str, float]


def compute_intervals(samples: Mapping[str, np.ndarray], names: Iterable[str]) -> dict[str, Interval]:
    """Return the median and 90% interval of each of `names`, from equal-weight `samples`."""
    intervals = {}
    for name in names:
        lower, median, upper = np.percentile(samples[name], [5, 50, 95]).tolist()
        intervals[name] = Interval(lower=lower, median=median, upper=upper)
    return intervals


def _summarize_cycle(training_size: int, estimate: Estimate) -> Cycle:
    return Cycle(
        trained_on=training_size,
        efficiency=estimate.efficiency,
        draws=estimate.draws,
        effective_samples=estimate.effective_samples,
        log_z=estimate.log_z,
        log_z_error=estimate.log_z_error,
        pareto_shape=estimate.pareto_shape,
        largest_share=estimate.max_weight,
    )


def _summarize_mode_search(target: Target, outcome: Outcome) -> ModeSearchSummary:
    prior_transform = target.likelihood.prior_transform
    modes = []
    for mode in outcome.modes:
        columns = prior_transform.to_physical(mode.point[None])
        parameters = {name: columns[name].item() for name in prior_transform.names}
        modes.append(
            ModeSummary(mass=mode.mass, starts=mode.start_count, log_likelihood=mode.log_l, parameters=parameters)
        )
    return ModeSearchSummary(
        prior_draws=outcome.state.archive.count_points(Stage.SURVEY),
        starts=outcome.start_count,
        unseen_mass=outcome.unseen_mass,
        modes=modes,
    )


def summarize_posterior(
    *,
    label: str,
    target: Target,
    outcome: Outcome,
    validation: ValidationResult,
    call_count: int,
    intervals: dict[str, Interval],
    options: dict[str, Any],
) -> PosteriorSummary:
    """Combine the sampler's `outcome` with the model's `validation`. `call_count` includes the set-up.

    Parameters
    ----------
    label : str
    target : Target
        Gives the path and the noise evidence.
    outcome : Outcome
    validation : ValidationResult
    call_count : int
    intervals : dict of Interval
        From `compute_intervals`.
    options : dict
        The options, with the seed that was used.
    """
    estimate = outcome.estimate
    failed_checks = outcome.failed_checks + validation.failed_checks
    log_noise_evidence = target.log_noise_evidence
    return PosteriorSummary(
        label=label,
        converged=not failed_checks,
        doubts=failed_checks,
        notes=validation.notes,
        path=target.path,
        log_evidence=estimate.log_z + log_noise_evidence if target.use_ratio else estimate.log_z,
        log_bayes_factor=estimate.log_z if target.use_ratio else estimate.log_z - log_noise_evidence,
        log_evidence_error=estimate.log_z_error,
        network_log_evidence=outcome.network_log_z,
        effective_samples=estimate.effective_samples,
        efficiency=(outcome.state.estimates or [estimate])[-1].efficiency,
        likelihood_calls=call_count,
        failed_calls=outcome.failed_calls,
        first_failure=outcome.failure,
        cycles=list(map(_summarize_cycle, outcome.state.trained_on, outcome.state.estimates, strict=False)),
        mode_search=_summarize_mode_search(target, outcome),
        medians=intervals,
        options=options,
    )


def add_costs(summary: PosteriorSummary, costs: Costs, *, worker_count: int, node_count: int) -> Summary:
    """Return the whole summary, with the `costs` of all starts of the run.

    Parameters
    ----------
    summary : PosteriorSummary
    costs : Costs
    worker_count, node_count : int
        Of the latest start.
    """
    stage_seconds, utilization = tabulate_stages(costs)
    return Summary(
        **summary,
        workers=worker_count,
        nodes=node_count,
        cpu_seconds=round(costs.cpu_seconds, 2),
        wall_seconds=round(costs.wall_seconds, 2),
        stage_seconds=stage_seconds,
        utilisation=utilization,
    )


def read_summary(path: Path) -> Summary:
    """Return the content of the summary.json at `path`, or raise an `InputError` if a key is missing."""
    content = read_json(path)
    if missing := sorted(Summary.__required_keys__ - content.keys()):
        raise InputError(f"{path} is damaged (it has no entry {missing[0]!r}). Delete it, and run again to rewrite it.")
    return cast(Summary, content)
