"""Inputs and training examples of the default flow, which models the latent coordinates of a `FisherTransform`.

Workers compute the expensive fit of each example once. Each batch then draws a new distance and new noise for it.
"""

from dataclasses import replace

import numpy as np

from flexray.models.calls import call_each
from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.sampler.problem import Values
from flexray.space.detector.constants import DAY, FIRST_BIN, FREQUENCIES, YEAR
from flexray.space.detector.constellation import CONFUSION_YEARS, DETECTORS, Constellation
from flexray.space.detector.signal import Epoch, get_sky_positions
from flexray.space.detector.waveform import to_intrinsic_parameters
from flexray.space.inference.fisher import FisherTransform
from flexray.space.inference.heterodyne import HeterodynedLikelihood
from flexray.space.inference.linearized import LinearizedLikelihood
from flexray.space.priors import build_default_priors

__all__ = ["LatentExampleSimulator", "build_latent_batch", "compute_flow_inputs"]

_NODE_FREQUENCIES = np.unique(np.geomspace(FIRST_BIN, DAY * FREQUENCIES[-1], 80).round()) / DAY
_LISA_FRACTION = 0.15  # of the examples; the rest are in Taiji
_CONFUSION_YEAR_CHOICES = [1, *CONFUSION_YEARS]  # the default of 1 year is twice as likely as the others
_CONFUSION_SCALE_RANGE = 0.3, 1.8  # a random factor on the confusion noise's PSD
_MIN_DISTANCE_FACTOR = 0.6  # a batch multiplies each example's distance by a factor from this to 1
_MAX_LATENT = 150.0  # targets are clipped to this: a binary on a limit of the prior has an infinite latent

# The columns of a stored example: the true intrinsic parameters, the expansion point, the Fisher matrix, and the
# gradients of ln L with and without noise.
_COLUMN_COUNTS = 4, 4, 25, 5, 5


def compute_flow_inputs(transform: FisherTransform) -> np.ndarray:
    """Return the features on which the flow is conditioned.

    They are the expansion point, the posterior's widths and correlations, its mean's offset, and the distances to the
    prior's limits. The constants scale each to order 1; trained flows depend on them.

    Parameters
    ----------
    transform : FisherTransform
        A batch of n.

    Returns
    -------
    ndarray, shape (n, 1, 26)
    """
    factors = transform.cholesky_factors[:, :4, :4]
    conditional_stds = factors.diagonal(axis1=1, axis2=2)
    standardized_offsets = np.linalg.solve(factors, transform.mean_offsets[:, :4, None])[:, :, 0]
    rows, columns = np.tril_indices(4, -1)
    regression_slopes = factors[:, rows, columns] / conditional_stds[:, columns]
    unbounded_features = np.column_stack(
        [standardized_offsets, regression_slopes, transform.compute_limit_distances() / 4]
    )
    delta = transform.expansion_points[:, 0]
    features = [
        3 * (transform.expansion_points - [0.4, 0, 0, 13.4]),
        3 * (0.2 * np.log(delta) + 0.2),
        np.log(conditional_stds) / 2 + [3.5, 3, 3, 4.5],
        np.log(transform.conditional_arrival_stds) / 2 + 1,
        np.arcsinh(unbounded_features) / 1.5,
    ]
    return np.column_stack(features)[:, None]


def _draw_psd(constellation: Constellation, rng: np.random.Generator) -> np.ndarray:
    """Return a PSD on the nodes with random confusion noise, raised to offset the mean distance factor of a batch."""
    instrument_psd = constellation.compute_psd(_NODE_FREQUENCIES)
    years = float(rng.choice(_CONFUSION_YEAR_CHOICES))
    confusion_psd = constellation.compute_psd(_NODE_FREQUENCIES, years) - instrument_psd
    mean_distance_factor = (1 + _MIN_DISTANCE_FACTOR) / 2
    return (instrument_psd + rng.uniform(*_CONFUSION_SCALE_RANGE) * confusion_psd) / mean_distance_factor**2


def _simulate_example(parameters: Parameters, seed: int) -> tuple[float, np.ndarray]:
    """Return a placeholder ln L, and the example for one binary."""
    rng = np.random.default_rng(seed)
    constellation = DETECTORS["LISA" if rng.random() < _LISA_FRACTION else "Taiji"]
    psd = _draw_psd(constellation, rng)
    epoch = Epoch(constellation, rng.uniform(0, YEAR))
    noise_free = HeterodynedLikelihood.from_injection(epoch, parameters, _NODE_FREQUENCIES, psd)
    noise = rng.standard_normal((*noise_free.whitened_data.shape, 2)) @ [1, 1j]
    noisy = replace(noise_free, whitened_data=noise_free.whitened_data + noise)

    sky_position = get_sky_positions(parameters)
    (intrinsic_parameters,) = to_intrinsic_parameters(parameters)
    arrival_time = float(DAY * parameters["coalescence_time"][0] + epoch.compute_delays(sky_position)[0])
    fit = LinearizedLikelihood(noisy, intrinsic_parameters, arrival_time)
    # The first step is unconditional, so that the expansion point is never the true binary.
    fit = fit.recenter(fit.condition_on_sky(sky_position).transform)
    fit = fit.optimize(sky_position, max_steps=1)
    conditional = fit.condition_on_sky(sky_position)
    noise_free_fit = LinearizedLikelihood(noise_free, fit.expansion_point, fit.arrival_time)
    columns = [
        intrinsic_parameters,
        fit.expansion_point,
        conditional.fisher_matrices.ravel(),
        conditional.gradients[0],
        noise_free_fit.condition_on_sky(sky_position).gradients[0],
    ]
    return 0.0, np.concatenate(columns)


class LatentExampleSimulator:
    """Fits noisy signals at their true sky positions, on random dates and in random confusion noise.

    It implements `Likelihood`, so that any executor can run it. The payload is the example.
    """

    payload_size = sum(_COLUMN_COUNTS)

    def __init__(self) -> None:
        self._prior_transform = PriorTransform(build_default_priors())

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        """Return the examples for `points` of the prior's unit cube, shape (n, 11), with `seeds` of shape (n,)."""
        parameters = self._prior_transform.to_physical(points)
        binaries = [{name: values[[row]] for name, values in parameters.items()} for row in range(len(points))]
        return call_each(_simulate_example, binaries, seeds, self.payload_size)


def build_latent_batch(examples: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw a new distance and new noise for each example.

    Multiplying the distance by s < 1 equals multiplying the noise by s. The new noise is s² n + s sqrt(1 - s²) n',
    where n is the stored noise and n' is independent. The stored data then equal the new data plus independent
    noise, so the expansion point that was fitted to them reveals nothing more about the true binary.

    Parameters
    ----------
    examples : ndarray, shape (n, LatentExampleSimulator.payload_size)
    rng : numpy.random.Generator

    Returns
    -------
    inputs : ndarray, shape (n, 1, 26)
    latents : ndarray, shape (n, 4)
        The true binaries in latent coordinates.
    """
    intrinsic_parameters, expansion_points, fisher_matrices, noisy_gradients, noise_free_gradients = np.split(
        examples, np.cumsum(_COLUMN_COUNTS)[:-1], axis=1
    )
    fisher_matrices = fisher_matrices.reshape(-1, 5, 5)
    distance_factors = rng.uniform(_MIN_DISTANCE_FACTOR, 1, (len(examples), 1))
    # The noise in the gradient has the Fisher matrix as its covariance.
    cholesky_factors = np.linalg.cholesky(fisher_matrices * (1 + 1e-12 * np.eye(5)))
    independent_noise = np.vecdot(cholesky_factors, rng.standard_normal((len(examples), 1, 5)))
    gradients = (
        noise_free_gradients
        + distance_factors**2 * (noisy_gradients - noise_free_gradients)
        + distance_factors * np.sqrt(1 - distance_factors**2) * independent_noise
    )
    transform, _ = FisherTransform.from_quadratic(
        expansion_points, fisher_matrices / distance_factors[:, None] ** 2, gradients / distance_factors**2
    )
    return compute_flow_inputs(transform), transform.to_latent(intrinsic_parameters).clip(-_MAX_LATENT, _MAX_LATENT)
