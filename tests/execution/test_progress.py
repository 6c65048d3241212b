"""The status text, with an injected clock."""

import logging
import os
import sys
import termios
from dataclasses import replace

import numpy as np
import pytest

from flexray.execution.progress import ProgressMonitor, format_duration
from flexray.sampler.archive import Archive, Round
from flexray.sampler.convergence import Estimate, FailedCheck
from flexray.sampler.stages import Stage
from flexray.sampler.state import State

pytestmark = pytest.mark.fast


class ManualClock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(caplog):
    caplog.set_level(logging.INFO, logger="flexray")
    return ManualClock()


def build_sampling_state():
    """The last proposal starts at call 1,000, and its first 400 draws had an efficiency of 50%."""
    estimate = Estimate(
        draws=400, effective_samples=200.0, log_z=12.5, log_z_error=0.05, pareto_shape=0.1, max_weight=0.01
    )
    archive = Archive(np.empty((3000, 2)), [Round(Stage.SURVEY, 0, None), Round(Stage.SAMPLE, 1000, None)])
    return State(archive, search=None, stage=Stage.SAMPLE, required_count=1400, trained_on=[800], estimates=[estimate])


def start_monitor(clock, state, max_call_count=100_000, **options):
    monitor = ProgressMonitor("demo", 5000, lambda state: None, clock=clock, **options)
    monitor.report_start(state, max_call_count)
    return monitor


def report_calls_at(monitor, clock, counts_by_time):
    for time, count in counts_by_time.items():
        clock.now = time
        monitor.report_calls(count, 3000)


def test_time_left_is_unknown_without_an_efficiency(clock, caplog):
    monitor = start_monitor(clock, State(Archive(np.empty((500, 2))), search=None, stage=Stage.INITIALIZE))
    report_calls_at(monitor, clock, {0: 0, 1: 10, 30: 200, 61: 400, 62: 410})
    assert caplog.messages == ["demo: Building training set, 0/5,000 effective samples, 400 calls, time left unknown"]


@pytest.mark.parametrize(("max_call_count", "expected"), [(100_000, "15 min"), (2500, "50 s")])
def test_resumed_run_measures_the_rate_from_new_calls_only(clock, caplog, max_call_count, expected):
    monitor = start_monitor(clock, build_sampling_state(), max_call_count)
    # 1,400 calls come from the journal, and loading takes 40 s. Then there are 10 calls a second, of 11,000 in all.
    report_calls_at(monitor, clock, {0: 1400, 40: 1401, 99.9: 2000})
    assert caplog.messages == [f"demo: Sampling, 500/5,000 effective samples, 2,000 calls, about {expected} left"]


def test_training_time_does_not_lower_the_rate(clock, caplog):
    monitor = start_monitor(clock, build_sampling_state())
    report_calls_at(monitor, clock, {0: 0, 1: 1000})
    with monitor.time_stage("train"):
        clock.now += 500
    report_calls_at(monitor, clock, {601: 2000})
    assert caplog.messages[-1].endswith("about 15 min left")


@pytest.mark.parametrize(("use_ratio", "symbol"), [(True, "ln B"), (False, "ln Z")])
def test_cycle_line_names_the_evidence_and_the_target(clock, caplog, use_ratio, symbol):
    state = build_sampling_state()
    monitor = start_monitor(clock, state, use_ratio=use_ratio)
    report_calls_at(monitor, clock, {0: 0, 1: 400, 11: 1400})
    monitor.report_estimate(state, replace(state.estimates[-1], effective_samples=600.0))
    assert caplog.messages == [
        f"demo: Cycle 1: 1,400 calls, 600/5,000 effective samples at 50% efficiency, {symbol} = 12.500 ± 0.050, "
        "about 88 s left"
    ]


def test_failed_check_in_mid_run_says_that_sampling_continues(clock, caplog):
    start_monitor(clock, build_sampling_state()).report_failed_checks([FailedCheck("Coverage", "3 points")])
    assert caplog.messages == ["demo: Coverage check failed: 3 points. Sampling continues"]


@pytest.mark.parametrize(("columns", "term"), [(120, "effective samples"), (72, "ESS")])
def test_terminal_status_fits_the_width(clock, caplog, monkeypatch, columns, term):
    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    with os.fdopen(controller, "rb", buffering=0) as screen, os.fdopen(terminal, "w") as stream:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            monitor = start_monitor(clock, build_sampling_state())
            report_calls_at(monitor, clock, {0: 0, 1: 1000, 101: 2000})
            with monitor.time_stage("train"):
                pass
            monitor.close()
            print("END", file=stream, flush=True)
        output = b""
        while b"END" not in output:
            output += screen.read(4096)
    for stage in "Sampling", "Training network":
        assert f"demo: {stage}, 500/5,000 {term}, 2,000 calls, about 15 min left" in output.decode()
    assert not caplog.messages


@pytest.mark.parametrize(("seconds", "expected"), [(0, "1 s"), (39.7, "40 s"), (720, "12 min"), (9000, "2.5 h")])
def test_format_duration(seconds, expected):
    assert format_duration(seconds) == expected
