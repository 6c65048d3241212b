"""Write a finished run's report and sky map from its output directory."""

from dataclasses import dataclass
from pathlib import Path

from flexray.results.catalog import list_run_names, write_catalog
from flexray.results.outputs import bind_corner_plot, write_report
from flexray.results.report import REPORT_SIGNATURE
from flexray.results.run import Run
from flexray.results.run_directory import RunDirectory
from flexray.results.sky_map import SKY_MAP_SIGNATURE, write_sky_map
from flexray.storage.files import write_atomic
from flexray.storage.locking import lock_directory
from flexray.storage.output_files import validate_output_file

__all__ = ["ReportResult", "regenerate_report"]


@dataclass(frozen=True)
class ReportResult:
    """The `paths` that were written, and whether the run `converged`."""

    paths: list[Path]
    converged: bool


def regenerate_report(output_directory: Path, *, sky_map: bool = False) -> ReportResult:
    """Write report.html for the run in `output_directory`, and skymap.fits if `sky_map` is true.

    If the directory holds other runs instead, write their table.
    """
    directory = RunDirectory(output_directory)
    if not (directory.manifest.exists() or directory.summary.exists() or sky_map) and list_run_names(output_directory):
        entries, paths = write_catalog(output_directory, {})
        return ReportResult(paths, all(entry.status == "converged" for entry in entries))
    run = Run(output_directory)
    with lock_directory(output_directory):
        validate_output_file(directory.report, REPORT_SIGNATURE)
        if sky_map:
            validate_output_file(directory.sky_map, SKY_MAP_SIGNATURE)
        if not directory.corner_plot.exists():
            render_plot = bind_corner_plot(run.summary, run.result.posterior, run.result.injection_parameters)
            write_atomic(directory.corner_plot, render_plot())
        write_report(directory)
        paths = [directory.report]
        if sky_map:
            write_sky_map(directory.sky_map, dict(run.result.posterior))
            paths.append(directory.sky_map)
    return ReportResult(paths, run.converged)
