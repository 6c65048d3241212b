"""Run every benchmark, or those of --only. The same command resumes.

Each benchmark stores its figures in the results directory. `python -m benchmarks.render_docs` then updates the page.
"""

import subprocess
import sys
from functools import partial
from typing import Any

from benchmarks.harness.context import GOAL_MISSED_STATUS, Context, build_parser, create_context
from benchmarks.harness.paths import ROOT

# The fast benchmarks come first.
BENCHMARKS = (
    "timing",
    "scaling",
    "accuracy",
    "plugin_and_warm_start",
    "throughput",
    "fault_tolerance",
    "many_workers",
    "taiji_flow",
    "taiji_comparison",
    "sampler",
    "black_box",
    "paper_preset",
    "snr_range",
    "waveforms",
    "cogwheel_comparison",
    "pp_tests",
)
_BENCHMARKS_WITH_PEERS = frozenset({"taiji_comparison", "sampler", "black_box", "cogwheel_comparison"})


def run_benchmark(context: Context, name: str) -> dict[str, Any]:
    """Run the benchmark `name` in a subdirectory of `context`, and return its output and whether it met its goals."""
    command = [
        sys.executable,
        "-m",
        f"benchmarks.{name}",
        str(context.output_directory / name),
        f"--results={context.results_directory}",
        f"--peers={context.peers_python}",
    ]
    process = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if process.returncode not in (0, GOAL_MISSED_STATUS):
        raise SystemExit(
            f"{process.stdout}{name} failed with exit status {process.returncode}. "
            "Correct the error above, and run the same command to resume."
        )
    return {"output": process.stdout, "goals_met": process.returncode == 0}


def main() -> int:
    parser = build_parser(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, metavar="NAME", help="any of: %(choices)s"
    )
    arguments = parser.parse_args()
    context = create_context(arguments, needs_peers=not _BENCHMARKS_WITH_PEERS.isdisjoint(arguments.only))
    missed_names = []
    for name in arguments.only:
        print(f"## {name}", flush=True)
        outcome = context.load_or_compute(name, partial(run_benchmark, context, name))
        print(outcome["output"], flush=True)
        if not outcome["goals_met"]:
            missed_names.append(name)
    if missed_names:
        print(f"Goals were missed in: {', '.join(missed_names)}")
        return GOAL_MISSED_STATUS
    print("Every goal was met.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
