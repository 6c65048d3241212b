"""One analysis from start to finish: validate the output directory, sample, and write the results."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from flexray.config.options import Options
from flexray.errors import InputError
from flexray.execution.cpu_time import Costs, CpuTimeTracker, add_stages
from flexray.execution.executor import Executor, Workload
from flexray.execution.journal import Journal
from flexray.execution.progress import ProgressMonitor
from flexray.execution.task_queue import TaskQueue
from flexray.models.model import Model, SamplingModel
from flexray.results.diagnostics import Diagnostics, LikelihoodSlice, compute_slices
from flexray.results.outputs import RunRecord, bind_corner_plot, write_outputs, write_report
from flexray.results.report import render_figures
from flexray.results.run_directory import Checkpoint, RunDirectory
from flexray.results.summary import Summary, add_costs, read_summary
from flexray.sampler.loop import run_sampler
from flexray.sampler.state import Outcome, State, build_initial_state
from flexray.sampler.strategies import build_strategy
from flexray.storage.files import write_atomic
from flexray.storage.formats import write_json
from flexray.storage.locking import lock_directory
from flexray.workflows.earlier_run import read_earlier_run
from flexray.workflows.resume import ResumePoint, get_finished_summary, get_input_digests, prepare_directory

__all__ = ["AnalysisRequest", "run_analysis"]

logger = logging.getLogger("flexray")


@dataclass(frozen=True, kw_only=True)
class AnalysisRequest:
    """How to analyze a model.

    Attributes
    ----------
    label : str
        The label of the result.
    log_name : str
        The name that begins each line of the log.
    options : Options
    output_directory : Path
    start_from : Path or None
        The output directory of a run whose network and points may save calls.
    write_plots : bool
        Whether to write the corner plot and the report.
    metadata : mapping
        The case that defines the model, if there is one.
    """

    label: str
    log_name: str
    options: Options
    output_directory: Path
    start_from: Path | None = None
    write_plots: bool = True
    metadata: Mapping[str, Any] = field(default_factory=dict)


class _Session:
    """One start of a run, which adds its costs to those of earlier starts."""

    def __init__(
        self,
        request: AnalysisRequest,
        *,
        tracker: CpuTimeTracker,
        queue: TaskQueue,
        costs: Costs,
        start_time: float,
        use_ratio: bool,
    ) -> None:
        self.directory = RunDirectory(request.output_directory)
        self.queue = queue
        self.progress = ProgressMonitor(
            request.log_name, request.options.effective_samples, self._write_checkpoint, use_ratio=use_ratio
        )
        self._tracker = tracker
        self._costs = costs
        self._start_time = start_time

    def measure_costs(self) -> Costs:
        """Return the costs of all starts of the run, up to now."""
        self._costs.cpu_seconds += self._tracker.record_usage(self.queue)
        costs = deepcopy(self._costs)
        costs.wall_seconds += time.time() - self._start_time
        add_stages(
            costs,
            self.progress.stage_intervals,
            list(self.queue.busy_intervals),
            self._tracker.executor.get_worker_intervals(),
        )
        return costs

    def close(self) -> None:
        self.progress.close()
        self._tracker.unregister(self.queue)

    def _write_checkpoint(self, state: State) -> None:
        self.directory.write_checkpoint(Checkpoint(state, self.measure_costs()))


def _validate_budget(model: SamplingModel, options: Options) -> None:
    if options.call_budget <= model.target.setup_call_count:
        raise InputError(
            f"max_calls = {options.call_budget:,} does not cover the {model.target.setup_call_count:,} calls that "
            "setting up this likelihood takes. Raise max_calls: a run needs several thousand."
        )


def _validate_fresh_start(directory: RunDirectory) -> None:
    """A run with no checkpoint starts from the beginning, which must not replace its results."""
    if directory.list_outputs() not in ([], [directory.checkpoint]):
        raise InputError(
            f"The run in {directory.path} cannot be continued, because {directory.checkpoint.name} is missing. "
            "Nothing was overwritten. Restore the file, or choose another directory."
        )


def _get_starting_checkpoint(
    model: SamplingModel, request: AnalysisRequest, resume_point: ResumePoint, executor: Executor
) -> Checkpoint:
    if resume_point.checkpoint:
        return resume_point.checkpoint
    _validate_fresh_start(RunDirectory(request.output_directory))
    warm_start, start_points = read_earlier_run(model, request.start_from, resume_point.seed)
    worker_count, _ = executor.wait_until_ready()
    return Checkpoint(build_initial_state(model.build_space(), worker_count, warm_start, start_points), Costs())


def _describe_start(worker_count: int, node_count: int, seed: int, journal: Journal) -> str:
    nodes = "1 node" if node_count == 1 else f"{node_count} nodes"
    text = f"Using {worker_count} workers on {nodes}" if worker_count else "Using this process alone"
    text += f", seed {seed}"
    recovered_count = sum(len(values.log_l) for _, values in journal.recovered)
    return f"{text}; resuming after {recovered_count:,} calls" if recovered_count else text


def _sample(
    model: SamplingModel, options: Options, *, seed: int, state: State, session: _Session, executor: Executor
) -> tuple[Outcome, list[LikelihoodSlice]]:
    """Run the sampler, and slice the final network while the surrogate is available."""
    likelihood = model.target.likelihood
    space = model.build_space()
    workload = Workload(likelihood, model.get_node_check(), options.call_timeout)
    with (
        threadpool_limits(1),  # so that sums do not depend on the number of cores
        executor.open_evaluator(workload, session.queue, session.progress.report_calls) as evaluator,
        executor.open_surrogate() as surrogate,
    ):
        outcome = run_sampler(
            space=space,
            settings=options,
            strategy=build_strategy(space, options, model.get_initial_points()),
            seed=seed,
            evaluator=evaluator,
            surrogate=surrogate,
            state=state,
            monitor=session.progress,
            setup_call_count=model.target.setup_call_count,
        )
        if not (outcome.state.trained_on and outcome.state.network):
            return outcome, []
        predict = partial(surrogate.predict, outcome.state.network)
        return outcome, compute_slices(outcome, likelihood.prior_transform, predict)


def run_analysis(model: Model, request: AnalysisRequest, tracker: CpuTimeTracker) -> Summary:
    """Start, resume or extend the analysis of `model`, and return its summary.

    Parameters
    ----------
    model : Model
    request : AnalysisRequest
    tracker : CpuTimeTracker
        Holds the executor, and divides its CPU time among the analyses that share it.
    """
    start_time = tracker.take_start_time()
    target = model.target
    options = request.options
    executor = tracker.executor
    directory = RunDirectory(request.output_directory)
    _validate_budget(model, options)
    with ExitStack() as stack:
        stack.enter_context(lock_directory(directory.path))
        resume_point = prepare_directory(directory, model, options, request.metadata)
        if finished_summary := get_finished_summary(directory, options):
            logger.info(f"{request.log_name}: {directory.path} holds the finished run")
            return finished_summary
        logger.info(f"{request.log_name}: Taking the {target.path} path: {target.reason}")

        seed = resume_point.seed
        checkpoint = _get_starting_checkpoint(model, request, resume_point, executor)
        checkpoint.costs.extra_calls += target.setup_call_count + resume_point.call_count
        journal = stack.enter_context(closing(Journal(directory.journal, target.likelihood.payload_size)))
        queue = TaskQueue(target.likelihood.payload_size, seed, journal)
        session = _Session(
            request,
            tracker=tracker,
            queue=queue,
            costs=checkpoint.costs,
            start_time=start_time,
            use_ratio=target.use_ratio,
        )
        stack.callback(session.close)
        worker_count, node_count = executor.wait_until_ready()
        session.progress.log(_describe_start(worker_count, node_count, seed, journal))
        outcome, slices = _sample(model, options, seed=seed, state=checkpoint.state, session=session, executor=executor)

        # The summary marks the other files as complete, so it is removed first and written last.
        for stale_path in directory.summary, directory.report, directory.sky_map, directory.corner_plot:
            stale_path.unlink(missing_ok=True)
        with session.progress.time_stage("results"):
            record = RunRecord(
                label=request.label,
                options=asdict(options) | {"seed": seed},
                provenance={"identity": get_input_digests(model, options), **request.metadata},
                costs=session.measure_costs(),
                slices=slices,
            )
            summary, posterior = write_outputs(directory, model, outcome, record)
            if request.write_plots:
                corner_plot, figures = executor.call_on_workers(
                    bind_corner_plot(summary, posterior, model.get_injection_parameters()),
                    partial(render_figures, Diagnostics.read(directory.diagnostics)),
                )
                write_atomic(directory.corner_plot, corner_plot)
        costs = session.measure_costs()
        write_json(directory.summary, add_costs(summary, costs, worker_count=worker_count, node_count=node_count))
        if request.write_plots:
            write_report(directory, figures)
        return read_summary(directory.summary)
