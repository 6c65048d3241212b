"""Build a case of the reference data with plain bilby, independently of flexray."""

import runpy
from pathlib import Path

from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient


def build_reference_likelihood(case_path: Path) -> tuple[GravitationalWaveTransient, PriorDict]:
    """Return the unmarginalized likelihood and the prior of `case_path`, from the reference data's own tool."""
    tool = runpy.run_path(str(case_path.parents[1] / "tools/bilby_case.py"))
    return tool["build"](case_path)
