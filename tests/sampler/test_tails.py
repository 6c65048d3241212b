"""The draws that follow a ridge into the tails."""

import numpy as np
import pytest
from scipy import special

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.mixture import Mixture
from flexray.sampler.tails import build_tail_mixture, flatten_tails
from flexray.sampler.training_set import TrainingSet

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("is_periodic", [False, True])
def test_each_decade_of_tail_probability_gets_equal_weight(is_periodic):
    offsets = np.linspace(-6, 6, 20_001)
    points = ((0.02 if is_periodic else 0.5) + offsets[:, None] / 20) % 1
    weights = special.softmax(flatten_tails(points, -(offsets**2) / 2, np.array([is_periodic])))
    masses, _ = np.histogram(special.ndtr(-abs(offsets)), [0.005, 0.05, 0.5], weights=weights)
    assert masses[0] == pytest.approx(masses[1], rel=0.05)


def test_draws_extend_along_a_ridge_and_stay_near_its_crest():
    widths = np.array([0.08, 0.002])
    rng = np.random.default_rng(1)

    def draw_trial(mixture):
        points, _ = mixture.draw(6000, rng)
        log_l = -(((points - 0.5) / widths) ** 2).sum(axis=1) / 2
        return TrainingSet(points, log_l, mixture.compute_log_density(points))

    periodic = np.zeros(2, bool)
    covariances = 4 * np.diag(widths**2)[None]
    hot = Mixture.from_covariances(
        np.ones(1), np.full((1, 2), 0.5), covariances, periodic, Coordinates.build_identity(2)
    )
    along, across = np.abs((draw_trial(build_tail_mixture(hot, draw_trial, rng)).points - 0.5) / widths).T
    # The posterior has 0.26% there, and the initial mixture 9%.
    assert np.mean((along > 3) & (across < 2)) > 0.15
