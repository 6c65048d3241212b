"""The network's extra features for a binary."""

import pytest
import torch
from bilby.gw import conversion

from flexray.ground.coordinates import build_binary_features
from flexray.ground.priors import build_priors
from flexray.models.priors.transform import PriorTransform
from flexray.workflows.cases import read_case
from tests.helpers import EXAMPLES


@pytest.fixture
def precessing_priors():
    return build_priors(read_case(EXAMPLES / "precessing.toml"))


def test_features_match_bilby_spin_parameters(precessing_priors):
    prior_transform = PriorTransform(precessing_priors)
    points = prior_transform.get_test_points(200)
    source, _ = conversion.convert_to_lal_binary_black_hole_parameters(prior_transform.to_physical(points))
    expected = conversion.generate_spin_parameters(source | {"reference_frequency": 20.0})
    features = build_binary_features(prior_transform)(torch.tensor(points)).numpy()
    assert features[:, 0] / 3 == pytest.approx(expected["chi_eff"], abs=0.002)
    assert (features[:, 3] + 1) / 2 == pytest.approx(expected["chi_1_in_plane"], abs=0.002)


@pytest.mark.fast
def test_prior_without_masses_has_no_features(precessing_priors):
    assert build_binary_features(PriorTransform({"phase": precessing_priors["phase"]})) is None
