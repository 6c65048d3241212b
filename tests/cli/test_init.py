"""`flexray init`."""

from flexray.ground.case_model import build_case_model
from flexray.workflows.cases import read_case
from tests.helpers import run_command


def test_new_case_passes_the_checks_and_is_not_overwritten(tmp_path):
    path = tmp_path / "new.toml"
    assert run_command("init", path).returncode == 0
    assert build_case_model(read_case(path)).target.path == "dominant-mode"
    assert "passes every check" in run_command("check", path).stdout
    assert run_command("init", path).returncode == 2
