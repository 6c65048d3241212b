"""A day of data with its noise model, and the exact likelihood on all frequency bins."""

from dataclasses import dataclass

import numpy as np

from flexray.models.priors.transform import Parameters
from flexray.space.detector.constants import FREQUENCIES
from flexray.space.detector.signal import Epoch

__all__ = ["FrequencyData", "compute_squared_snrs", "mask_early_inspiral", "whiten"]

_EARLY_INSPIRAL_SQUARED_SNR = 20.0


def whiten(whitening_matrices: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Return `signals`, shape (..., 2, m), multiplied at each frequency by `whitening_matrices`, shape (m, 2, 2)."""
    return np.einsum("fij,...jf->...if", whitening_matrices, signals)


def compute_squared_snrs(whitened_signal: np.ndarray) -> np.ndarray:
    """Return the squared SNR at each frequency, shape (m,), of a `whitened_signal` of shape (2, m)."""
    return np.square(np.abs(whitened_signal)).sum(axis=0)


def mask_early_inspiral(squared_snrs: np.ndarray) -> np.ndarray:
    """Return a mask that excludes the lowest frequencies, up to a cumulative squared SNR of 20.

    They hold many cycles and little SNR, so an error of a whole cycle costs little there. They make the likelihood
    multimodal, which no quadratic approximation can follow.

    Parameters
    ----------
    squared_snrs : ndarray, shape (m,)
        In order of frequency.

    Returns
    -------
    ndarray of bool, shape (m,)
        False in the early inspiral.
    """
    return np.cumsum(squared_snrs) > _EARLY_INSPIRAL_SQUARED_SNR


@dataclass(frozen=True)
class FrequencyData:
    """The data of one segment on `FREQUENCIES`.

    Attributes
    ----------
    epoch : Epoch
    spectra : ndarray of complex, shape (2, bins)
        A and E, in fractional frequency per Hz.
    whitening_matrices : ndarray of complex, shape (bins, 2, 2)
        They give the real and imaginary parts of the noise unit variance, and are zero at bins that are not analyzed.
    """

    epoch: Epoch
    spectra: np.ndarray
    whitening_matrices: np.ndarray

    @property
    def frequency_mask(self) -> np.ndarray:
        """Whether each bin is analyzed, with shape (bins,)."""
        return np.asarray(self.whitening_matrices.any(axis=(1, 2)))

    def whiten(self, signals: np.ndarray) -> np.ndarray:
        """Return `signals`, shape (..., 2, bins), in units of the noise's standard deviation."""
        return whiten(self.whitening_matrices, signals)

    def compute_log_likelihood(self, signals: np.ndarray) -> np.ndarray:
        """Return ln L = Re <h|d - h / 2>, shape (...), of `signals` h with shape (..., 2, bins)."""
        whitened = self.whiten(signals)
        return (whitened.conj() * (self.whiten(self.spectra) - whitened / 2)).real.sum(axis=(-2, -1))

    def compute_log_likelihood_at(self, parameters: Parameters) -> np.ndarray:
        """Return ln L, shape (n,), at the 11 `parameters` of n binaries."""
        return self.compute_log_likelihood(self.epoch.compute_signals(parameters, FREQUENCIES))
