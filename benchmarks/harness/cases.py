"""Write variants of cases, run them, and compare their results with the reference posteriors."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.paths import SHARED
from benchmarks.harness.processes import FLEXRAY, ProcessResult, measure_command


def write_case_variant(
    case_path: Path, output_path: Path, *, replacements: Mapping[str, str] | None = None, sampler_options: str = ""
) -> Path:
    """Write a modified copy of a case from the reference data, and return `output_path`.

    Parameters
    ----------
    case_path, output_path : Path
    replacements : mapping, optional
        The new text for each piece of the case's text that is to change.
    sampler_options : str, optional
        Lines to append to the case's last table, which is [sampler].
    """
    text = case_path.read_text()
    # The copy lies in another directory, so its paths must be absolute.
    text = text.replace('"../', f'"{SHARED}/').replace('file = "', f'file = "{case_path.parent}/')
    for old_text, new_text in (replacements or {}).items():
        text = text.replace(old_text, new_text)
    output_path.write_text(f"{text}{sampler_options}\n")
    return output_path


def run_case(case_path: Path, output_directory: Path, *options: object) -> tuple[dict[str, Any], ProcessResult]:
    """Return the summary and the cost of `flexray run` on `case_path`, with `output_directory` and more `options`."""
    process = measure_command([*FLEXRAY, "run", case_path, "--outdir", output_directory, *options])
    return json.loads((output_directory / "summary.json").read_text()), process


def get_reference_path(case_path: Path) -> Path:
    """Return the file that holds the reference posterior of the case at `case_path`."""
    return SHARED / "reference" / f"{case_path.stem}.npz"


@dataclass(frozen=True)
class ReferenceComparison:
    """How a result compares with a reference posterior.

    Attributes
    ----------
    passed : bool
        Whether every marginal and ln B are within the limits that are stored with the reference.
    max_jsd_mnat : float
        The largest Jensen-Shannon divergence of a marginal, in millinats.
    description : str
        That divergence and the error of ln B, with their limits.
    """

    passed: bool
    max_jsd_mnat: float
    description: str


def compare_with_reference(result_path: Path, case_path: Path) -> ReferenceComparison:
    """Compare the bilby result at `result_path` with the reference posterior of the case at `case_path`.

    The comparison is made by a tool of the reference data, which shares no code with flexray.
    """
    command = [sys.executable, str(SHARED / "tools/judge"), str(result_path), str(get_reference_path(case_path))]
    process = subprocess.run(command, capture_output=True, text=True)
    match = re.search(r"^worst JSD (\S+) mnat.*", process.stdout, re.MULTILINE)
    if not match:
        raise RuntimeError(f"Cannot compare {result_path} with its reference posterior:\n{process.stderr}")
    return ReferenceComparison(passed=process.returncode == 0, max_jsd_mnat=float(match[1]), description=match[0])
