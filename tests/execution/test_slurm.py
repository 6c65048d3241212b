"""The batch script. `benchmarks/slurm.sh` runs it under a real SLURM."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from flexray.errors import InputError
from flexray.execution.slurm import JobRequest, render_batch_script
from tests.helpers import run_command, write_demo_case

SHELL_METACHARACTERS = 'it\'s "$(touch ran)" `touch ran`\n@SETUP@ touch ran'


def test_script_passes_shellcheck(tmp_path):
    case = write_demo_case(tmp_path / "$(touch ran) it's.toml", label=SHELL_METACHARACTERS)
    script = run_command("slurm", case, "--nodes", 2, "--account", "gw", "--setup", "module load python").stdout
    assert "#SBATCH --nodes=2\n" in script
    assert "#SBATCH --no-kill\n" in script
    completed = subprocess.run(
        [Path(sys.executable).with_name("shellcheck"), "-"], input=script, text=True, capture_output=True
    )
    assert completed.returncode == 0, completed.stdout


def test_label_and_arguments_are_not_executed(tmp_path):
    script = render_batch_script(
        JobRequest(SHELL_METACHARACTERS, 1, "10"), ['flexray() { printf %s "$2"; return 3; }'], [SHELL_METACHARACTERS]
    )
    environment = os.environ | {"SLURM_JOB_NUM_NODES": "1"}
    completed = subprocess.run(["bash"], input=script, text=True, capture_output=True, cwd=tmp_path, env=environment)
    assert (completed.stdout, completed.returncode) == (SHELL_METACHARACTERS, 3)
    assert not list(tmp_path.iterdir())


@pytest.mark.fast
@pytest.mark.parametrize(("time", "seconds"), [("90", 5400), ("01:30:05", 5405), ("2-01", 176_400), ("5:30", 330)])
def test_time_limit_is_parsed(time, seconds):
    assert JobRequest("a", 1, time).time_limit_seconds == seconds


@pytest.mark.fast
@pytest.mark.parametrize("options", [{"time": "soon"}, {"account": "a\nb"}, {"memory": "lots"}, {"nodes": 0}])
def test_invalid_request_is_rejected(options):
    with pytest.raises(InputError):
        JobRequest(**{"label": "a", "nodes": 1, "time": "10"} | options)
