"""Prior text and JSON, against the objects that bilby writes them from and against bilby's own reader."""

import inspect
import time
from pathlib import Path

import bilby
import numpy as np
import pytest
from astropy import units
from astropy.cosmology import FlatLambdaCDM, Planck15
from bilby.core import prior as core
from bilby.gw import prior as gw

from flexray.errors import InputError
from flexray.models.priors.classes import PRIOR_CLASSES
from flexray.models.priors.parser import read_case_priors
from flexray.models.priors.serialization import priors_from_json, priors_to_json
from flexray.models.priors.transform import PriorTransform
from tests.helpers import SHARED, build_demo_case, needs_shared
from tests.prior_text import parse_prior, parse_prior_file

PROBABILITIES = np.linspace(0.03, 0.97, 9)
ARGUMENTS = {
    **{"minimum": 0.25, "maximum": 0.75, "peak": 0.5, "mode": 0.5, "mu": 0.5, "sigma": 0.25, "scale": 2.0},
    **{"alpha": 2.0, "beta": 3.0, "df": 3, "k": 2, "nu": 3, "values": [1, 2.5, 4], "ncategories": 4},
    **{"xx": np.linspace(0, 1, 9), "yy": np.arange(1, 10.0), "order": 0, "n_dimensions": 3, "label": "w_"},
    **{"slab": core.Uniform(0, 1), "name": "chi_1_in_plane", "condition_func": gw.secondary_mass_condition_function},
}
EXTRA_ARGUMENTS = {
    "FermiDirac": {"mu": 2.0},
    "ConditionalFermiDirac": {"mu": 2.0},
    "SlabSpikePrior": {"spike_location": 0.5, "spike_height": 0.25},
    "WeightedCategorical": {"weights": [1, 2, 3, 4]},
    "AlignedSpin": {"a_prior": core.Uniform(0, np.float64(0.8)), "num_interp": 100},
    "UniformComovingVolume": {"name": "redshift", "cosmology": FlatLambdaCDM(70, 0.3)},
    "ConditionalUniformComovingVolume": {"name": "redshift"},
    "ConditionalUniformSourceFrame": {"name": "redshift", "cosmology": "WMAP9"},
    "UniformSourceFrame": {"name": "redshift", "cosmology": "Planck15_LAL"},
    "ConditionalChiUniformSpinMagnitude": {"name": "a_1"},
    "Uniform": {"unit": units.km / units.s, "latex_label": r"$\theta_{\xi}$"},
    "ConditionalBasePrior": {"minimum": 0.25, "maximum": 0.75},
    "Prior": {"minimum": 0.25, "maximum": 0.75},
}
UNIVARIATE_CLASSES = [
    name
    for name, prior_class in PRIOR_CLASSES.items()
    if not issubclass(prior_class, core.JointPrior | core.BaseJointPriorDist | core.FromFile)
    and name not in ("Cosmological", "ConditionalCosmological", "ConditionalPrior")
]


def build_example_prior(name):
    prior_class = getattr(gw, name, None) or getattr(core, name)
    signatures = [inspect.signature(prior_class)]
    if "reference_params" in signatures[0].parameters:  # a conditional prior also takes its base class's arguments
        signatures.append(inspect.signature(prior_class.__mro__[2]))
    arguments = {}
    for signature in signatures:
        for key, parameter in signature.parameters.items():
            if parameter.default is parameter.empty and key in ARGUMENTS:
                arguments[key] = ARGUMENTS[key]
    return prior_class(**arguments | EXTRA_ARGUMENTS.get(name, {}))


def assert_same_prior(actual, expected):
    if isinstance(actual, float):
        actual = core.DeltaFunction(actual)
    assert type(actual) is type(expected)
    assert actual.boundary == expected.boundary
    np.testing.assert_allclose([actual.minimum, actual.maximum], [expected.minimum, expected.maximum], rtol=1e-12)
    assert getattr(actual, "required_variables", []) == getattr(expected, "required_variables", [])
    conditions = {"chi_1": 0.6} if getattr(expected, "required_variables", []) == ["chi_1"] else {}
    if (quantiles := expected.rescale(PROBABILITIES, **conditions)) is not None:
        np.testing.assert_allclose(actual.rescale(PROBABILITIES, **conditions), quantiles, rtol=1e-7)


@pytest.mark.fast
@pytest.mark.parametrize("name", UNIVARIATE_CLASSES)
def test_prior_class_round_trips_through_text_and_json(name, tmp_path):
    priors = core.PriorDict({"x": build_example_prior(name)})
    priors.to_file(tmp_path, "a")
    priors.to_json(tmp_path, "a")
    documents = [(tmp_path / "a_prior.json").read_text(), priors_to_json(priors)]
    for parsed in (parse_prior_file((tmp_path / "a.prior").read_text(), "a"), *map(priors_from_json, documents)):
        assert_same_prior(parsed["x"], build_example_prior(name))
        assert parsed["x"].latex_label == priors["x"].latex_label


def assert_files_match_bilby(paths):
    assert paths
    seen_lines = set()
    for path in paths:
        lines = [line for line in path.read_text().splitlines() if line not in seen_lines]
        seen_lines.update(lines)
        entries = [line.split("=", 1) for line in lines if line.strip() and not line.startswith("#")]
        expected = core.PriorDict({name.strip(): text.strip() for name, text in entries})
        parsed = parse_prior_file("\n".join(lines), str(path))
        assert list(parsed) == list(expected)
        for name in expected:
            assert_same_prior(parsed[name], expected[name])


@pytest.mark.parametrize("package", ["bilby", "bilby_pipe"])
def test_shipped_prior_files_match_bilby(package):
    assert_files_match_bilby(sorted(Path(pytest.importorskip(package).__file__).parent.rglob("*.prior")))


@needs_shared
def test_user_prior_files_match_bilby():
    assert_files_match_bilby([*SHARED.glob("data/user-configs/*.prior"), *SHARED.glob("cases/*.prior")])


@pytest.mark.fast
@pytest.mark.parametrize(
    "text",
    [
        "Uniform(minimum=0,maximum=2*np.pi,name=phase,boundary=periodic)",
        r"bilby.core.prior.analytical.Sine(name='theta', latex_label='$\xi_\nu$ #1')",
        "Uniform(minimum=-7 % 3, maximum=9 // 2)",
        "bilby.gw.prior.UniformSourceFrame(0.1, 1, name=redshift, cosmology={'H0': 60, 'Om0': 0.2})",
        "ConditionalUniform(minimum=0, maximum=1, condition_func=bilby.gw.prior.secondary_mass_condition_function)",
        "Interped(xx=[0, 1, 2], yy=[1, 2, np.sqrt(2)])",
    ],
)
def test_handwritten_text_matches_bilby(text):
    assert_same_prior(parse_prior("x", text), core.PriorDict({"x": text})["x"])


@pytest.mark.fast
def test_last_definition_is_used_and_hyphens_become_underscores():
    priors = parse_prior_file("mass-1 = 1\nq = Uniform(0,  # it's (low\n 1),\nmass_1 = 2  # last", "a")
    assert priors == {"mass_1": 2.0, "q": core.Uniform(0, 1)}
    assert read_case_priors(build_demo_case(prior={"chirp-mass": 30}))["chirp_mass"] == 30


@pytest.mark.fast
def test_modified_cosmology_survives_text_and_json():
    cosmology = Planck15.clone(H0=60)
    prior = gw.UniformSourceFrame(0.1, 1, cosmology, "redshift")
    assert parse_prior("z", repr(prior)).cosmology.is_equivalent(cosmology)
    assert priors_from_json(priors_to_json({"z": prior}))["z"].cosmology.is_equivalent(cosmology)


@pytest.mark.fast
def test_joint_priors_round_trip_with_bounds_and_weights(tmp_path):
    distribution = core.MultivariateGaussianDist(
        ["a", "b"],
        nmodes=2,
        mus=[[0, 1], [2, 3]],
        covs=[[[2, 0.3], [0.3, 3]], [[1, 0], [0, 1]]],
        weights=[1, 3],
        bounds=[(-1, 4), (-np.inf, 5)],
    )
    priors = core.PriorDict({name: core.MultivariateGaussian(distribution, name) for name in "ba"})
    priors.to_file(tmp_path, "a")
    priors.to_json(tmp_path, "a")
    inline = "\n".join(f"{name} = {prior!r}" for name, prior in priors.items())
    for parsed in (
        parse_prior_file((tmp_path / "a.prior").read_text(), "a"),
        parse_prior_file(inline, "a"),
        read_case_priors(build_demo_case(prior={"file": str(tmp_path / "a_prior.json")})),
        priors_from_json(priors_to_json(priors)),
    ):
        assert parsed["a"].dist is parsed["b"].dist
        assert PriorTransform(parsed).describe() == PriorTransform(priors).describe()


@pytest.mark.fast
def test_table_is_relative_to_prior_file_and_is_stored_by_value(tmp_path):
    table = tmp_path / "table.txt"
    np.savetxt(table, [[0, 1], [1, 3], [2, 1]])
    (tmp_path / "a.prior").write_text("x = FromFile('table.txt')")
    case = build_demo_case(prior={"file": str(tmp_path / "a.prior")})
    priors = read_case_priors(case)
    stored = priors_to_json(priors)
    stored_by_path = bilby.core.utils.BilbyJsonEncoder().encode(core.PriorDict(priors)._get_json_dict())
    table.unlink()
    assert_same_prior(priors_from_json(stored)["x"], core.Interped([0, 1, 2], [1, 3, 1]))
    assert type(priors_from_json(stored_by_path)["x"]) is core.Prior
    with pytest.raises(InputError, match=r"table\.txt does not exist"):
        read_case_priors(case)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("PowerLaw(2, 1, 5,000)", "thousands separator"),
        ("PowerLaw(2, 1, 5,500)", "500 is in the position of name"),
        ("PowerLaw(alpha=2, minimum=1, maximum=5,500)", "thousands separator"),
        ("PowerLaw(2, 1,500, maximum=5000)", "given maximum twice"),
        ("Uniform(0,25, 1)", "position of name"),
        ("Uniform(0, 1, 'x', 2)", "position of latex_label"),
        ("DeltaFunction(1,5)", "position of name"),
        ("UniformSourceFrame(100, 5,500, name='luminosity_distance')", "position of cosmology"),
        ("DiscreteValues([1,000, 2,000])", "thousands separator"),
        ("Uniform(0, sqrt(2,5))", "one argument"),
        ("1,5", "decimal point"),
        ("Uniform('0', '1')", "must not be text"),
        ("Uniform(0, 1, bondary='periodic')", "Did you mean 'boundary'"),
        ("Uniform(0, 9**9**9)", "too large"),
        ("Uniform(0, 1e999)", "too large"),
        ("Uniform(0, 1e200 * 1e200)", "too large"),
        pytest.param("9" * 400, "too large", id="400 digits"),
        pytest.param("9" * 5000, "too large", id="5000 digits"),
        ("Categorical(10**12)", "ncategories must be an integer from 0 to"),
        ("Uniform(0, 1, unit=Unit('10**99999999 m'))", "too large"),
        pytest.param("'\\" * 100_000, "quotes", id="unclosed quotes"),
        ("[0] * 10**12", "only to numbers"),
        pytest.param("(" * 500 + "1" + ")" * 500, "nested", id="brackets"),
        pytest.param("-" * 100_000 + "1", "nested", id="signs"),
        pytest.param("1" + "+1" * 100_000, "nested", id="terms"),
        ("Interped(array([0, ..., 1]), array([1, ..., 1]))", "to_json"),
        ("MultivariateGaussian(x, 'x')", "not a joint distribution"),
        ("ConditionalUniform('os.getcwd', minimum=0, maximum=1)", "not one of bilby's conditions"),
        ("UniformSourceFrame(1, 2, 'Plank15', 'redshift')", "Did you mean 'Planck15'"),
    ],
)
def test_invalid_text_is_rejected_quickly(text, message):
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        parse_prior("x", text)
    assert time.process_time() - start < 2


@pytest.mark.fast
@pytest.mark.parametrize("marker", ["__prior__", "__function__", "__class__"])
def test_json_cannot_name_other_code(marker):
    with pytest.raises(ValueError, match="not one of bilby's"):
        priors_from_json(f'{{"{marker}": true, "__module__": "os", "__name__": "getcwd", "kwargs": {{}}}}')
