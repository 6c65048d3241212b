"""The likelihood to first order in the signal about one binary, at any sky position.

With x the offset in the five linear coordinates of `fisher`, the signal is approximated by::

    h = a_R h_R + a_L h_L + sum_k x_k (d ln waveform / dx_k - mean_k) h0

Here h_R and h_L are the polarizations of the expansion point at the sky position, and h0 is the reference signal. The
SNR-weighted mean of each derivative is absorbed in the amplitudes a. Maximizing over them leaves ln L quadratic in x.
The early inspiral is excluded: see `mask_early_inspiral`.
"""

from dataclasses import dataclass

import numpy as np

from flexray.space.detector.waveform import compute_waveforms_and_times
from flexray.space.inference.amplitudes import compute_amplitude_covariances
from flexray.space.inference.fisher import FisherTransform, to_linear_coordinates
from flexray.space.inference.frequency_data import compute_squared_snrs, mask_early_inspiral
from flexray.space.inference.heterodyne import HeterodynedLikelihood

__all__ = ["ConditionalLikelihood", "LinearizedLikelihood"]

_FINITE_DIFFERENCE_STEP = 1e-6  # in each intrinsic parameter


@dataclass(frozen=True, kw_only=True)
class ConditionalLikelihood:
    """The linearized likelihood at each of n sky positions.

    Attributes
    ----------
    gram_matrices : ndarray of complex, shape (n, 2, 2)
        <h_p|h_q> for the two polarizations.
    products : ndarray of complex, shape (n, 2, 6)
        The inner products of h_p with the data, and then with the five derivatives of the signal.
    fisher_matrices : ndarray, shape (n, 5, 5)
    gradients : ndarray, shape (n, 5)
        Of ln L in linear coordinates. Both are maximized over the amplitudes.
    transform : FisherTransform
    log_integrals : ndarray, shape (n,)
        The logarithm of the integral of that L over the intrinsic parameters and arrival time, up to a constant.
    """

    gram_matrices: np.ndarray
    products: np.ndarray
    fisher_matrices: np.ndarray
    gradients: np.ndarray
    transform: FisherTransform
    log_integrals: np.ndarray

    def compute_overlaps(self, offsets: np.ndarray) -> np.ndarray:
        """Return <h_p|d>, shape (n, 2), for binaries at `offsets`, shape (n, 5), in linear coordinates."""
        return self.products[:, :, 0] - (self.products[:, :, 1:] @ offsets[:, :, None])[:, :, 0]


def _compute_log_derivatives(expansion_point: np.ndarray, waveforms: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return d ln waveform / d(linear coordinates), shape (5, nodes).

    `waveforms` has a row for the expansion point, and then one for a step in each intrinsic parameter.
    """
    delta, _, chi_a, _ = expansion_point
    d_delta, d_chi_eff, d_chi_a, d_log_chirp_mass = np.log(waveforms[1:] / waveforms[:1]) / _FINITE_DIFFERENCE_STEP
    d_delta_chi_a = d_chi_a / delta
    d_eta = (chi_a * d_delta_chi_a - d_delta) * 2 / delta
    d_arrival_time = -2j * np.pi * frequencies
    return np.array([d_eta, d_chi_eff, d_delta_chi_a, d_log_chirp_mass, d_arrival_time])


class LinearizedLikelihood:
    """A first-order expansion of the signal in a heterodyned likelihood.

    Parameters
    ----------
    heterodyned : HeterodynedLikelihood
    expansion_point : ndarray, shape (4,)
        In intrinsic coordinates.
    arrival_time : float
        Of the expansion point, in s after the reference time.

    Attributes
    ----------
    mean_log_derivatives : ndarray of complex, shape (5,)
        The SNR-weighted mean of d ln waveform / dx.
    """

    def __init__(self, heterodyned: HeterodynedLikelihood, expansion_point: np.ndarray, arrival_time: float) -> None:
        self.heterodyned = heterodyned
        self.expansion_point = expansion_point
        self.arrival_time = arrival_time

        steps = np.vstack([np.zeros(4), _FINITE_DIFFERENCE_STEP * np.eye(4)])
        waveforms, emission_times = compute_waveforms_and_times(expansion_point + steps, heterodyned.frequencies)
        self._waveform = waveforms[:1]
        self._emission_times = emission_times[:1]
        self._log_derivatives = _compute_log_derivatives(expansion_point, waveforms, heterodyned.frequencies)

        squared_snrs = compute_squared_snrs(heterodyned.whitened_reference)
        node_mask = mask_early_inspiral(squared_snrs)
        self._node_weights = squared_snrs * node_mask / (squared_snrs @ node_mask)
        self._whitening_matrices = heterodyned.whitening_matrices * node_mask[:, None, None]
        self.mean_log_derivatives = self._log_derivatives @ self._node_weights

        centered_log_derivatives = self._log_derivatives - self.mean_log_derivatives[:, None]
        signal_derivatives = centered_log_derivatives[:, None] * heterodyned.whitened_reference
        # The data and then the five derivatives, with shape (6, 2, nodes).
        self._vectors = np.concatenate([heterodyned.whitened_data[None], signal_derivatives]) * node_mask
        flat_vectors = self._vectors.reshape(len(self._vectors), -1)
        self._vector_products = (flat_vectors.conj() @ flat_vectors.T).real

    def condition_on_sky(self, sky_positions: np.ndarray) -> ConditionalLikelihood:
        """Return the quadratic ln L at each of `sky_positions`, shape (n, 2)."""
        gram_matrices, products = self.heterodyned.epoch.compute_inner_products(
            sky_positions=sky_positions,
            frequencies=self.heterodyned.frequencies,
            waveforms=self._waveform,
            emission_times=self._emission_times,
            arrival_times=np.array([self.arrival_time]),
            whitening_matrices=self._whitening_matrices,
            vectors=self._vectors.T,
        )
        # Maximizing over the amplitudes projects both polarizations out of the vectors: a Schur complement.
        projected_products = (products.conj().mT @ compute_amplitude_covariances(gram_matrices) @ products).real
        residual_products = self._vector_products - projected_products
        fisher_matrices = residual_products[:, 1:, 1:]
        gradients = residual_products[:, 1:, 0]
        transform, log_integrals = FisherTransform.from_quadratic(
            self.expansion_point[None], fisher_matrices, gradients
        )
        return ConditionalLikelihood(
            gram_matrices=gram_matrices,
            products=products,
            fisher_matrices=fisher_matrices,
            gradients=gradients,
            transform=transform,
            log_integrals=log_integrals - residual_products[:, 0, 0] / 2,
        )

    def compute_merger_times(self, sky_positions: np.ndarray, transform: FisherTransform) -> np.ndarray:
        """Return the mean barycentric merger times in s, shape (n,), of the `transform` for `sky_positions`."""
        return self.arrival_time + transform.mean_offsets[:, 4] - self.heterodyned.epoch.compute_delays(sky_positions)

    def compute_nonlinear_corrections(
        self, intrinsic_parameters: np.ndarray, waveforms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit the error of the first-order ln waveform by a time shift and a constant, with SNR weights.

        Parameters
        ----------
        intrinsic_parameters : ndarray, shape (n, 4)
        waveforms : ndarray of complex, shape (n, nodes)
            Their true waveforms.

        Returns
        -------
        time_corrections : ndarray, shape (n,)
            In s. Added to the first-order arrival time, they align the true waveform with the first-order one.
        log_gains : ndarray of complex, shape (n,)
            The logarithm of the remaining factor between the two.
        """
        offsets = to_linear_coordinates(intrinsic_parameters) - to_linear_coordinates(self.expansion_point)
        log_errors = np.log(waveforms / self._waveform * np.exp(-offsets @ self._log_derivatives[:4]))
        mean_time_derivative = self.mean_log_derivatives[4]
        phase_rates = (self._log_derivatives[4] - mean_time_derivative).imag
        weights = self._node_weights
        time_errors = log_errors.imag @ (weights * phase_rates) / (weights @ phase_rates**2)
        return -time_errors, log_errors @ weights - time_errors * mean_time_derivative

    def recenter(self, transform: FisherTransform) -> LinearizedLikelihood:
        """Take one Gauss-Newton step: return the expansion about the latent origin of a `transform` with n = 1."""
        center, _, arrival_offsets = transform.to_intrinsic(np.zeros((1, 4)))
        waveforms, _ = compute_waveforms_and_times(center, self.heterodyned.frequencies)
        time_corrections, _ = self.compute_nonlinear_corrections(center, waveforms)
        arrival_time = self.arrival_time + float(arrival_offsets[0] + time_corrections[0])
        return LinearizedLikelihood(self.heterodyned, center[0], arrival_time)

    def optimize(self, sky_position: np.ndarray, max_steps: int) -> LinearizedLikelihood:
        """Recenter until the expansion point is within one latent unit of the posterior's center.

        Parameters
        ----------
        sky_position : ndarray, shape (1, 2)
        max_steps : int

        Returns
        -------
        LinearizedLikelihood
        """
        linearized = self
        for _ in range(max_steps):
            transform = linearized.condition_on_sky(sky_position).transform
            if np.abs(transform.to_latent(linearized.expansion_point[None])).max() < 1:
                break
            linearized = linearized.recenter(transform)
        return linearized
