"""Run the P-P tests for detectors on the ground."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness.context import Context, check_goal, run_parts
from benchmarks.harness.paths import EXAMPLES
from benchmarks.harness.processes import FLEXRAY, measure_command

_SNR_RANGE = (12, 30)
_MIN_P_VALUE = 0.01


def run_pp_test(
    context: Context, *, name: str, case_path: Path, injection_count: int, effective_samples: int
) -> dict[str, Any]:
    """Run and record one P-P test, and return the content of its pp.json.

    Parameters
    ----------
    context : Context
    name : str
        The name of the test's subdirectory, and of its part of the table.
    case_path : Path
    injection_count, effective_samples : int
    """
    directory = context.output_directory / name
    options = [f"--injections={injection_count}", f"--effective-samples={effective_samples}", "--snr", *_SNR_RANGE]
    measure_command([*FLEXRAY, "pp", case_path, "--outdir", directory, "--seed=1", "--workers=0", *options])
    report = json.loads((directory / "pp.json").read_text())
    row = {
        "label": name.capitalize(),
        "combined_p": report["combined_p"],
        "min_p": min(report["p_values"].values()),
        "parameter_count": len(report["p_values"]),
        "psi_p": report["p_values"]["psi"],
        "converged_count": report["converged"],
        "injection_count": injection_count,
        "cycles": ", ".join(f"{count} in cycle {cycle}" for cycle, count in report["converged_in_cycle"].items()),
        "effective_samples": effective_samples,
        "calls": report["median_calls"],
        "cpu_seconds": report["median_cpu_seconds"],
    }
    context.record("pp_tests", [row], part=name)
    return report


def run_aligned(context: Context) -> list[bool]:
    """Repeat the FLEX paper's test in `context`, and return whether each goal is met."""
    case_path = EXAMPLES / "o4.toml"
    report = run_pp_test(context, name="aligned", case_path=case_path, injection_count=200, effective_samples=5000)
    p_value = min(report["combined_p"], report["p_values"]["psi"])
    return [
        check_goal(f"the combined p and that of psi are above {_MIN_P_VALUE}", p_value > _MIN_P_VALUE),
        check_goal("all 200 runs converge", report["converged"] == 200),
        check_goal("the median run takes at most 8,000 calls", report["median_calls"] <= 8000),
    ]


def run_precessing(context: Context) -> list[bool]:
    """Test heavy precessing binaries in `context`, and return whether each goal is met."""
    case_path = Path(__file__).with_name("o4-precessing.toml")
    report = run_pp_test(context, name="precessing", case_path=case_path, injection_count=100, effective_samples=1000)
    return [
        check_goal(f"the combined p is above {_MIN_P_VALUE}", report["combined_p"] > _MIN_P_VALUE),
        check_goal("all 100 runs converge", report["converged"] == 100),
    ]


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, {"aligned": run_aligned, "precessing": run_precessing}))
