"""Families of likelihoods on the unit cube with known evidences. A seed selects one member of a family.

They need only NumPy and SciPy, so that the peers can import them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, special, stats

type PointFunction = Callable[[np.ndarray], np.ndarray]

# A narrow mode's basin shrinks with its volume. Beyond this ratio of volumes, no sampler's prior draws reach the basin.
_MAX_VOLUME_RATIO = 600
_MAX_WIDTH_RATIO = 2.5
_MAX_WIDTH = 0.05  # four of these lie between a mode and the nearest face of the cube


def _get_single_membership(points: np.ndarray) -> np.ndarray:
    return np.ones((len(points), 1))


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A likelihood with a uniform prior on the unit cube.

    Attributes
    ----------
    dimensions : int
    log_likelihood : callable
        Maps points of shape (n, dimensions) to ln L of shape (n,).
    log_evidence : float
    mode_weights : tuple of float
        The posterior mass of each mode.
    compute_memberships : callable
        Maps points to the probability that each belongs to each mode, with shape (n, modes).
    periodic_axes : tuple of int
    """

    dimensions: int
    log_likelihood: PointFunction
    log_evidence: float
    mode_weights: tuple[float, ...] = (1.0,)
    compute_memberships: PointFunction = _get_single_membership
    periodic_axes: tuple[int, ...] = ()


def _select_dimensions(seed: int, minimum: int, maximum: int) -> int:
    """Return one of ten geometrically spaced dimensions, so that ten consecutive seeds span the range."""
    return round(float(np.geomspace(minimum, maximum, 10)[(seed - 1) % 10]))


def _draw_rotation(dimensions: int, rng: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(rng.standard_normal((dimensions, dimensions)))[0]


def build_mixture(seed: int, rng: np.random.Generator, *, has_periodic_axes: bool, max_dimensions: int = 20) -> Problem:
    """Two to four rotated Gaussians of unequal widths and weights. Up to half of the axes are periodic."""
    dimensions = _select_dimensions(seed, 2, max_dimensions)
    mode_count = int(rng.integers(2, 5))
    weights = 0.05 + (1 - 0.05 * mode_count) * rng.dirichlet(np.full(mode_count, 2.0))
    is_periodic = np.arange(dimensions) < (rng.integers(1, dimensions // 2 + 1) if has_periodic_axes else 0)
    centers = np.where(is_periodic, 0, 0.2) + np.where(is_periodic, 1, 0.6) * rng.random((mode_count, dimensions))
    width_ratio = min(_MAX_WIDTH_RATIO, _MAX_VOLUME_RATIO ** (1 / dimensions))
    axis_scales = rng.uniform(0.6, 1, dimensions)
    widths = _MAX_WIDTH * width_ratio ** -np.linspace(0, 1, mode_count)[:, None] * axis_scales
    whitenings = np.array([_draw_rotation(dimensions, rng) / mode_widths for mode_widths in widths])
    log_peaks = np.log(weights) - np.log(np.sqrt(2 * np.pi) * widths).sum(axis=1)

    def compute_components(points: np.ndarray) -> np.ndarray:
        offsets = points - centers[:, None]
        offsets -= is_periodic * np.round(offsets)
        return log_peaks - 0.5 * np.square(offsets @ whitenings).sum(axis=2).T

    return Problem(
        dimensions=dimensions,
        log_likelihood=lambda points: special.logsumexp(compute_components(points), axis=1),
        log_evidence=0.0,
        mode_weights=tuple(weights),
        compute_memberships=lambda points: special.softmax(compute_components(points), axis=1),
        periodic_axes=tuple(np.flatnonzero(is_periodic).tolist()),
    )


def build_label_switching(seed: int, rng: np.random.Generator) -> Problem:
    """Two sinusoids in white noise, each with an amplitude, a frequency and a periodic phase."""
    times = np.linspace(-5, 5, 60) + rng.uniform(0, 5)
    noise_level = 0.5

    def compute_signals(points: np.ndarray) -> np.ndarray:
        amplitudes, frequencies, phases = points.reshape(-1, 2, 3, 1).transpose(2, 0, 1, 3)
        return (2 * amplitudes * np.sin(2 * np.pi * (2 * frequencies * times + phases))).sum(axis=1)

    truth = rng.uniform([0.4, 0.1, 0, 0.4, 0.55, 0], [0.7, 0.45, 1, 0.7, 0.9, 1])
    data = compute_signals(truth)[0] + rng.normal(0, noise_level, len(times))

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        return -0.5 * np.square((data - compute_signals(points)) / noise_level).sum(axis=1)

    # One mode is integrated by importance sampling from its Laplace approximation. The other is its mirror image.
    fit = optimize.least_squares(lambda point: (data - compute_signals(point)[0]) / noise_level, truth)
    proposal = stats.multivariate_t(fit.x, np.linalg.inv(fit.jac.T @ fit.jac), df=10, seed=rng)
    draws = proposal.rvs(50_000)
    log_weights = log_likelihood(draws) - proposal.logpdf(draws)
    return Problem(
        dimensions=6,
        log_likelihood=log_likelihood,
        log_evidence=float(special.logsumexp(log_weights) + np.log(2 / len(draws))),
        mode_weights=(0.5, 0.5),
        compute_memberships=lambda points: np.eye(2)[(points[:, 1] > points[:, 4]).astype(int)],
        periodic_axes=(2, 5),
    )


def build_eggbox(seed: int, rng: np.random.Generator) -> Problem:
    """A lattice of 8 to 18 equal peaks in two dimensions, some of them cut by the faces."""
    wavenumbers = np.pi * rng.uniform(4, 5, 2)
    phases = rng.uniform(0, np.pi, 2)

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        return (2 + np.cos(wavenumbers * points + phases).prod(axis=1)) ** 5

    def get_cell_indices(points: np.ndarray) -> np.ndarray:
        return np.round((wavenumbers * points + phases) / np.pi).astype(int) @ [7, 1]

    nodes = (np.arange(1000) + 0.5) / 1000
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    log_l = log_likelihood(grid)
    return Problem(
        dimensions=2,
        log_likelihood=log_likelihood,
        log_evidence=float(special.logsumexp(log_l) - np.log(len(grid))),
        mode_weights=tuple(np.bincount(get_cell_indices(grid), special.softmax(log_l), minlength=49)),
        compute_memberships=lambda points: np.eye(49)[get_cell_indices(points)],
    )


def _integrate_radially(log_profile: PointFunction, dimensions: int, max_radius: float) -> float:
    """Return the logarithm of the integral of exp(`log_profile`(radius)) over a ball."""
    step = max_radius / 200_000
    radii = np.arange(step / 2, max_radius, step)
    log_area = np.log(2) + dimensions / 2 * np.log(np.pi) - special.gammaln(dimensions / 2)
    return float(special.logsumexp(log_profile(radii) + (dimensions - 1) * np.log(radii)) + log_area + np.log(step))


def build_shells(seed: int, rng: np.random.Generator) -> Problem:
    """Two thin spherical shells of unequal radii, whose maxima are degenerate."""
    dimensions = _select_dimensions(seed, 2, 8)
    centers = rng.uniform(0.3, 0.7, (2, dimensions))
    centers[:, 0] = 0.25, 0.75
    radii = rng.uniform(0.15, 0.18, 2)
    width = rng.uniform(0.006, 0.012)

    def compute_profile(distances: np.ndarray, radius: float | np.ndarray) -> np.ndarray:
        return -0.5 * ((distances - radius) / width) ** 2

    def compute_components(points: np.ndarray) -> np.ndarray:
        return compute_profile(np.linalg.norm(points[:, None] - centers, axis=2), radii)

    log_masses = [_integrate_radially(partial(compute_profile, radius=radius), dimensions, 0.25) for radius in radii]
    return Problem(
        dimensions=dimensions,
        log_likelihood=lambda points: special.logsumexp(compute_components(points), axis=1),
        log_evidence=float(special.logsumexp(log_masses)),
        mode_weights=tuple(special.softmax(log_masses)),
        compute_memberships=lambda points: special.softmax(compute_components(points), axis=1),
    )


def build_rosenbrock(seed: int, rng: np.random.Generator) -> Problem:
    """Rosenbrock's chain on [-5, 5] in each axis: a thin, curved ridge."""
    dimensions = _select_dimensions(seed, 2, 10)
    stiffness = rng.uniform(50, 100)

    def compute_link(current: np.ndarray, following: np.ndarray) -> np.ndarray:
        return -stiffness * (following - current**2) ** 2 - (1 - current) ** 2

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        positions = 10 * points - 5
        return compute_link(positions[:, :-1], positions[:, 1:]).sum(axis=1)

    # Each axis is coupled only to the next, so the integral is a chain of one-dimensional midpoint sums.
    nodes = (np.arange(2000) + 0.5) / 200 - 5
    transfer_matrix = np.exp(compute_link(nodes[:, None], nodes)) / len(nodes)
    inner_integral = np.ones(len(nodes))
    for _ in range(dimensions - 1):
        inner_integral = transfer_matrix @ inner_integral
    return Problem(dimensions=dimensions, log_likelihood=log_likelihood, log_evidence=np.log(inner_integral.mean()))


def build_funnel(seed: int, rng: np.random.Generator) -> Problem:
    """Neal's funnel on [-10, 10] in each axis: the first parameter is the log variance of the others."""
    dimensions = _select_dimensions(seed, 2, 10)
    log_variance_prior = stats.norm(rng.uniform(-1, 0), rng.uniform(1, 1.5))

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        positions = 20 * points - 10
        conditionals = stats.norm.logpdf(positions[:, 1:], 0, np.exp(positions[:, :1] / 2))
        return log_variance_prior.logpdf(positions[:, 0]) + conditionals.sum(axis=1)

    nodes = np.linspace(-10, 10, 20_001)
    mass_in_box = special.erf(10 / np.exp(nodes / 2) / np.sqrt(2)) ** (dimensions - 1)
    log_integral = np.log(np.trapezoid(log_variance_prior.pdf(nodes) * mass_in_box, nodes))
    return Problem(
        dimensions=dimensions, log_likelihood=log_likelihood, log_evidence=log_integral - dimensions * np.log(20)
    )


def build_heavy_tails(seed: int, rng: np.random.Generator) -> Problem:
    """A rotated Student's t distribution with 1.5 to 4 degrees of freedom."""
    dimensions = _select_dimensions(seed, 2, 10)
    factor = _draw_rotation(dimensions, rng) * rng.uniform(0.004, 0.02, dimensions)
    density = stats.multivariate_t(rng.uniform(0.3, 0.7, dimensions), factor @ factor.T, rng.uniform(1.5, 4), seed=rng)
    mass_in_cube = (np.abs(density.rvs(400_000) - 0.5) < 0.5).all(axis=1).mean()
    return Problem(
        dimensions=dimensions,
        log_likelihood=lambda points: np.atleast_1d(density.logpdf(points)),
        log_evidence=float(np.log(mass_in_cube)),
    )


def build_plateaus(seed: int, rng: np.random.Generator) -> Problem:
    """A Gaussian whose ln L is rounded to steps of 1 to 3 nats, on a constant background that holds some mass."""
    dimensions = _select_dimensions(seed, 2, 6)
    center = rng.uniform(0.45, 0.55, dimensions)
    max_radius = 0.45
    step = rng.uniform(1, 3)
    max_depth = rng.uniform(2, 3) * dimensions + 3
    width = max_radius / np.sqrt(2 * (max_depth + step))

    def compute_profile(radii: np.ndarray) -> np.ndarray:
        return -np.minimum(step * np.floor(0.5 * (radii / width) ** 2 / step), max_depth)

    log_peak_mass = _integrate_radially(compute_profile, dimensions, max_radius)
    ball_volume = np.exp(_integrate_radially(np.zeros_like, dimensions, max_radius))
    return Problem(
        dimensions=dimensions,
        log_likelihood=lambda points: compute_profile(np.linalg.norm(points - center, axis=1)),
        log_evidence=float(np.logaddexp(log_peak_mass, np.log(1 - ball_volume) - max_depth)),
    )


def build_gaussian(seed: int, rng: np.random.Generator) -> Problem:
    """A rotated Gaussian in 30 dimensions, whose widths differ by up to a factor of ten."""
    dimensions = 30
    factor = _draw_rotation(dimensions, rng) * _MAX_WIDTH * 0.1 ** rng.random(dimensions)
    density = stats.multivariate_normal(rng.uniform(0.25, 0.75, dimensions), factor @ factor.T)
    return Problem(
        dimensions=dimensions, log_likelihood=lambda points: np.atleast_1d(density.logpdf(points)), log_evidence=0.0
    )


def build_noisy(seed: int, rng: np.random.Generator) -> Problem:
    """A Gaussian mixture times log-normal noise of unit mean, with a scatter of 0.2 to 0.7 in ln L."""
    mixture = build_mixture(seed, rng, has_periodic_axes=False, max_dimensions=8)
    scatter = rng.uniform(0.2, 0.7)
    return Problem(
        dimensions=mixture.dimensions,
        log_likelihood=lambda points: (
            mixture.log_likelihood(points) + rng.normal(-(scatter**2) / 2, scatter, len(points))
        ),
        log_evidence=mixture.log_evidence,
        mode_weights=mixture.mode_weights,
        compute_memberships=mixture.compute_memberships,
    )


FAMILIES: dict[str, Callable[[int, np.random.Generator], Problem]] = {
    "mixture": partial(build_mixture, has_periodic_axes=False),
    "periodic-mixture": partial(build_mixture, has_periodic_axes=True),
    "label-switching": build_label_switching,
    "eggbox": build_eggbox,
    "shells": build_shells,
    "rosenbrock": build_rosenbrock,
    "funnel": build_funnel,
    "heavy-tails": build_heavy_tails,
    "plateaus": build_plateaus,
    "gaussian": build_gaussian,
    "noisy": build_noisy,
}


def build_problem(family: str, seed: int) -> Problem:
    """Return the member of `family` that `seed` selects. Seeds 1 to 10 span the family's dimensions in rising order."""
    return FAMILIES[family](seed, np.random.default_rng([seed, *family.encode()]))
