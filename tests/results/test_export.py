"""The exported program against the network that flexray evaluates."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from bilby.core.prior import ConditionalUniform, Gaussian, LogUniform, Uniform

import flexray
from flexray.errors import InputError
from flexray.ground.case_model import build_case_likelihood
from flexray.ground.coordinates import build_binary_features, build_phase_coordinates
from flexray.models.priors.transform import PriorTransform
from flexray.results.export import export_network
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.laplace import Optimum, build_laplace_mixture
from flexray.sampler.network import build_predictor, initialize_layers
from flexray.sampler.problem import Space
from flexray.sampler.proposal import NetworkWeights
from tests.ground.likelihood.helpers import build_precessing_case
from tests.helpers import run_command

PLAIN_TORCH_SCRIPT = """
import json, sys, numpy as np, torch
sys.modules["flexray"] = None
files = {"parameters.json": ""}
network = torch.export.load(sys.argv[1] + "/network.pt2", extra_files=files).module()
samples = np.load(sys.argv[2])
parameters = torch.tensor(np.column_stack([samples[name] for name in json.loads(files["parameters.json"])]))
np.save(sys.argv[1] + "/values.npy", network(parameters).numpy())
"""


def test_program_loads_without_flexray(demo_run, tmp_path):
    _, run_directory = demo_run
    process = run_command("export", run_directory, "--output", tmp_path / "network.pt2")
    assert (process.returncode, process.stderr) == (0, "")
    arguments = [tmp_path, run_directory / "weighted_samples.npz"]
    subprocess.run([sys.executable, "-c", PLAIN_TORCH_SCRIPT, *arguments], check=True)
    run = flexray.load(run_directory)
    assert np.load(tmp_path / "values.npy") == pytest.approx(run.network(run.weighted_samples), abs=1e-3)


def build_random_network(space, rng):
    """Return a network that has a shear and a Laplace mixture, besides the maps of `space`."""
    points = rng.random((3000, space.dimensions))
    points[:, -1] = 0.9 * points[:, -2] ** 2 + 0.02 * points[:, -1]
    shear = Coordinates.fit(points, np.zeros(len(points)), Space(np.zeros(space.dimensions, bool)), rng).shear
    assert len(shear.targets)
    coordinates = Coordinates(space.coordinate_map, shear)
    transformed = coordinates.transform(points)
    optima = [Optimum(point, 30 * np.eye(space.dimensions), 0.0) for point in points[:2]]
    return NetworkWeights(
        layers=initialize_layers(space, 32, rng),
        coordinates=coordinates,
        center=transformed.mean(axis=0),
        whitening=np.diag(1 / transformed.std(axis=0)),
        periodic=space.periodic,
        level=0.0,
        scale=15.0,
        feature_map=space.feature_map,
        laplace_mixture=build_laplace_mixture(optima, space.periodic),
    )


def test_every_input_of_a_network_is_exported():
    _, priors, _ = build_case_likelihood(build_precessing_case())
    priors.update(luminosity_distance=LogUniform(10, 1000), dec=Gaussian(0, 0.2))
    transform = PriorTransform(priors)
    space = Space(
        transform.build_space().periodic,
        coordinate_map=build_phase_coordinates(transform),
        feature_map=build_binary_features(transform),
    )
    assert space.coordinate_map and space.feature_map.has_view_features
    weights = build_random_network(space, np.random.default_rng(1))
    program = torch.export.load(io.BytesIO(export_network(weights, transform))).module()
    samples = transform.get_test_samples(200)
    parameters = torch.tensor(np.column_stack([samples[name] for name in transform.names]))
    expected = build_predictor(weights)(transform.to_unit_cube(samples))
    assert expected.std() > 0.5
    assert program(parameters).numpy() == pytest.approx(expected, abs=0.01)
    assert program(-parameters[:1]).item() == -np.inf


def test_conditional_prior_is_refused():
    def limit_by_x(reference_params, x):
        return {"minimum": 0, "maximum": x}

    transform = PriorTransform({"x": Uniform(1, 2), "y": ConditionalUniform(limit_by_x, minimum=0, maximum=2)})
    weights = build_random_network(transform.build_space(), np.random.default_rng(1))
    with pytest.raises(InputError, match="prior on y depends on other parameters"):
        export_network(weights, transform)
