"""bilby_pipe's own likelihood and prior for a configuration, compared with those of the converted case."""

import tomllib
from contextlib import chdir
from unittest import mock

import bilby
import numpy as np

from flexray.config.templates import format_case
from flexray.ground.bilby_pipe.conversion import convert_ini
from flexray.ground.case_model import build_case_likelihood
from flexray.workflows.cases import parse_case

POINT_COUNT = 20
NETWORK_METHODS = ("_gwpy_get", "_gwpy_fetch_open_data", "_is_gwpy_data_good")


def build_expected(path, *arguments):
    """Run bilby_pipe's data generation in the directory of `path`, with its network access blocked.

    Return its priors, points drawn from them, the ln likelihood ratio at each point, and its likelihood.
    """
    from bilby_pipe.data_generation import DataGenerationInput, create_generation_parser

    blocked = mock.Mock(side_effect=AssertionError("bilby_pipe attempted network access"))
    with (
        chdir(path.parent),
        mock.patch.multiple(DataGenerationInput, **dict.fromkeys(NETWORK_METHODS, blocked)),
        mock.patch("bilby_pipe.input.event_gps", blocked),
        mock.patch.multiple(bilby.gw.cosmology, DEFAULT_COSMOLOGY=None, COSMOLOGY=[None, "None"]),
        mock.patch.dict(bilby.core.utils.meta_data.global_meta_data),
        mock.patch("bilby.gw.prior.CBCPriorDict.validate_prior"),  # takes seconds, and changes nothing
    ):
        options, unknown = create_generation_parser().parse_known_args([path.name, "--idx", "0", *arguments])
        options.trigger_time = options.trigger_time or 0  # as bilby_pipe's job submission does
        options.distance_marginalization = options.phase_marginalization = options.time_marginalization = False
        inputs = DataGenerationInput(options, unknown)
        likelihood = inputs.likelihood
        bilby.core.utils.random.seed(0)
        points = [inputs.priors.sample() for _ in range(POINT_COUNT)]
        return inputs.priors, points, [likelihood.log_likelihood_ratio(dict(point)) for point in points], likelihood


def build_converted(path):
    """Return the likelihood and priors of the case that the configuration at `path` converts to."""
    table, _ = convert_ini(path)
    case = parse_case(tomllib.loads(format_case(table)), path.parent, "converted")
    return build_case_likelihood(case)[:2]


def compute_relative_error(value, expected):
    return abs(value - expected) / max(1, abs(expected))


def measure_differences(path, *arguments):
    """Return the largest differences of ln L (relative to max(1, |ln L|)) and of ln prior over the points."""
    likelihood, priors = build_converted(path)
    expected_priors, points, expected_ratios, expected_likelihood = build_expected(path, *arguments)
    names = [name for name in points[0] if "_frequency_" not in name]  # bilby_pipe's fixed spline nodes
    assert set(priors) == {name for name in expected_priors if "_frequency_" not in name}
    likelihood_errors = [
        compute_relative_error(likelihood.noise_log_likelihood(), expected_likelihood.noise_log_likelihood())
    ]
    prior_errors = []
    for point, expected_ratio in zip(points, expected_ratios, strict=True):
        ratio = likelihood.log_likelihood_ratio({name: point[name] for name in names})
        likelihood_errors.append(compute_relative_error(ratio, expected_ratio))
        # The normalization of constraints is a Monte Carlo estimate, so the constraints are compared separately.
        free_values = {name: point[name] for name in names if not expected_priors[name].is_fixed}
        assert all(priors[name].peak == point[name] for name in names if name not in free_values)
        assert priors.evaluate_constraints(dict(free_values))
        log_density = priors.ln_prob(dict(free_values), normalized=False)
        expected_log_density = expected_priors.ln_prob(dict(free_values), normalized=False)
        prior_errors.append(abs(log_density - expected_log_density))
    assert all(priors[name] == expected_priors[name] for name in expected_priors.constraint_keys)
    return np.max(likelihood_errors), np.max(prior_errors)
