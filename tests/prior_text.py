"""Parse prior text by the route that a case takes."""

import tempfile
from dataclasses import replace
from pathlib import Path

from flexray.models.priors.parser import read_case_priors
from tests.helpers import build_demo_case

EMPTY_CASE = replace(build_demo_case(), prior_file=None, priors={})


def parse_prior(name, text):
    return read_case_priors(replace(EMPTY_CASE, priors={name: text}))[name]


def parse_prior_file(text, file_name):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / Path(file_name).name
        path.write_text(text, encoding="utf-8")
        return read_case_priors(replace(EMPTY_CASE, prior_file=path))
