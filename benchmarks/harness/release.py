"""Run release 0.1.0 from the repository's history, as a baseline."""

import io
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness.paths import ROOT
from benchmarks.harness.processes import FLEXRAY, ProcessResult, measure_command

_COMMIT = "f9339e9"


def measure_release(directory: Path, *arguments: object, environment: Mapping[str, str] | None = None) -> ProcessResult:
    """Run the release's command with `arguments` and `environment`. Its source is extracted in `directory`."""
    source_directory = directory / "release"
    if not source_directory.exists():
        archive = subprocess.check_output(["git", "archive", _COMMIT, "flexray"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source_directory)
    variables = {"PYTHONPATH": str(source_directory), **(environment or {})}
    return measure_command([*FLEXRAY, *arguments], environment=variables, working_directory=source_directory)
