"""Cases, commands and likelihoods that several test files use."""

import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from bilby.core.prior import Uniform

from flexray.config.templates import format_case
from flexray.workflows.cases import parse_case

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SHARED = Path(os.environ.get("FLEXRAY_SHARED", ROOT.parent / "shared"))
FLEXRAY = [sys.executable, "-m", "flexray"]

needs_shared = pytest.mark.skipif(not (SHARED / "cases").exists(), reason="needs the reference data in FLEXRAY_SHARED")

UNIFORM_PRIORS = {"x": Uniform(-5, 5), "y": Uniform(-5, 5)}
GAUSSIAN_LOG_EVIDENCE = np.log(2 * np.pi * 0.3 * 0.6 / 100)


def gaussian_log_likelihood(point):
    return -0.5 * (((point["x"] - 1) / 0.3) ** 2 + (point["y"] / 0.6) ** 2)


def merge_tables(table, changes):
    """Return the nested `table` with `changes` applied. A value of None removes its key."""
    merged = dict(table)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_tables(merged.get(key, {}), value) if isinstance(value, dict) else value
    return merged


def build_demo_table(**changes):
    table = tomllib.loads((EXAMPLES / "demo.toml").read_text())
    return merge_tables(merge_tables(table, {"prior": {"file": str(EXAMPLES / "aligned.prior")}}), changes)


def build_demo_case(**changes):
    return parse_case(build_demo_table(**changes), EXAMPLES, "demo")


def write_demo_case(path, **changes):
    path.write_text(format_case(build_demo_table(**changes)))
    return path


def run_command(*arguments, **options):
    return subprocess.run([*FLEXRAY, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"Condition not met within timeout={timeout} s"
        time.sleep(0.02)
