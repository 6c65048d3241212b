"""The interpolated waveform against the model at every frequency."""

import numpy as np
import pytest

from flexray.ground.case_model import build_case_model
from flexray.ground.likelihood.comparison import compare_on_posterior
from flexray.ground.waveforms.sources import GridSource, get_model_inputs
from flexray.models.priors.transform import split_rows
from tests.ground.likelihood.helpers import build_precessing_case, evaluate_at_injection
from tests.helpers import build_demo_case

LIGHT_BINARY = {"data": {"duration": 16}, "prior": {"chirp_mass": "Uniform(6, 12)"}, "injection": {"chirp_mass": 8}}


@pytest.mark.parametrize("changes", [{}, LIGHT_BINARY])
def test_harmonics_are_accurate_over_the_prior_from_few_nodes(changes):
    likelihood = build_case_model(build_precessing_case(**changes)).target.likelihood
    source = likelihood.source
    exact_source = GridSource(source.generator, source.frequency_indices)
    weights = likelihood.matched_filter.weights.sum(axis=0)
    for point in split_rows(likelihood.prior_transform.get_test_samples(12)):
        expected = likelihood.basis.generate(exact_source, point).waveforms
        errors = likelihood.basis.generate(source, point).waveforms - expected
        assert (abs(errors) ** 2 @ weights).sum() < 5e-4**2 * (abs(expected) ** 2 @ weights).sum()
        assert len(source.choose_nodes(get_model_inputs(source.generator, point))) < len(weights) / 3


@pytest.mark.parametrize(
    ("changes", "is_interpolated"),
    [
        ({}, True),
        ({"data": {"duration": 4}}, False),
        ({"data": {"duration": 4}, "waveform": {"approximant": "IMRPhenomXHM"}}, True),
        ({"injection": {"noise": "zero"}}, True),
        ({"sampler": {"interpolation": "none"}}, False),
        ({"injection": {"luminosity_distance": 50}}, False),
        ({"injection": {"luminosity_distance": 50, "noise": "zero"}}, False),
    ],
)
def test_option_loud_signal_or_few_frequencies_disable_interpolation(changes, is_interpolated):
    assert (
        build_case_model(build_demo_case(**{"data": {"duration": 8}} | changes)).target.is_interpolated
        == is_interpolated
    )


def test_final_comparison_names_interpolation_as_remedy():
    case = build_demo_case()
    target = build_case_model(case).target
    _, _, samples = evaluate_at_injection(case, 6)
    arguments = target.parameter_names, True
    assert not compare_on_posterior(target.reference_likelihood, samples, *arguments).failed_checks
    samples["log_likelihood"] += 0.15 * (np.arange(6) == 3)
    (message,) = compare_on_posterior(target.reference_likelihood, samples, *arguments).failed_checks
    assert "interpolation = 'none'" in message
