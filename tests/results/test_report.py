"""report.html."""

import re
from html.parser import HTMLParser

import pytest
from bilby.core.prior import Uniform

import flexray
from flexray.results.report import REPORT_SIGNATURE
from flexray.workflows.report import regenerate_report
from tests.helpers import gaussian_log_likelihood

# The structure of a report of release 0.1.0, up to its first heading.
RELEASED_REPORT_START = (
    b'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
    b'<title>demo</title><style>\n</style><h1>demo</h1><div class="good"></div>\n<h2>Posterior</h2>'
)


class Page(HTMLParser):
    """The `elements` of an HTML file, as pairs of tag name and attributes, and its `text`."""

    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_report_has_every_section_and_is_self_contained(demo_run):
    _, run_directory = demo_run
    page = Page(run_directory / "report.html")
    headings = ["Converged.", "Posterior", "Sky", "Signal", "Training points", "Surrogate", "by cycle", "by stage"]
    assert sorted(headings, key=page.text.index) == headings
    tags = [tag for tag, _ in page.elements]
    assert tags.count("svg") == 4
    assert not set(tags) & {"script", "link", "a"}
    assert [attributes["src"][:5] for tag, attributes in page.elements if tag == "img"] == ["data:"]
    assert {attributes["xlink:href"][0] for _, attributes in page.elements if "xlink:href" in attributes} == {"#"}


@pytest.mark.fast
def test_signature_matches_reports_of_the_first_release():
    assert re.match(REPORT_SIGNATURE, RELEASED_REPORT_START, re.DOTALL)


def test_labels_are_escaped_and_failed_checks_precede_the_posterior(tmp_path):
    label = "<script>alert(1)</script>"
    name = r'"><img src=x>$\x$'

    def log_likelihood(point):
        return gaussian_log_likelihood({"x": point[name], "y": point["y"]})

    priors = {name: Uniform(-5, 5), "y": Uniform(-5, 5)}
    with pytest.raises(flexray.NotConvergedError):
        flexray.sample(log_likelihood, priors, outdir=tmp_path, label=label, workers=0, max_calls=2500, seed=1)
    page = Page(tmp_path / "report.html")
    assert [tag for tag, _ in page.elements if tag in ("script", "img")] == ["img"]
    assert page.text.count(name) >= 2  # in the table, and in a figure
    expected_order = [label, "Not converged", "Failed check", "budget", "Posterior"]
    assert sorted(expected_order, key=page.text.index) == expected_order
    assert not regenerate_report(tmp_path).converged
