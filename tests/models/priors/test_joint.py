"""The transforms of joint priors, against scipy's and healpy's densities."""

import numpy as np
import pytest
from bilby.core.prior import MultivariateGaussian, MultivariateGaussianDist, Uniform
from bilby.gw.prior import HealPixMapPriorDist, HealPixPrior
from scipy import stats

import flexray
from flexray.errors import InputError
from flexray.models.priors.transform import PriorTransform

MEANS = [[1.0, 20.0], [-3.0, 17.0]]
COVARIANCES = [[[1.0, 0.3], [0.3, 1.0]], [[0.5, -0.6], [-0.6, 2.0]]]


def build_priors(weights=(1.0,), covariances=COVARIANCES, bounds=None):
    count = len(weights)
    distribution = MultivariateGaussianDist(
        ["a", "b"], nmodes=count, mus=MEANS[:count], covs=covariances[:count], weights=list(weights), bounds=bounds
    )
    return {name: MultivariateGaussian(distribution, name) for name in "ba"}


def assert_transform_is_consistent(prior_transform, points):
    """The inverse recovers the points, and the density is the reciprocal of the Jacobian."""
    parameters = prior_transform.to_physical(points)
    np.testing.assert_allclose(prior_transform.to_unit_cube(parameters), points, atol=1e-8)
    values = np.array([parameters[name] for name in prior_transform.names])
    step = 1e-7
    derivatives = []
    for direction in np.eye(len(prior_transform.names)):
        shifted = prior_transform.to_physical(points + step * direction)
        derivatives.append(([shifted[name] for name in prior_transform.names] - values) / step)
    log_jacobians = np.linalg.slogdet(np.transpose(derivatives)).logabsdet
    np.testing.assert_allclose(prior_transform.compute_log_prior(parameters), -log_jacobians, atol=5e-3)


@pytest.mark.fast
@pytest.mark.parametrize("weights", [(1.0,), (0.2, 0.8)])
def test_gaussian_mixture_has_expected_density(weights):
    prior_transform = PriorTransform({"c": Uniform(0, 2)} | build_priors(weights))
    points = np.random.default_rng(1).random((200, 3))
    parameters = prior_transform.to_physical(points)
    values = np.column_stack([parameters["a"], parameters["b"]])
    modes = zip(weights, MEANS, COVARIANCES, strict=False)
    expected = sum(weight * stats.multivariate_normal(mean, cov).pdf(values) for weight, mean, cov in modes) / 2
    assert values.dtype == float
    np.testing.assert_allclose(prior_transform.compute_log_prior(parameters), np.log(expected), atol=1e-10)
    assert_transform_is_consistent(prior_transform, points)
    assert prior_transform.to_physical(points[:0])["a"].shape == (0,)


@pytest.mark.fast
@pytest.mark.parametrize("with_distance", [False, True])
def test_sky_map_has_expected_density(with_distance, tmp_path):
    healpy = pytest.importorskip("healpy")
    rng = np.random.default_rng(2)
    probabilities = rng.random(192) * (rng.random(192) < 0.7)
    path = str(tmp_path / "map.fits")
    healpy.write_map(path, [probabilities, rng.uniform(-50, 500, 192), np.full(192, 90.0), np.ones(192)], dtype=float)
    distribution = HealPixMapPriorDist(path, distance=with_distance)
    prior_transform = PriorTransform({name: HealPixPrior(distribution, name) for name in distribution.names})
    assert_transform_is_consistent(prior_transform, rng.random((100, len(prior_transform.names))))
    if not with_distance:
        colatitudes, ra = healpy.pix2ang(4, np.arange(192))
        log_density = prior_transform.compute_log_prior({"ra": ra, "dec": np.pi / 2 - colatitudes})
        pixel_probabilities = np.exp(log_density) / np.sin(colatitudes) * healpy.nside2pixarea(4)
        np.testing.assert_allclose(pixel_probabilities, probabilities / probabilities.sum(), atol=1e-12)


@pytest.mark.fast
def test_incomplete_joint_prior_is_rejected():
    with pytest.raises(InputError, match="also covers b"):
        PriorTransform(build_priors() | {"b": 20.0})


def test_truncated_joint_prior_gives_analytic_evidence_and_loads(tmp_path):
    priors = build_priors(bounds=[(1, np.inf), (-np.inf, np.inf)])
    flexray.sample(
        lambda point: stats.norm.logpdf(point["a"], 1, 1),
        priors,
        outdir=tmp_path,
        vectorized=True,
        workers=0,
        effective_samples=500,
        seed=1,
    )
    run = flexray.load(tmp_path)
    posterior = run.result.posterior
    assert posterior["a"].min() >= 1
    assert run.summary["log_evidence"] == pytest.approx(stats.norm.logpdf(0, 0, np.sqrt(2)), abs=0.1)
    expected = stats.multivariate_normal(MEANS[0], COVARIANCES[0]).logpdf(posterior[["a", "b"]]) + np.log(2)
    np.testing.assert_allclose(posterior["log_prior"], expected, atol=0.05)
    assert run.priors["a"].minimum == 1
    assert run.network({"a": 1.5, "b": 20.0}) == pytest.approx(stats.norm.logpdf(0.5), abs=0.3)
    assert run.stored_network.build_warm_start(PriorTransform(build_priors())) is not None


@pytest.mark.fast
def test_description_depends_on_correlation_and_bounds():
    variants = [build_priors(covariances=[[[1, rho], [rho, 1]]]) for rho in (0.6, 0.8)]
    variants += [build_priors(bounds=[(low, 9), (0, 90)]) for low in (0, 1)]
    assert len({str(PriorTransform(priors).describe()) for priors in variants}) == 4
