"""The p-values and the plot of the P-P test."""

import matplotlib
import numpy as np
import pytest
from scipy import stats

from flexray.results.plots.pp import render_pp_plot
from flexray.results.pp_statistics import compute_p_values

pytestmark = pytest.mark.fast


def test_combined_p_value_detects_overconfident_posteriors():
    errors = np.random.default_rng(1).normal(size=(5, 200))
    _, calibrated_p_value = compute_p_values(dict(enumerate(stats.norm.cdf(errors))))
    _, overconfident_p_value = compute_p_values(dict(enumerate(stats.norm.cdf(1.5 * errors))))
    assert calibrated_p_value > 0.01
    assert overconfident_p_value < 1e-4


def test_parameter_names_are_not_parsed_as_mathtext_or_latex():
    with matplotlib.rc_context({"text.usetex": True}):
        assert render_pp_plot({r"$\x$": [0.2, 0.7]}).startswith(b"\x89PNG")
