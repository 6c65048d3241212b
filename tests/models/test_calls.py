"""The handling of failed likelihood calls."""

import numpy as np
import pytest

from flexray.models.calls import call_vectorized

pytestmark = pytest.mark.fast


def test_invalid_values_fail_and_very_negative_values_become_minus_infinity():
    values = call_vectorized(lambda parameters: parameters["x"], {"x": np.array([1, np.inf, np.nan, -1e300])})
    np.testing.assert_array_equal(values.log_l, [1, np.nan, np.nan, -np.inf])
    assert values.failure == "the log-likelihood is inf"


def test_exception_fails_only_the_points_that_raise_it():
    def log_likelihood(parameters):
        parameters["x"] *= 2
        if np.any(parameters["x"] < 0):
            raise ValueError("negative x")
        return parameters["x"]

    values = call_vectorized(log_likelihood, {"x": np.array([1.0, -1.0, 2.0])})
    np.testing.assert_array_equal(values.log_l, [2, np.nan, 4])
    assert values.failure.startswith("ValueError: negative x")
