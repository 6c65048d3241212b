"""HTCondor's files and the staged cases. `benchmarks/condor.sh` runs them under a real HTCondor."""

import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

from flexray.errors import InputError
from flexray.execution.condor import CondorRequest
from flexray.ground.priors import build_priors
from flexray.workflows.cases import read_case
from flexray.workflows.condor import write_condor_jobs
from flexray.workflows.tasks import plan_tasks
from tests.helpers import run_command, write_demo_case

REQUEST = CondorRequest(cpus=2, memory=None, checkpoint_interval=60, accounting_group="a.b", submit_lines=["x = 1"])


def read_commands(path):
    return dict(line.split(" = ") for line in path.read_text().splitlines() if " = " in line)


@pytest.mark.fast
def test_transferred_files_are_enough_for_the_case(tmp_path):
    source = tmp_path / "my data, $(old)"
    for name, level in ("H1", 1e-23), ("L1", 2e-23):
        (source / name).mkdir(parents=True)
        np.savetxt(source / name / "asd.txt", [[10, level], [1024, level]])
    np.savetxt(source / "spin.txt", [[0, 1], [0.5, 1]])
    (source / "a.prior").write_text("chi_1 = FromFile('spin.txt', name='chi_1')\n")
    data = {name: {"curve": None, "asd": f"{name}/asd.txt"} for name in ("H1", "L1")}
    case_path = write_demo_case(
        source / "case.toml", data=data, prior={"file": "a.prior", "chi_2": "FromFile('spin.txt')"}
    )

    _, submit_path = write_condor_jobs(plan_tasks([case_path], tmp_path / "runs/a"), REQUEST, ["--seed=3"])
    commands = read_commands(tmp_path / submit_path)
    assert (commands["request_cpus"], commands["accounting_group"], commands["x"]) == ("2", "a.b", "1")
    for name in commands["transfer_input_files"].split(", "):
        shutil.copytree(tmp_path / commands["initialdir"] / name, tmp_path / "sandbox" / name.rpartition("/")[2])
    shutil.rmtree(source)

    _, _, _, case_name, *options = commands["arguments"].split()
    assert options == ["--outdir=a", "--seed=3", "--time-limit=60"]
    case = read_case(tmp_path / "sandbox" / case_name)
    assert [np.loadtxt(detector.asd)[0, 1] for detector in case.detectors.values()] == [1e-23, 2e-23]
    priors = build_priors(case)
    assert (priors["chi_1"].maximum, priors["chi_2"].maximum) == (0.5, 0.5)


@pytest.mark.fast
def test_dag_has_a_job_for_each_case(tmp_path, monkeypatch):
    monkeypatch.setenv("LAL_DATA_PATH", "/a:/b")
    tasks = plan_tasks([write_demo_case(tmp_path / f"{name}.toml") for name in ("a", "b.1")], tmp_path / "runs")
    for _ in range(2):  # its own files are replaced
        *_, dag_path = write_condor_jobs(tasks, REQUEST, [])
    jobs = [line.split() for line in (tmp_path / dag_path).read_text().splitlines() if line.startswith("JOB")]
    assert [read_commands(tmp_path / path)["transfer_output_files"] for *_, path in jobs] == ["a", "b.1"]
    assert "LAL_DATA_PATH=/a:/b " in read_commands(tmp_path / jobs[0][-1])["environment"]


@pytest.mark.fast
@pytest.mark.parametrize("directory", ["a b/run", "$(x)/run", "runs/a,b", "runs/condor"])
def test_path_that_condor_would_misread_is_refused(tmp_path, directory):
    tasks = plan_tasks([write_demo_case(tmp_path / "case.toml")], tmp_path / directory)
    with pytest.raises(InputError, match="Use letters"):
        write_condor_jobs(tasks, REQUEST, [])


@pytest.mark.fast
@pytest.mark.parametrize("changes", [{"accounting_group": "a\nqueue"}, {"cpus": 0}, {"checkpoint_interval": 1}])
def test_invalid_request_is_refused(changes):
    with pytest.raises(InputError):
        replace(REQUEST, **changes)


def test_time_limit_gives_the_checkpoint_status(tmp_path):
    case_path = write_demo_case(tmp_path / "case.toml")
    process = run_command("run", case_path, "--outdir", tmp_path / "run", "--workers", 0, "--time-limit", 1)
    _, submit_path = write_condor_jobs(plan_tasks([case_path], tmp_path / "run"), REQUEST, [])
    assert process.returncode == int(read_commands(tmp_path / submit_path)["checkpoint_exit_code"])
    assert signal.SIGALRM.name in process.stderr
