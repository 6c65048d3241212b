"""Redshifts against astropy, for cases and for the bilby plug-in's model."""

import pickle

import numpy as np
import pytest
from astropy import units
from astropy.cosmology import WMAP9, Planck15, z_at_value
from bilby.gw import conversion
from bilby.gw import cosmology as bilby_cosmology
from bilby.gw.prior import BBHPriorDict

from flexray.config.options import Options
from flexray.errors import InputError
from flexray.ground.case_model import build_case_likelihood, build_case_model
from flexray.ground.coordinates import build_binary_features
from flexray.ground.model import build_transient_model
from flexray.ground.priors import build_priors
from flexray.models.cosmology import RedshiftTable, bind_cosmology
from flexray.models.priors.transform import PriorTransform, split_rows
from tests.helpers import build_demo_case

SOURCE_FRAME_PRIOR = """
mass_1_source = Uniform(25, 50)
mass_2_source = Uniform(20, 50)
mass_ratio = Constraint(0.125, 1)
mass_1 = Constraint(30, 60)
chi_1 = 0
chi_2 = 0
theta_jn = Sine()
psi = 1
phase = Uniform(0, 2 * pi, boundary="periodic")
ra = 1
dec = 1
"""
LAL_DISTANCE_PRIOR = "UniformSourceFrame(100, 4000, 'Planck15_LAL', 'luminosity_distance')"


@pytest.fixture
def build_case(tmp_path):
    prior_path = tmp_path / "source_frame.prior"
    prior_path.write_text(SOURCE_FRAME_PRIOR)
    return lambda **prior: build_demo_case(prior={"file": str(prior_path)} | prior)


@pytest.fixture
def forbid_root_finding(monkeypatch):
    monkeypatch.setattr(conversion, "z_at_value", lambda *_: pytest.fail("z_at_value was called"))


@pytest.mark.fast
@pytest.mark.parametrize("cosmology", ["Planck15", "Planck15_LAL", "WMAP9"])
@pytest.mark.parametrize("distance_name", ["luminosity_distance", "comoving_distance"])
def test_redshift_table_matches_astropy(cosmology, distance_name):
    redshifts = 10 ** np.random.default_rng(0).uniform(-4, 2, 50)
    distances = getattr(bilby_cosmology.get_cosmology(cosmology), distance_name)(redshifts).value
    table = RedshiftTable(cosmology)
    np.testing.assert_allclose(table.convert(distances, distance_name, "redshift"), redshifts, rtol=1e-8)
    np.testing.assert_allclose(table.convert(redshifts, "redshift", distance_name), distances, rtol=1e-8)
    assert table.convert(0.0, distance_name, "redshift") == 0


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ({"luminosity_distance": "PowerLaw(2, 10, 4000)"}, "Planck15"),
        ({"luminosity_distance": LAL_DISTANCE_PRIOR}, "Planck15_LAL"),
        ({"redshift": "UniformSourceFrame(0.02, 0.6, name='redshift')", "cosmology": "Planck18"}, "Planck18"),
        ({"comoving_distance": "Uniform(100, 2000)", "cosmology": "WMAP5"}, "WMAP5"),
    ],
)
@pytest.mark.usefixtures("forbid_root_finding")
def test_case_cosmology_overrides_bilby_default(prior, expected, build_case, monkeypatch):
    monkeypatch.setattr(bilby_cosmology, "DEFAULT_COSMOLOGY", WMAP9)
    model = build_case_model(build_case(**prior))
    prior_transform = pickle.loads(pickle.dumps(model.target.likelihood)).prior_transform
    samples = model.add_derived_parameters(prior_transform.get_test_samples(200))
    distances = bilby_cosmology.get_cosmology(expected).luminosity_distance(samples["redshift"]).value
    np.testing.assert_allclose(samples["luminosity_distance"], distances, rtol=1e-8)
    np.testing.assert_allclose(samples["mass_1"], samples["mass_1_source"] * (1 + samples["redshift"]))
    assert 30 < samples["mass_1"].min() < samples["mass_1"].max() < 60
    assert build_binary_features(PriorTransform(model.target.priors)) is not None
    assert ("cosmology" in model.compute_input_digests()) == (expected != "Planck15")
    assert bilby_cosmology.get_cosmology() is WMAP9


@pytest.mark.fast
@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"luminosity_distance": LAL_DISTANCE_PRIOR, "cosmology": "Planck15"}, "distance prior uses Planck15_LAL"),
        ({"cosmology": "Plank18"}, "Did you mean 'Planck18'"),
    ],
)
def test_invalid_cosmology_is_rejected(prior, message, build_case):
    with pytest.raises(InputError, match=message):
        build_priors(build_case(**prior))


def test_default_cosmology_of_driver_reaches_worker(build_case, monkeypatch):
    likelihood, priors, _ = build_case_likelihood(build_case(luminosity_distance="Uniform(2000, 4000)"))
    likelihood.waveform_generator.parameter_conversion = conversion.convert_to_lal_binary_black_hole_parameters
    monkeypatch.setattr(bilby_cosmology, "DEFAULT_COSMOLOGY", WMAP9)
    model = build_transient_model(likelihood, BBHPriorDict(dict(priors)), Options(), use_ratio=True)
    prior_transform = model.target.likelihood.prior_transform
    points = prior_transform.get_test_points(40)[-3:]
    expected = [likelihood.log_likelihood_ratio(point) for point in split_rows(prior_transform.to_physical(points))]
    serialized = pickle.dumps(model.target.likelihood)
    monkeypatch.setattr(bilby_cosmology, "DEFAULT_COSMOLOGY", Planck15)
    worker_likelihood = pickle.loads(serialized)
    np.testing.assert_allclose(worker_likelihood(points, np.zeros(3, np.uint32)).log_l, expected, atol=1e-3)


@pytest.mark.fast
@pytest.mark.usefixtures("forbid_root_finding")
def test_user_conversion_interpolates_in_bound_cosmology(monkeypatch):
    monkeypatch.setattr(bilby_cosmology, "DEFAULT_COSMOLOGY", WMAP9)
    convert = bind_cosmology(conversion.generate_source_frame_parameters, {})
    monkeypatch.setattr(bilby_cosmology, "DEFAULT_COSMOLOGY", Planck15)
    expected = z_at_value(WMAP9.luminosity_distance, 3000 * units.Mpc).value
    assert convert({"luminosity_distance": 3000.0})["redshift"] == pytest.approx(expected, rel=1e-7)
    assert bilby_cosmology.get_cosmology() is Planck15
