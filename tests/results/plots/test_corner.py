"""The labels of the corner plot."""

import matplotlib
import numpy as np
import pytest

from flexray.results.plots.corner import build_corner_figure, render_corner_plot
from flexray.results.plots.style import use_plot_style

pytestmark = pytest.mark.fast

SAMPLES = np.random.default_rng(1).random(200)


def get_visible_texts(posterior):
    """Return the texts of the corner plot whose positions lie within the figure."""
    with use_plot_style():
        (axes,) = build_corner_figure({"run": posterior}, list(posterior), {}).axes
    return [text.get_text() for text in axes.texts if axes.viewLim.contains(*text.get_position())]


@pytest.mark.parametrize("parameter_count", [1, 13])
def test_every_parameter_has_a_label(parameter_count):
    names = [f"x{index}" for index in range(parameter_count)]
    assert set(names) <= set(get_visible_texts(dict.fromkeys(names, SAMPLES)))


def test_parameters_beyond_the_first_100_are_reported_as_omitted():
    names = [f"x{index}" for index in range(103)]
    texts = get_visible_texts(dict.fromkeys(names, SAMPLES))
    assert set(names) & set(texts) == set(names[:100])
    assert "Not shown: the last 3 parameters, from x100 on" in texts


@pytest.mark.parametrize(
    ("low", "width", "expected_label"), [(1.1975, 2e-4, "x"), (1126259462.39, 0.02, "x\n-1126259462")]
)
def test_narrow_posterior_has_distinct_tick_labels(low, width, expected_label):
    _, axis_label, *tick_labels = get_visible_texts({"x": low + width * SAMPLES})
    assert axis_label == expected_label
    assert len(set(tick_labels)) == len(tick_labels) >= 2


def test_plot_ignores_mathtext_and_user_settings():
    arguments = ({r"$\y$": {r"$\x$": SAMPLES}}, [r"$\x$"], {})
    expected = render_corner_plot(*arguments)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        assert render_corner_plot(*arguments) == expected
