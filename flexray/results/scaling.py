"""The table and the plot of `flexray benchmark`."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from flexray.results.comparison import format_markdown_table
from flexray.results.plots import style
from flexray.results.summary import Summary
from flexray.storage.output_files import validate_output_file, write_output_file

__all__ = ["ScalingRun", "validate_scaling_files", "write_scaling_files"]

_TITLE = "# Strong scaling of flexray"
_TABLE_NAME = "scaling.md"
_PLOT_NAME = "scaling.png"
_SIGNATURES = {_TABLE_NAME: _TITLE.encode(), _PLOT_NAME: b"\x89PNG.*tEXtSource\0flexray benchmark"}
_HEADER = ["Workers", "Nodes", "Calls", "Wall s", "CPU s", "Speedup", "Workers busy", "Converged"]


class ScalingRun(NamedTuple):
    """The `summary` of a run, and the `wall_seconds` of its whole command."""

    summary: Summary
    wall_seconds: float


def _format_row(run: ScalingRun, baseline: ScalingRun) -> list[str]:
    summary = run.summary
    return [
        *(f"{count:,}" for count in (summary["workers"], summary["nodes"], summary["likelihood_calls"])),
        f"{run.wall_seconds:,.1f}",
        f"{summary['cpu_seconds']:,.0f}",
        f"{baseline.wall_seconds / run.wall_seconds:.2f}",
        f"{summary['utilisation'].get('all', 0):.0%}",
        "yes" if summary["converged"] else "NO",
    ]


@style.use_plot_style()
def _render_plot(runs: Sequence[ScalingRun], caption: str) -> bytes:
    worker_counts = [run.summary["workers"] for run in runs]
    figure = Figure(figsize=(6, 4.8), layout="constrained")
    axes = figure.add_subplot(title=runs[0].summary["label"], xlabel="Workers", ylabel="Wall time of the command (s)")
    axes.plot(worker_counts, [run.wall_seconds for run in runs], "o-", color=style.BLUE, label="Measured")
    ideal_seconds = [runs[0].wall_seconds * worker_counts[0] / count for count in worker_counts]
    axes.plot(worker_counts, ideal_seconds, "--", color=style.GRAY, label="Linear speedup")
    axes.set_xscale("log", base=2)
    axes.set_xticks(worker_counts, list(map(str, worker_counts)))
    axes.set_ylim(bottom=0)
    axes.legend()
    figure.supxlabel(textwrap.fill(caption, 115), fontsize=6.5)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Source": "flexray benchmark"})
    return buffer.getvalue()


def validate_scaling_files(directory: Path) -> None:
    """Raise an `InputError` if the table or the plot in `directory` would replace a file that flexray did not write."""
    for name, signature in _SIGNATURES.items():
        validate_output_file(directory / name, signature)


def write_scaling_files(directory: Path, runs: Sequence[ScalingRun], environment: Mapping[str, str]) -> str:
    """Write the table and the plot of `runs`, fewest workers first, and return the table with the `environment`."""
    caption = "; ".join(f"{name} {value}" for name, value in environment.items())
    table = f"{format_markdown_table(_HEADER, [_format_row(run, runs[0]) for run in runs])}\n\n{caption}"
    contents = {
        _TABLE_NAME: f"{_TITLE}\n\n{table}\n\n![Wall time against workers]({_PLOT_NAME})\n".encode(),
        _PLOT_NAME: _render_plot(runs, caption),
    }
    for name, content in contents.items():
        write_output_file(directory / name, content, _SIGNATURES[name])
    return table
