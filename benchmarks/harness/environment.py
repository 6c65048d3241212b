"""Describe the hardware and software on which figures are measured."""

import json
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness.paths import ROOT
from benchmarks.harness.results import Environment

_LIBRARIES = ("bilby", "lalsuite", "ray", "torch", "numba", "numpy", "eryn", "pocomc")
_PEERS = ("cogwheel-pe", "nautilus-sampler", "nessai")


def _describe_source() -> str:
    """The version number stays the same between releases, so the commit identifies the code."""
    if not (ROOT / ".git").exists():
        return "measured outside a Git checkout"
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    return f"measured at commit {commit.strip()}"


def describe_environment() -> Environment:
    """Return the hardware that this process may use, and the versions that it runs."""
    from llvmlite.binding import get_host_cpu_name

    import flexray
    from flexray.execution.hardware import discover_hardware

    hardware = discover_hardware()
    core_count = min(len(hardware.cores), hardware.cpu_quota or len(hardware.cores))
    versions = {"flexray": flexray.__version__, "Python": platform.python_version()}
    return Environment(
        source=_describe_source(),
        hardware=f"{core_count} {get_host_cpu_name()} cores",
        versions=versions | {name: version(name) for name in _LIBRARIES},
    )


def get_peer_versions(python: Path) -> dict[str, str]:
    """Return the version of each peer that is installed for the interpreter `python`."""
    packages = json.loads(subprocess.check_output([str(python), "-m", "pip", "list", "--format=json"]))
    versions = {package["name"].replace("_", "-"): package["version"] for package in packages}
    return {name: versions[name] for name in _PEERS if name in versions}
