"""Post-Newtonian coordinates are invertible with an exact Jacobian, and agree with LAL's phase."""

import lal
import lalsimulation
import numpy as np
import pytest
from bilby.core.prior import Sine, Uniform
from bilby.gw.conversion import convert_to_lal_binary_black_hole_parameters
from bilby.gw.prior import AlignedSpin, UniformInComponentsChirpMass, UniformInComponentsMassRatio

from flexray.ground.coordinates import build_phase_coordinates
from flexray.models.priors.transform import PriorTransform

pytestmark = pytest.mark.fast

SPINS = {"chi_1": AlignedSpin(Uniform(0, 0.99)), "psi": Uniform(0, 3, boundary="periodic"), "chi_2": Uniform(-0.5, 0.9)}
MASSES = {
    "chirp": {"mass_ratio": UniformInComponentsMassRatio(0.05, 1), "chirp_mass": UniformInComponentsChirpMass(5, 9)},
    "components": {"mass_1": Uniform(5, 40), "mass_2": Uniform(3, 30)},
}
TILTED_SPINS = {
    "a_1": Uniform(0, 0.99),
    "psi": SPINS["psi"],
    "a_2": Uniform(0.1, 0.8),
    "tilt_1": Sine(),
    "cos_tilt_2": Uniform(-1, 0.5),
}
PRIORS = [SPINS | MASSES["chirp"], SPINS | MASSES["components"], TILTED_SPINS | MASSES["chirp"]]


@pytest.fixture(params=PRIORS, scope="module")
def prior_transform(request):
    return PriorTransform(request.param)


@pytest.fixture
def points(prior_transform):
    return np.random.default_rng(1).uniform(0.001, 0.999, (200, len(prior_transform.names)))


def test_inverse_recovers_the_points(prior_transform, points):
    coordinate_map = build_phase_coordinates(prior_transform)
    coordinates = coordinate_map.transform(points)
    assert coordinate_map.inverse_transform(coordinates) == pytest.approx(points, abs=1e-9)
    assert (coordinates[:, 1] == points[:, 1]).all()


def test_coordinates_of_no_point_lie_outside_the_prior(prior_transform, points):
    coordinate_map = build_phase_coordinates(prior_transform)
    coordinates = coordinate_map.transform(points) * np.random.default_rng(2).normal(1, 0.5, points.shape)
    preimages = coordinate_map.inverse_transform(coordinates)
    is_inside = prior_transform.build_space().contains(preimages)
    assert 0 < is_inside.sum() < 100
    assert coordinate_map.transform(preimages[is_inside]) == pytest.approx(coordinates[is_inside])


def test_jacobian_matches_finite_differences(prior_transform, points):
    coordinate_map = build_phase_coordinates(prior_transform)
    steps = 1e-8 * np.eye(points.shape[1])
    columns = [coordinate_map.transform(points + step) - coordinate_map.transform(points - step) for step in steps]
    _, expected = np.linalg.slogdet(np.stack(columns, axis=2) / 2e-8)
    assert coordinate_map.compute_log_jacobian(points) == pytest.approx(expected, abs=0.01)


def test_leading_and_spin_orbit_terms_match_lal(prior_transform, points):
    coordinate_map = build_phase_coordinates(prior_transform)
    parameters = prior_transform.to_physical(points[:20])
    source, _ = convert_to_lal_binary_black_hole_parameters(parameters)
    aligned_spins = [source[f"a_{body}"] * np.cos(source[f"tilt_{body}"]) for body in (1, 2)]
    rows = zip(source["mass_1"], source["mass_2"], *aligned_spins, strict=True)
    for coordinates, row in zip(coordinate_map.transform(points[:20]), rows, strict=True):
        coefficients = lalsimulation.SimInspiralTaylorF2AlignedPhasing(*row, lal.CreateDict()).v
        velocity = (np.pi * 60 * (row[0] + row[1]) * lal.MTSUN_SI) ** (1 / 3)
        expected = coefficients[0] * velocity**-5, coefficients[3] * velocity**-2
        assert coordinates[coordinate_map.axes[[0, 2]]] == pytest.approx(expected, rel=1e-3)


def test_other_parameters_have_no_coordinate_map():
    assert build_phase_coordinates(PriorTransform(MASSES["chirp"] | {"a_1": Uniform(0, 1)})) is None
