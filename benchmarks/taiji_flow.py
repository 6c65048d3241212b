"""On 40 Taiji events from the prior, on one core: the flow's speed and efficiency, and the error of heterodyning."""

import itertools
import logging
import os
import sys
import time
from typing import NamedTuple

from benchmarks.harness.processes import SINGLE_THREAD_ENVIRONMENT

os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # takes effect only before NumPy is imported

import numpy as np

from benchmarks.harness.context import build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import EXAMPLES
from flexray.execution.logs import suppress_bilby_logs
from flexray.sampler.annealing import build_fitted_proposal
from flexray.sampler.problem import Values
from flexray.sampler.weights import compute_ess, resample
from flexray.space.config import SpaceCase
from flexray.space.flow.network import Flow
from flexray.space.flow.sampling import draw_flow_samples, load_flow
from flexray.space.inference import search
from flexray.space.inference.event import Event, load_observation
from flexray.space.model import build_event_model
from flexray.workflows.cases import generate_injection_cases, read_case

_EVENT_COUNT = 40
_TIMED_DRAW_COUNT = 10_000
_WEIGHTED_DRAW_COUNT = 2000
_CHECKED_SAMPLE_COUNT = 30

_MAX_MEDIAN_SECONDS = 1.3
_MAX_LOG_LIKELIHOOD_ERROR = 0.05


class EventFigures(NamedTuple):
    """The `seconds` of the search and the draws, both first-cycle efficiencies, and the heterodyned ln L's error."""

    seconds: float
    flow_efficiency: float
    fisher_efficiency: float
    log_likelihood_error: float


def measure_first_cycle(event: Event, flow: Flow | None, rng: np.random.Generator) -> tuple[float, float]:
    """Weight draws of the sampler's first proposal for `event`, built from `flow` if there is one, using `rng`.

    Returns
    -------
    efficiency : float
        The effective sample size per draw.
    log_likelihood_error : float
        The largest difference between the heterodyned ln L and that on all bins, over a few posterior samples.
    """
    model = build_event_model(event, flow)
    likelihood = model.target.likelihood
    space = model.build_space()
    initial_points = model.get_initial_points()
    proposal = build_fitted_proposal(initial_points, np.zeros(len(initial_points)), space, rng)
    points, _ = proposal.draw(_WEIGHTED_DRAW_COUNT, space, rng)
    values = likelihood(points, np.arange(_WEIGHTED_DRAW_COUNT, dtype=np.uint32))
    log_weights = values.log_l - proposal.compute_log_density(points)
    indices = resample(log_weights, _CHECKED_SAMPLE_COUNT, rng)
    samples = likelihood.to_samples(points[indices], Values(values.log_l[indices], values.payload[indices]), rng)
    errors = np.abs(event.data.compute_log_likelihood_at(samples) - samples["log_likelihood"])
    return compute_ess(log_weights) / _WEIGHTED_DRAW_COUNT, errors.max()


def measure_event(case: SpaceCase, flow: Flow, rng: np.random.Generator) -> EventFigures:
    """Simulate the injection of `case`, and return its figures for `flow`, using `rng`."""
    observation = load_observation(case)
    search._build_template_bank.cache_clear()  # each event pays for the bank, as a new process would
    start_time = time.perf_counter()
    event = Event.from_observation(observation, case)
    draw_flow_samples(event, flow, _TIMED_DRAW_COUNT, rng)
    seconds = time.perf_counter() - start_time
    flow_efficiency, log_likelihood_error = measure_first_cycle(event, flow, rng)
    fisher_efficiency, _ = measure_first_cycle(event, None, rng)
    return EventFigures(seconds, flow_efficiency, fisher_efficiency, log_likelihood_error)


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args())
    suppress_bilby_logs(logging.ERROR)
    flow = load_flow()
    rng = np.random.default_rng(1)
    cases = generate_injection_cases(read_case(EXAMPLES / "taiji.toml", {"seed": 3}), snr_range=(0, np.inf))
    figures = []
    for case in itertools.islice(cases, _EVENT_COUNT):
        assert isinstance(case, SpaceCase)
        figures.append(measure_event(case, flow, rng))
    seconds, flow_efficiencies, fisher_efficiencies, errors = np.transpose(figures)

    row = {
        "label": f"{_EVENT_COUNT} events",
        "median_seconds": np.median(seconds),
        "percentile_90_seconds": np.percentile(seconds, 90),
        "max_log_likelihood_error": errors.max(),
        "flow_efficiency_percent": 100 * np.median(flow_efficiencies),
        "fisher_efficiency_percent": 100 * np.median(fisher_efficiencies),
        "improved_count": np.count_nonzero(flow_efficiencies > fisher_efficiencies),
        "efficiency_ratio": np.exp(np.log(flow_efficiencies / fisher_efficiencies).mean()),
    }
    context.record("taiji_flow", [row])
    goals_met = [
        check_goal(
            f"the search and the draws take at most {_MAX_MEDIAN_SECONDS} s at the median",
            np.median(seconds) <= _MAX_MEDIAN_SECONDS,
        ),
        check_goal(
            f"the heterodyned ln L is within {_MAX_LOG_LIKELIHOOD_ERROR}", errors.max() <= _MAX_LOG_LIKELIHOOD_ERROR
        ),
    ]
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
