"""The models of the optional package pyseobnr."""

from importlib.util import find_spec

import pytest

from flexray.errors import InputError
from flexray.ground.case_model import build_case_model
from flexray.ground.waveforms import domain
from tests.ground.likelihood.helpers import assert_samples_match_bilby, build_precessing_case, evaluate_at_injection
from tests.helpers import build_demo_case


@pytest.mark.fast
def test_missing_package_is_reported(monkeypatch):
    monkeypatch.setattr(domain, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="SEOBNRv5PHM needs the package pyseobnr"):
        build_case_model(build_precessing_case(waveform={"approximant": "seobnrv5phm"}))


@pytest.mark.skipif(not find_spec("pyseobnr"), reason="needs the extra `seobnr`")
@pytest.mark.parametrize(
    ("build_case", "approximant", "dimensions"),
    [(build_demo_case, "SEOBNRv5HM", 4), (build_precessing_case, "SEOBNRv5PHM", 8)],
)
def test_samples_match_bilby(build_case, approximant, dimensions):
    case = build_case(waveform={"approximant": approximant})
    likelihood, _, samples = evaluate_at_injection(case, 3)
    assert len(likelihood.prior_transform.names) == dimensions
    assert_samples_match_bilby(case, samples, 3)
