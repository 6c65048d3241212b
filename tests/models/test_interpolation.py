"""The piecewise linear function against numpy's."""

import numpy as np
import pytest
import torch

from flexray.models.interpolation import LinearInterpolant


@pytest.mark.parametrize("node_count", [2, 3, 64, 1025])
def test_values_equal_numpys(node_count):
    rng = np.random.default_rng(node_count)
    nodes = np.sort(rng.random(node_count))
    interpolant = LinearInterpolant(nodes, -np.cumsum(rng.random(node_count)))
    arguments = np.concatenate([rng.uniform(-0.5, 1.5, 500), nodes, [-np.inf, np.inf]])
    expected = np.interp(arguments, nodes, interpolant.values)
    assert interpolant(arguments) == pytest.approx(expected, rel=1e-12)
    assert interpolant(torch.tensor(arguments)).numpy() == pytest.approx(expected, rel=1e-12)
    assert interpolant(arguments)[-2:].tolist() == interpolant.values[[0, -1]].tolist()
    assert interpolant.invert()(expected) == pytest.approx(arguments.clip(nodes[0], nodes[-1]))
