"""P-P studies on the ground and in space."""

import json
from functools import partial

import numpy as np
import pytest

from flexray.errors import InputError
from flexray.execution.executor import Resources
from flexray.workflows import batch
from flexray.workflows.cases import build_model, parse_case
from flexray.workflows.pp_test import passes_pp_test, run_pp_test
from tests.helpers import build_demo_case

run_in_process = partial(run_pp_test, resources=Resources(workers=0))


def test_ground_study_is_written_and_refuses_another_case(tmp_path):
    case = build_demo_case(sampler={"effective_samples": 100})
    assert passes_pp_test(run_in_process(case, tmp_path, injection_count=2, snr_range=(10, 20)))
    report = json.loads((tmp_path / "pp.json").read_text())
    assert report["converged"] == 2
    assert len(report["quantiles"]) == 11
    assert all(0 < quantile < 1 for quantile in report["quantiles"]["chirp_mass"])

    changed_case = build_demo_case(sampler={"effective_samples": 100}, waveform={"reference_frequency": 25})
    for snr_range, message in ((10, 20), "differs in: .*waveform"), ((20, 30), "another injection"):
        with pytest.raises(InputError, match=message):
            run_in_process(changed_case, tmp_path, injection_count=3, snr_range=snr_range)
    assert not (tmp_path / "0002").exists()


def test_space_study_tests_the_flow_and_counts_a_failed_run(tmp_path, monkeypatch):
    table = {"data": {"detector": "LISA", "reference_day": 1}, "injection": {}, "sampler": {"effective_samples": 100}}
    failed_cases = []

    def build_model_failing_once(case):
        if not failed_cases:
            failed_cases.append(case)
            raise InputError("injected failure")
        return build_model(case)

    monkeypatch.setattr(batch, "build_model", build_model_failing_once)
    for expected_failure_count in 1, 0:
        run_in_process(parse_case(table, tmp_path, "a"), tmp_path, injection_count=3, snr_range=(500, np.inf))
        report = json.loads((tmp_path / "pp.json").read_text())
        assert passes_pp_test(report) == (expected_failure_count == 0)
        assert report["without_result"] == expected_failure_count
        assert len(report["flow_quantiles"]["psi"]) == 3
