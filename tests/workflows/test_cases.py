"""What the manifest records of a case."""

from dataclasses import replace
from pathlib import Path

import pytest

from flexray.workflows.cases import get_case_metadata, parse_case
from tests.helpers import build_demo_case

pytestmark = pytest.mark.fast


def test_metadata_rebuilds_the_case():
    case = build_demo_case()
    metadata = get_case_metadata(case)
    assert parse_case(metadata["case"], Path(metadata["case_folder"]), "other") == case
    assert "event" not in metadata


def test_metadata_records_the_event_version():
    case = build_demo_case()
    event_case = replace(case, data=replace(case.data, event="GW170817-v2"))
    assert get_case_metadata(event_case)["event"] == "GW170817-v2"
