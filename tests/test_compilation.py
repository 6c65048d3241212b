"""Each kernel is compiled once, however many processes need it at the same time."""

import os
import subprocess
import sys

from flexray.ground.likelihood.extrinsic.integral import integrate_extrinsic
from flexray.workflows.precompilation import compile_integral
from tests.ground.likelihood.helpers import evaluate_at_injection
from tests.helpers import build_demo_case

SCRIPT = """
import numpy as np
from flexray.compilation import compiled

@compiled
def sum_sorted(values):
    return np.sort(values).sum()

sum_sorted(np.ones(3))
print(sum(sum_sorted.stats.cache_misses.values()))
"""


def test_concurrent_processes_compile_once(tmp_path):
    (tmp_path / "kernel.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, tmp_path / "kernel.py"]
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(int(process.communicate()[0]) for process in processes) == [0, 1]


def test_background_compilation_has_the_signature_of_a_run():
    evaluate_at_injection(build_demo_case(), 1)
    signatures = integrate_extrinsic.signatures
    compile_integral()
    assert integrate_extrinsic.signatures == signatures
