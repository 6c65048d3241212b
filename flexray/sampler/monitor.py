"""The sampler's hooks for logging, timing and checkpoints."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flexray.sampler.convergence import Estimate, FailedCheck
from flexray.sampler.state import State

__all__ = ["Monitor"]

logger = logging.getLogger("flexray")


class Monitor:
    """Logs the sampler's steps, and records when each stage ran. Subclasses add checkpoints and a progress display.

    Parameters
    ----------
    use_ratio : bool
        Whether the likelihood is a ratio to the noise evidence. The log then says ln B, and otherwise ln Z.

    Attributes
    ----------
    stage_intervals : dict of str to list of (start, end)
        When each stage ran, in seconds of the monotonic clock.
    """

    def __init__(self, *, use_ratio: bool = False) -> None:
        self.stage_intervals: dict[str, list[tuple[float, float]]] = {}
        self._evidence_symbol = "ln B" if use_ratio else "ln Z"

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        """Record the block's duration in `stage_intervals`, under `name`. summary.json stores these names."""
        start = time.monotonic()
        try:
            yield
        finally:
            self.stage_intervals.setdefault(name, []).append((start, time.monotonic()))

    def log(self, text: str) -> None:
        """Log one line of `text`."""
        logger.info(text)

    def report_start(self, state: State, max_call_count: int) -> None:
        """Called before the first step, also of a resumed run.

        Parameters
        ----------
        state : State
            The sampler updates this object in place.
        max_call_count : int
            The likelihood calls that the sampler may make, including those in `state`.
        """

    def report_warm_start(self, is_similar: bool, covers_prior: bool) -> None:
        """Log whether an earlier run's points are reused.

        Parameters
        ----------
        is_similar : bool
            Whether that run's likelihood has a similar shape.
        covers_prior : bool
            Whether that run's prior contains this one.
        """
        if not is_similar:
            self.log("The earlier run's likelihood has a different shape, so its points are not used")
        elif covers_prior:
            self.log("The earlier run's points are reused")
        else:
            self.log("The earlier run's points are reused, and the wider prior is searched")

    def report_annealing(self, state: State) -> None:
        """Log the calls and the temperature in `state`, after an annealing round."""
        self.log(f"Annealing: {state.required_count:,} calls, temperature {1 / state.beta:.3g}")

    def report_search(self, state: State) -> None:
        """Log the progress of the mode search in `state`, after a batch of starts has ended."""
        search = state.search
        self.log(
            f"Mode search: {state.required_count:,} calls, {len(search.finished):,} starts, "
            f"local maxima examined: {len(search.optima)}"
        )

    def report_estimate(self, state: State, estimate: Estimate) -> None:
        """Log the `estimate` from all rounds, with the efficiency of the latest cycle in `state`."""
        self.log(self.format_estimate(state, estimate, f"{estimate.effective_samples:,.0f}"))

    def format_estimate(self, state: State, estimate: Estimate, sample_count_text: str) -> str:
        """Describe `estimate` and the cycle in `state`, with `sample_count_text` as the effective sample size."""
        return (
            f"Cycle {len(state.estimates)}: {state.required_count:,} calls, {sample_count_text} effective samples "
            f"at {state.estimates[-1].efficiency:.0%} efficiency, "
            f"{self._evidence_symbol} = {estimate.log_z:.3f} ± {estimate.log_z_error:.3f}"
        )

    def report_failed_checks(self, failed_checks: Sequence[FailedCheck]) -> None:
        """Log `failed_checks` that do not end the run. Those of the final sample are in the `Outcome` instead."""
        for check in failed_checks:
            self.log(f"{check.format_finding()}. Sampling continues")

    def checkpoint(self, state: State) -> None:
        """Called with the new `state` after each step, before the step's points are submitted."""
