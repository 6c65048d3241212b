"""No command replaces a file that is not its own output, and the commands can be repeated."""

import os
import shutil

import pytest

from flexray.cli.main import build_parser
from flexray.errors import InputError
from flexray.storage.output_files import write_output_file
from tests.helpers import EXAMPLES, ROOT, write_demo_case

USER_CONTENT = b"#!/bin/bash\n#SBATCH --job-name=flexray-mine\nflexray run case.toml\n"


def run_command(command_line):
    arguments = build_parser().parse_args(command_line.split())
    return arguments.execute(arguments)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo_case(tmp_path / "ground.toml")
    space_text = (EXAMPLES / "taiji.toml").read_text().replace('galaxy = "synthetic"', "")
    (tmp_path / "space.toml").write_text(space_text)


def assert_file_is_preserved(path, command_line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(USER_CONTENT)
    with pytest.raises(InputError, match=f"{path.name} exists already"):
        run_command(command_line)
    assert path.read_bytes() == USER_CONTENT


@pytest.mark.parametrize(
    ("name", "command_line"),
    [
        ("job.sbatch", "slurm ground.toml --output job.sbatch"),
        ("comparison.png", "compare first second"),
        ("space.hdf5", "taiji simulate space.toml"),
        ("galaxy.h5", "taiji galaxy galaxy.h5"),
        ("out/flow.npz", "taiji train --outdir out --workers 0"),
        ("out/training.npz", "taiji train --outdir out --workers 0"),
        ("out/examples-00001.npz", "taiji train --outdir out --workers 0"),
        ("out/flow-only/corner.png", "taiji infer space.toml --flow-only --outdir out"),
        ("address", "node --address-file address"),
        ("out/pp.png", "pp space.toml --injections 2 --outdir out --workers 0"),
        ("out/pp_flow.png", "pp space.toml --injections 2 --outdir out --workers 0"),
        ("out/pp.json", "pp space.toml --injections 2 --outdir out --workers 0"),
    ],
)
def test_user_file_is_preserved(tmp_path, monkeypatch, name, command_line):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "test")
    assert_file_is_preserved(tmp_path / name, command_line)


@pytest.mark.parametrize(
    ("name", "command_line"),
    [
        ("run/skymap.fits", "report run --sky-map"),
        ("run/report.html", "report run"),
        ("out/corner.png", "resample run --outdir out --workers 0"),
    ],
)
def test_user_file_is_preserved_when_reusing_a_run(demo_run, tmp_path, name, command_line):
    shutil.copytree(demo_run[1], tmp_path / "run")
    assert_file_is_preserved(tmp_path / name, command_line)


def test_report_replaces_its_own_output(demo_run, tmp_path):
    shutil.copytree(demo_run[1], tmp_path / "run")
    assert [run_command("report run --sky-map") for _ in range(2)] == [0, 0]


def test_slurm_replaces_its_own_script_but_not_the_case_or_the_template(tmp_path):
    for node_count in (1, 2):
        assert run_command(f"slurm ground.toml --nodes {node_count} --output job.sbatch") == 0
    assert "#SBATCH --nodes=2\n" in (tmp_path / "job.sbatch").read_text()
    shutil.copy(ROOT / "deploy/job.sbatch", tmp_path / "template")
    for name in ("ground.toml", "template"):
        with pytest.raises(InputError, match="exists already"):
            run_command(f"slurm ground.toml --output {name}")


def test_simulate_repeats_but_does_not_replace_other_data(tmp_path):
    assert [run_command("taiji simulate space.toml") for _ in range(2)] == [0, 0]
    expected = (tmp_path / "space.hdf5").read_bytes()
    with pytest.raises(InputError, match="exists already"):
        run_command("taiji simulate space.toml --time-series")
    assert (tmp_path / "space.hdf5").read_bytes() == expected


def test_links_and_special_files_are_preserved(tmp_path):
    (tmp_path / "target").touch()
    (tmp_path / "link").symlink_to("target")
    write_output_file(tmp_path / "link", b"content")
    assert (tmp_path / "target").read_bytes() == b"content"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        write_output_file(tmp_path / "pipe", b"content")
