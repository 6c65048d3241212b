"""Case and prior files as users write them, and the models that are built from them."""

import importlib

import bilby
import numpy as np
import pytest

from flexray.errors import InputError
from flexray.ground.case_model import build_case_likelihood, build_case_model
from flexray.results.prior_edges import get_prior_edge_notes
from flexray.workflows.cases import read_case
from tests.helpers import EXAMPLES, SHARED, build_demo_case, needs_shared, write_demo_case
from tests.prior_text import parse_prior, parse_prior_file


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prior": {"chirp_mass": "Uniform(3, 30)"}}, "Use a duration of 64 s"),
        ({"prior": {"chi_3": "Uniform(0, 1)"}}, "chi_3, which the waveform does not use"),
        ({"prior": {"geocent_time": "Uniform(-0.1, 0.1)"}}, "Give GPS times"),
        ({"prior": {"file": "missing.prior"}}, "Cannot read the prior file"),
        ({"waveform": {"approximant": "IMRPhenomXPMH"}}, "Did you mean"),
        ({"waveform": {"arguments": {"PhenomXPrecVersoin": 102}}}, "Did you mean 'PhenomXPrecVersion'"),
        ({"data": {"duration": 10**6}}, "at most 2048 s"),
        ({"data": {"H1": {"minimum_frequency": 2000}}}, "The band of H1"),
        ({"data": {"duration": "4"}}, "must be a number"),
        ({"injection": None}, "needs strain"),
        ({"sampler": {"preset": "Paper2"}}, "Did you mean 'paper'"),
    ],
)
def test_invalid_case_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        build_case_likelihood(build_demo_case(**changes))


def test_line_endings_and_capitalization_do_not_change_the_model(tmp_path):
    prior = (EXAMPLES / "aligned.prior").read_text()
    (tmp_path / "a.prior").write_text(prior.replace("\n", "  \r\n\r\n "), encoding="utf-8-sig")
    case = write_demo_case(tmp_path / "a.toml", prior={"file": "a.prior"}, waveform={"approximant": "imrphenomd"})
    case.write_text(case.read_text().replace("H1", "h1").replace("\n", "\r\n"), encoding="utf-8-sig")
    variant = build_case_model(read_case(case))
    expected = build_case_model(build_demo_case())
    assert variant.compute_input_digests() == expected.compute_input_digests()
    assert variant.target.reference_log_likelihoods == expected.target.reference_log_likelihoods
    assert variant.target.priors == expected.target.priors


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd()", "os.getcwd()", "Uniform(0, 1).sample()", "[x for x in []]"]
)
def test_priors_cannot_run_code(text):
    with pytest.raises(InputError, match="cannot be read"):
        parse_prior("x", text)


def test_posterior_at_a_user_defined_prior_boundary_is_reported():
    priors = parse_prior_file("chirp_mass = Uniform(20, 30)\nmass_ratio = Uniform(0.1, 1)", "a")
    distances = np.random.default_rng(1).exponential(0.1, 2000)
    (note,) = get_prior_edge_notes({"chirp_mass": 30 - distances, "mass_ratio": 1 - distances}, priors)
    assert "chirp_mass is piled against its prior's maximum" in note


@pytest.mark.parametrize(
    ("waveform", "path"),
    [
        ({"approximant": "IMRPhenomXAS"}, "dominant-mode"),
        ({"approximant": "IMRPhenomXHM", "modes": [[2, 2], [2, -2]]}, "dominant-mode"),
        ({"approximant": "IMRPhenomT", "minimum_frequency": 15}, "polarisations"),
        ({"approximant": "IMRPhenomXHM"}, "modes"),
    ],
)
def test_likelihood_path_depends_on_the_waveform(waveform, path):
    assert build_case_model(build_demo_case(waveform=waveform)).target.path == path


@needs_shared
@pytest.mark.parametrize("name", ["GW150914-aligned", "GW151226-aligned", "GW150914-precessing"])
def test_real_case_matches_a_plain_bilby_script(name, monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "tools")
    path = SHARED / "cases" / f"{name}.toml"
    expected_likelihood, expected_priors = importlib.import_module("bilby_case").build(path)
    likelihood, priors, _ = build_case_likelihood(read_case(path))
    assert priors == expected_priors
    bilby.core.utils.random.seed(1)
    point = expected_priors.sample() | {"luminosity_distance": 300.0}
    expected_ratio = expected_likelihood.log_likelihood_ratio(point)
    assert likelihood.log_likelihood_ratio(point) == pytest.approx(expected_ratio, abs=0.01)


@needs_shared
@pytest.mark.parametrize("name", ["bilby-GW150914", "bilby_pipe-4s", "gwtc1-GW150914"])
def test_published_prior_files_match_bilby(name):
    path = SHARED / "data/user-configs" / f"{name}.prior"
    case = build_demo_case(prior={"file": str(path)}, waveform={"approximant": "IMRPhenomXPHM"}, data={"duration": 8})
    priors = build_case_likelihood(case)[1]
    for key, expected in bilby.gw.prior.BBHPriorDict(filename=str(path)).items():
        assert type(priors[key]) is type(expected)
        assert (priors[key].minimum, priors[key].maximum) == (expected.minimum, expected.maximum)
