"""The likelihood on about 120 frequencies, by heterodyning against a reference signal h0 near the best fit.

For a signal h, the ratio (h - h0) / carrier is smooth, and a cubic spline through its values at a few nodes
interpolates it. The sums over bins in ln L then reduce to precomputed weights at the nodes. These are factored, so
that the result again has the form of a Gaussian likelihood of whitened data.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from flexray.models.priors.transform import Parameters
from flexray.space.detector.constants import DAY, FIRST_BIN, FREQUENCIES
from flexray.space.detector.signal import Epoch
from flexray.space.inference.frequency_data import FrequencyData, compute_squared_snrs, whiten

__all__ = ["HeterodynedLikelihood"]

_NODE_RATIO = 1.045  # of consecutive node frequencies, where they are more than one bin apart
_MIN_LAST_INTERVAL = 0.45  # as a fraction of the regular interval in ln f
_NEGLECTED_SQUARED_SNR = 1e-4  # above the last node


def _select_nodes(squared_snrs: np.ndarray, node_ratio: float) -> np.ndarray:
    """Return the bin indices of geometrically spaced nodes.

    They start at the first analyzed bin, however faint, since another sky position may be far louder there.
    """
    first_index = int((squared_snrs > 0).argmax())
    neglected_count = int((np.cumsum(squared_snrs[::-1]) < _NEGLECTED_SQUARED_SNR).sum())
    last_index = len(squared_snrs) - 1 - neglected_count
    nodes = [first_index]
    while True:
        next_index = max(nodes[-1] + 1, round((nodes[-1] + FIRST_BIN) * node_ratio) - FIRST_BIN)
        if next_index >= last_index / node_ratio**_MIN_LAST_INTERVAL:
            return np.array([*nodes, last_index])
        nodes.append(next_index)


def _compute_node_weights(spline_basis: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """Return positive-definite weights (nodes, 2, 2), from a basis (nodes, m) and the bins' precisions (m, 2, 2)."""
    flat_precisions = precisions.reshape(-1, 4)
    weights = (spline_basis @ flat_precisions).reshape(-1, 2, 2)
    # Where the signal's power falls steeply, a basis function's negative lobe can outweigh its positive part.
    positive_weights = (np.maximum(spline_basis, 0) @ flat_precisions).reshape(-1, 2, 2)
    is_well_conditioned = np.linalg.eigvalsh(weights - positive_weights / 4)[:, :1, None] > 0
    return np.where(is_well_conditioned, weights, positive_weights / 2)


@dataclass(frozen=True, kw_only=True)
class HeterodynedLikelihood:
    """ln L = `log_likelihood_offset` - |`whitened_data` - W h|² / 2, for a signal h at the node `frequencies`.

    It holds for signals whose ratio to the reference signal is smooth.

    Attributes
    ----------
    epoch : Epoch
    frequencies : ndarray, shape (nodes,)
        In Hz.
    whitening_matrices : ndarray of complex, shape (nodes, 2, 2)
        W.
    whitened_data, whitened_reference : ndarray of complex, shape (2, nodes)
        The compressed data, and the reference signal.
    log_likelihood_offset : float
        It makes ln L exact for the reference signal.
    """

    epoch: Epoch
    frequencies: np.ndarray
    whitening_matrices: np.ndarray
    whitened_data: np.ndarray
    whitened_reference: np.ndarray
    log_likelihood_offset: float

    @classmethod
    def from_reference(cls, data: FrequencyData, waveform: np.ndarray, signal: np.ndarray, refinement: int = 1) -> Self:
        """Compress the likelihood about a reference signal.

        Parameters
        ----------
        data : FrequencyData
        waveform : ndarray of complex, shape (bins,)
            The reference's strain before the response. The carrier is this times f², and not `signal`, since A or E
            can vanish.
        signal : ndarray of complex, shape (2, bins)
            The reference in A and E.
        refinement : int
            The factor by which the nodes are denser than by default.

        Returns
        -------
        HeterodynedLikelihood
        """
        nodes = _select_nodes(compute_squared_snrs(data.whiten(signal)), _NODE_RATIO ** (1 / refinement))
        band = slice(nodes[0], nodes[-1] + 1)
        log_frequencies = np.log(FREQUENCIES)
        spline_basis = CubicSpline(log_frequencies[nodes], np.eye(len(nodes)))(log_frequencies[band]).T

        # In each bin, ln L is quadratic in (h - h0) / carrier, with these precisions and gradients.
        carrier = waveform * FREQUENCIES**2
        whitened_carrier = (data.whitening_matrices * carrier[:, None, None])[band]
        precisions = whitened_carrier.conj().mT @ whitened_carrier
        gradients = whiten(whitened_carrier.conj().mT, data.whiten(data.spectra - signal)[:, band])

        cholesky_factors = np.linalg.cholesky(_compute_node_weights(spline_basis, precisions))
        whitening_matrices = cholesky_factors.conj().mT / carrier[nodes, None, None]
        residual = whiten(np.linalg.inv(cholesky_factors), gradients @ spline_basis.T)
        whitened_reference = whiten(whitening_matrices, signal[:, nodes])
        return cls(
            epoch=data.epoch,
            frequencies=FREQUENCIES[nodes],
            whitening_matrices=whitening_matrices,
            whitened_data=whitened_reference + residual,
            whitened_reference=whitened_reference,
            log_likelihood_offset=float(data.compute_log_likelihood(signal) + np.vdot(residual, residual).real / 2),
        )

    @classmethod
    def from_injection(cls, epoch: Epoch, parameters: Parameters, frequencies: np.ndarray, psd: np.ndarray) -> Self:
        """Build the likelihood of a noise-free signal directly on the nodes, up to a constant in ln L.

        Parameters
        ----------
        epoch : Epoch
        parameters : dict of ndarray, shape (1,)
        frequencies : ndarray, shape (nodes,)
            In Hz.
        psd : ndarray, shape (nodes,)
            Of both channels, in 1/Hz.

        Returns
        -------
        HeterodynedLikelihood
        """
        bandwidths = np.maximum(np.gradient(frequencies), 1 / DAY)
        whitening_matrices = np.sqrt(4 * bandwidths / psd)[:, None, None] * np.eye(2, dtype=complex)
        whitened_signal = whiten(whitening_matrices, epoch.compute_signals(parameters, frequencies)[0])
        return cls(
            epoch=epoch,
            frequencies=frequencies,
            whitening_matrices=whitening_matrices,
            whitened_data=whitened_signal,
            whitened_reference=whitened_signal,
            log_likelihood_offset=0.0,
        )

    @property
    def null_log_likelihood(self) -> float:
        """The compressed ln L of h = 0. It is not zero, because the compression holds only near the reference."""
        return self.log_likelihood_offset - np.vdot(self.whitened_data, self.whitened_data).real / 2

    @property
    def reference_snr(self) -> float:
        """The optimal SNR of the reference signal."""
        return float(np.linalg.norm(self.whitened_reference))
