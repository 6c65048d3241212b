"""The text that identifies a prior, and copies of priors."""

import numpy as np
import pytest
from bilby.core.prior import ConditionalUniform, Constraint, DirichletPriorDict, PriorDict, Uniform

from flexray.models.priors.transform import PriorTransform, copy_priors

pytestmark = pytest.mark.fast


def build_constrained_priors(function):
    priors = {"x": Uniform(0, 1), "y": Uniform(0, 1), "c": Constraint(0.3, 2)}
    return PriorDict(priors, conversion_function=lambda point: point | {"c": function(point["x"], point["y"])})


def build_conditional_priors(condition):
    return {"x": Uniform(0, 1), "y": Uniform(0, 1), "z": ConditionalUniform(condition, minimum=-1, maximum=1)}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"x": Uniform(0, 1)}, {"x": Uniform(0, 1, boundary="periodic")}),
        (build_constrained_priors(np.add), build_constrained_priors(np.multiply)),
        (
            build_conditional_priors(lambda _, x: {"maximum": x}),
            build_conditional_priors(lambda _, y: {"maximum": y}),
        ),
    ],
)
def test_structure_distinguishes_priors_with_equal_quantiles(first, second):
    assert PriorTransform(first).describe() == PriorTransform(second).describe()
    assert PriorTransform(first).describe_structure() != PriorTransform(second).describe_structure()


def test_copy_keeps_entries_added_to_dirichlet_priors():
    priors = DirichletPriorDict(3)
    priors["x"] = Uniform(0, 1)
    assert list(copy_priors(priors)) == ["dirichlet_0", "dirichlet_1", "x"]
