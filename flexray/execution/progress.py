"""Show a run's progress: a status line on a terminal, and periodic lines in a log."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MappingProxyType

from tqdm import tqdm

from flexray.sampler.convergence import Estimate
from flexray.sampler.monitor import Monitor
from flexray.sampler.stages import Stage
from flexray.sampler.state import State

__all__ = ["ProgressMonitor", "format_duration"]

logger = logging.getLogger("flexray")

_LOG_INTERVAL_SECONDS = 60.0  # without a terminal, the status is logged after this long with no other line
_REDRAW_INTERVAL_SECONDS = 0.1

# For each value of `State.stage`, what the sampler is making likelihood calls for.
_EVALUATION_STAGES = MappingProxyType(
    {
        Stage.SURVEY: "Prior survey",
        Stage.SEARCH: "Mode search",
        Stage.LAPLACE: "Sampling new modes",
        Stage.INITIALIZE: "Building training set",
        Stage.EXPLORE: "Improving coverage",
        Stage.SAMPLE: "Sampling",
    }
)
# The names of `Monitor.time_stage` in which the sampler makes no likelihood calls.
_COMPUTATION_STAGES = MappingProxyType(
    {
        "train": "Training network",
        "explore": "Fitting proposal",
        "evidence": "Integrating network",
        "results": "Writing results",
    }
)


def format_duration(seconds: float) -> str:
    """Return a duration of `seconds` as rounded text, such as "40 s", "12 min" or "2.5 h"."""
    if seconds < 100:
        return f"{max(round(seconds), 1)} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


class _CallRateMeter:
    """Measures the likelihood calls per second, over the time in which the sampler can make calls."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.call_count: int | None = None
        self._clock = clock
        self._excluded_seconds = 0.0
        self._origin: tuple[float, int] | None = None
        self._calls_per_second: float | None = None

    def exclude(self, seconds: float) -> None:
        self._excluded_seconds += seconds

    def update(self, call_count: int) -> None:
        now = self._clock() - self._excluded_seconds
        if self._origin:
            start_time, start_count = self._origin
            if call_count > start_count and now > start_time:
                self._calls_per_second = (call_count - start_count) / (now - start_time)
        elif self.call_count is not None and call_count > self.call_count:
            # Starting at the first new call omits the calls recovered from a journal, and the likelihood's load time.
            self._origin = (now, call_count)
        self.call_count = call_count

    def estimate_seconds(self, call_count: float) -> float | None:
        """Return the time that `call_count` calls would take, or None if the rate is still unknown."""
        return call_count / self._calls_per_second if self._calls_per_second else None


class ProgressMonitor(Monitor):
    """Shows the stage, the effective samples, the calls and the remaining time of one analysis, and saves its state.

    The remaining time is that of the calls that the target needs at the latest efficiency. It assumes that the network
    is not trained again.

    Parameters
    ----------
    label : str
        Begins each line.
    target_samples : int
        The effective sample size at which the run ends.
    save_state : callable
        Called with the state after each step.
    use_ratio : bool
        Whether the likelihood is a ratio to the noise evidence. The log then says ln B, and otherwise ln Z.
    clock : callable
        Returns a monotonic time in seconds.
    """

    def __init__(
        self,
        label: str,
        target_samples: int,
        save_state: Callable[[State], None],
        *,
        use_ratio: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(use_ratio=use_ratio)
        self._label = label
        self._target_samples = target_samples
        self._save_state = save_state
        self._clock = clock
        self._rate_meter = _CallRateMeter(clock)
        self._state: State | None = None
        self._max_call_count = 0
        self._effective_samples = 0.0
        self._estimated_call_count = 0  # the calls on which that is based
        self._computation_stage: str | None = None
        self._last_log_time = clock()
        self._last_redraw_time = -math.inf
        self._status_line: tqdm | None = None
        if sys.stderr.isatty() and logger.isEnabledFor(logging.INFO):
            self._status_line = tqdm(desc=f"{label}: Starting", bar_format="{desc}", leave=False, dynamic_ncols=True)

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        """Record the duration of the block under `name`, and show that stage while it runs."""
        start_time = self._clock()
        self._computation_stage = _COMPUTATION_STAGES.get(name)
        if self._computation_stage:
            self._show_status(force_redraw=True)
        try:
            with super().time_stage(name):
                yield
        finally:
            if self._computation_stage:
                self._rate_meter.exclude(self._clock() - start_time)
            self._computation_stage = None

    def log(self, text: str) -> None:
        """Log one line of `text`, after the label."""
        self._last_log_time = self._clock()
        logger.info(f"{self._label}: {text}")

    def report_start(self, state: State, max_call_count: int) -> None:
        """Show the progress of `state`, in a run that ends after at most `max_call_count` calls."""
        self._state = state
        self._max_call_count = max_call_count

    def report_estimate(self, state: State, estimate: Estimate) -> None:
        """Log `estimate` for `state`, with the target and, until that is reached, the remaining time."""
        self._effective_samples = estimate.effective_samples
        self._estimated_call_count = state.required_count
        text = self.format_estimate(state, estimate, f"{estimate.effective_samples:,.0f}/{self._target_samples:,}")
        if estimate.effective_samples < self._target_samples:
            text += f", {self._format_remaining_time(state, state.required_count)}"
        self.log(text)

    def report_calls(self, completed_count: int, required_count: int) -> None:
        """Update the status. This is a `ProgressCallback`.

        Parameters
        ----------
        completed_count : int
            The completed likelihood calls, including those from earlier starts of the run.
        required_count : int
            The calls that the sampler's next step requires.
        """
        self._rate_meter.update(completed_count)
        self._show_status(force_redraw=completed_count >= required_count)

    def checkpoint(self, state: State) -> None:
        """Save `state`."""
        self._save_state(state)

    def close(self) -> None:
        """Remove the status line from the terminal."""
        if self._status_line is not None:
            self._status_line.close()

    def _show_status(self, *, force_redraw: bool) -> None:
        state = self._state
        call_count = self._rate_meter.call_count
        if state is None or call_count is None:
            return
        now = self._clock()
        if self._status_line is None:
            if now - self._last_log_time > _LOG_INTERVAL_SECONDS:
                self.log(self._format_status(state, call_count))
        elif force_redraw or now - self._last_redraw_time > _REDRAW_INTERVAL_SECONDS:
            self._last_redraw_time = now
            text = f"{self._label}: {self._format_status(state, call_count)}"
            if len(text) > (self._status_line.format_dict["ncols"] or math.inf):
                text = text.replace("effective samples", "ESS")
            self._status_line.set_description_str(text)

    def _format_status(self, state: State, call_count: int) -> str:
        parts = [
            self._computation_stage or _EVALUATION_STAGES[state.stage],
            f"{self._project_effective_samples(state, call_count):,}/{self._target_samples:,} effective samples",
            f"{call_count:,} calls",
        ]
        if self._computation_stage not in (_COMPUTATION_STAGES["evidence"], _COMPUTATION_STAGES["results"]):
            parts.append(self._format_remaining_time(state, call_count))
        return ", ".join(parts)

    def _get_first_new_draw(self, state: State) -> int:
        """Return the index of the first posterior draw that the latest estimate does not include."""
        if state.stage != Stage.SAMPLE:
            return len(state.archive)
        return max(self._estimated_call_count, state.archive.starts[-1])

    def _format_remaining_time(self, state: State, call_count: int) -> str:
        seconds = None
        if state.estimates and state.estimates[-1].efficiency > 0:
            missing_draws = (self._target_samples - self._effective_samples) / state.estimates[-1].efficiency
            final_call_count = self._get_first_new_draw(state) + missing_draws
            final_call_count = min(max(final_call_count, state.required_count), self._max_call_count)
            seconds = self._rate_meter.estimate_seconds(max(final_call_count - call_count, 0))
        return "time left unknown" if seconds is None else f"about {format_duration(seconds)} left"

    def _project_effective_samples(self, state: State, call_count: int) -> int:
        """Return the latest effective sample size, plus that of the draws since then at the latest efficiency."""
        efficiency = state.estimates[-1].efficiency if state.estimates else 0
        return round(self._effective_samples + max(call_count - self._get_first_new_draw(state), 0) * efficiency)
