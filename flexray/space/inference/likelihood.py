"""The likelihood that the sampler evaluates: four intrinsic parameters, with the other seven marginalized.

A point u of the unit cube has the latent coordinates z = 4 sinh(5 (2u - 1)). Its value is an unbiased estimate of the
integral of prior × L over the extrinsic parameters, times |d(intrinsic) / du|. The mean over the cube is therefore the
Bayes factor against noise.
"""

import numpy as np
from bilby.core.prior import PriorDict, Uniform
from scipy.special import ndtri

from flexray.compilation import compiled
from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.sampler.problem import Values
from flexray.space.detector.constants import DAY
from flexray.space.detector.waveform import compute_waveforms_and_times
from flexray.space.inference.amplitudes import AMPLITUDE_VARIATE_COUNT, draw_amplitudes
from flexray.space.inference.fit import BestFit
from flexray.space.inference.sky import SKY_VARIATE_COUNT

__all__ = ["IntrinsicLikelihood", "to_unit_cube"]

# The cube is about linear in z up to _SINH_SCALE, and its faces are 170 standard deviations from the center.
_SINH_SCALE = 4.0
_MAX_SINH_ARGUMENT = 5.0
_ARRIVAL_INFLATION = 1.15  # the arrival time's proposal is this much wider than its linearized posterior
_LOG_CHIRP_MASS_RANGE = np.log([1e5, 1e7])  # wider than any prior; far outside it, the waveform model fails
_VARIATE_COUNT = SKY_VARIATE_COUNT + 1 + AMPLITUDE_VARIATE_COUNT  # one is for the arrival time
_SKY_NAMES = ("longitude", "latitude")


@compiled
def _draw_uniform_variates(seeds: np.ndarray, count: int) -> np.ndarray:
    """Return an array of shape (len(seeds), count), each row of which depends only on its seed."""
    uniform_variates = np.empty((len(seeds), count))
    for row, seed in enumerate(seeds):
        np.random.seed(seed)  # numba's generator, which is separate from NumPy's
        for column in range(count):
            uniform_variates[row, column] = np.random.random()
    return uniform_variates


def to_unit_cube(latents: np.ndarray) -> np.ndarray:
    """Return the points of the unit cube for `latents`, both of shape (n, 4)."""
    return (1 + np.arcsinh(latents / _SINH_SCALE) / _MAX_SINH_ARGUMENT) / 2


def _from_unit_cube(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latents, shape (n, 4), and ln |d(latent) / du|, shape (n,)."""
    arguments = _MAX_SINH_ARGUMENT * (2 * points - 1)
    log_jacobians = np.log(2 * _MAX_SINH_ARGUMENT * _SINH_SCALE * np.cosh(arguments)).sum(axis=1)
    return _SINH_SCALE * np.sinh(arguments), log_jacobians


class IntrinsicLikelihood:
    """A `CubeLikelihood` that costs one true waveform for each point.

    A point's seed draws its sky position, which determines its `FisherTransform`, and then its arrival time and its
    amplitudes. The fit only shapes these proposals, so a poor fit raises the variance but causes no bias.

    Parameters
    ----------
    fit : BestFit
    priors : PriorDict
        On all 11 parameters.
    """

    def __init__(self, fit: BestFit, priors: PriorDict) -> None:
        self._fit = fit
        self._priors = priors
        self._payload_names = [*priors, "log_likelihood", "network_optimal_snr"]
        self.payload_size = len(self._payload_names)
        self.prior_transform = PriorTransform(
            {f"offset_{axis}": Uniform(-_MAX_SINH_ARGUMENT, _MAX_SINH_ARGUMENT) for axis in range(4)}
        )

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        """Evaluate points of the unit cube.

        Parameters
        ----------
        points : ndarray, shape (n, 4)
        seeds : ndarray of int, shape (n,)

        Returns
        -------
        Values
            The logarithm of each estimate. The payload has all 11 parameters, their ln L and their SNR.
        """
        linearized = self._fit.linearized
        heterodyned = linearized.heterodyned
        uniform_variates = _draw_uniform_variates(seeds, _VARIATE_COUNT)
        sky_variates = uniform_variates[:, :SKY_VARIATE_COUNT]
        time_variates = uniform_variates[:, SKY_VARIATE_COUNT]
        amplitude_variates = uniform_variates[:, SKY_VARIATE_COUNT + 1 :]

        # The sky position, and the intrinsic parameters given it.
        sky_positions, log_weights = self._fit.sky_map.draw_positions(sky_variates, tempered=True)
        transform = linearized.condition_on_sky(sky_positions).transform
        latents, cube_log_jacobians = _from_unit_cube(points)
        intrinsic_parameters, log_jacobians, arrival_times = transform.to_intrinsic(latents)
        log_weights += log_jacobians + cube_log_jacobians
        intrinsic_parameters[:, 3] = intrinsic_parameters[:, 3].clip(*_LOG_CHIRP_MASS_RANGE)
        waveforms, emission_times = compute_waveforms_and_times(intrinsic_parameters, heterodyned.frequencies)

        # The arrival time, from a Gaussian proposal. Its prior is a density per day.
        time_corrections, _ = linearized.compute_nonlinear_corrections(intrinsic_parameters, waveforms)
        time_stds = _ARRIVAL_INFLATION * transform.conditional_arrival_stds
        normal_variates = ndtri(time_variates)
        arrival_times += linearized.arrival_time + time_corrections + time_stds * normal_variates
        log_weights += np.log(np.sqrt(2 * np.pi) * time_stds / DAY) + normal_variates**2 / 2

        gram_matrices, products = heterodyned.epoch.compute_inner_products(
            sky_positions=sky_positions,
            frequencies=heterodyned.frequencies,
            waveforms=waveforms,
            emission_times=emission_times,
            arrival_times=arrival_times,
            whitening_matrices=heterodyned.whitening_matrices,
            vectors=heterodyned.whitened_data[None].T,
        )
        log_integrals, amplitude_samples = draw_amplitudes(
            gram_matrices, products[:, :, 0], self._priors, amplitude_variates
        )
        amplitude_samples["log_likelihood"] += heterodyned.null_log_likelihood
        log_integrals += heterodyned.null_log_likelihood

        # The prior of the sky position is already in its weight.
        parameters = self._fit.to_parameters(intrinsic_parameters, sky_positions, arrival_times)
        densities = [self._priors[name].prob(values) for name, values in parameters.items() if name not in _SKY_NAMES]
        prior_densities = np.prod(densities, axis=0)
        delta = intrinsic_parameters[:, 0]
        with np.errstate(divide="ignore"):
            # |d(chirp mass, mass ratio, spins) / d(intrinsic)| = 4 chirp mass / (1 + delta)²
            log_weights += np.log(prior_densities * parameters["chirp_mass"] * 4 / (1 + delta) ** 2)

        samples = parameters | amplitude_samples
        payload = np.column_stack([samples[name] for name in self._payload_names])
        return Values(np.where(prior_densities > 0, log_integrals + log_weights, -np.inf), payload)

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> Parameters:
        """Return the payload of `values` by name. It holds every parameter, so `points` and `rng` are not used."""
        return dict(zip(self._payload_names, values.payload.T, strict=True))
