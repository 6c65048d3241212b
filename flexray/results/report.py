"""Render report.html: a run's convergence status, posterior and diagnostics, in one file without scripts or links."""

import base64
from importlib.resources import files
from typing import Any

from flexray.results.diagnostics import MAX_SLICE_COUNT, Diagnostics
from flexray.results.summary import Summary
from flexray.results.summary_text import format_interval, format_status_lines

__all__ = ["REPORT_SIGNATURE", "render_figures", "render_page", "render_report"]

# This identifies a report that may be overwritten. It must also match the reports of release 0.1.0.
REPORT_SIGNATURE = rb'<!doctype html><html lang="en"><meta charset="utf-8">.*<h2>Posterior</h2>'


def render_page(template_name: str, **variables: Any) -> bytes:
    """Fill this package's HTML template `template_name` with `variables`, whose text is escaped. Return UTF-8."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files("flexray.results").joinpath(template_name).read_text(encoding="utf-8"))
    return template.render(variables).encode(errors="replace")


def render_figures(diagnostics: Diagnostics) -> dict[str, str]:
    """Return the SVG element of each figure that `diagnostics` has data for, under its name in the template."""
    from flexray.results.plots import report_figures

    figures = {}
    if diagnostics.sky_names:
        figures["sky"] = report_figures.render_sky_plot(diagnostics.sky_samples)
    if diagnostics.traces:
        figures["traces"] = report_figures.render_trace_plot(diagnostics.traces)
    if diagnostics.slices:  # a run without slices trained no network
        figures["training"] = report_figures.render_training_plot(
            diagnostics.training_names, diagnostics.training_points
        )
        figures["slices"] = report_figures.render_slice_plot(diagnostics.slices)
    return figures


def render_report(summary: Summary, diagnostics: Diagnostics, corner_plot: bytes, figures: dict[str, str]) -> bytes:
    """Render the report of a run. The same arguments always give the same bytes.

    Parameters
    ----------
    summary : Summary
        The content of summary.json. Its text, such as the label and the parameter names, is escaped.
    diagnostics : Diagnostics
    corner_plot : bytes
        The PNG image to embed.
    figures : dict
        From `render_figures`.

    Returns
    -------
    bytes
        An HTML document in UTF-8.
    """
    return render_page(
        "report.html",
        summary=summary,
        status_lines=format_status_lines(summary),
        intervals={name: format_interval(interval) for name, interval in summary["medians"].items()},
        corner_plot_base64=base64.b64encode(corner_plot).decode(),
        diagnostics=diagnostics,
        figures=figures,
        max_slice_count=MAX_SLICE_COUNT,
    )
