"""Chi-squared tests of the best fit's residual.

They detect a wrong optimum or a wrong noise model, which the effective sample size cannot. A whitened bin has four
degrees of freedom: the real and imaginary parts of two channels.
"""

import numpy as np
from scipy.special import chdtrc

from flexray.errors import InputError
from flexray.space.detector.constants import DAY, FIRST_BIN, FREQUENCIES
from flexray.space.inference.frequency_data import FrequencyData, compute_squared_snrs, mask_early_inspiral

__all__ = ["passes_chi_squared_test", "validate_residual"]

_BAND_RATIO = 1.25  # of a band's upper to its lower frequency
_BIN_NUMBERS = np.arange(len(FREQUENCIES)) + FIRST_BIN
_BAND_INDICES = np.floor(np.log(_BIN_NUMBERS / FIRST_BIN) / np.log(_BAND_RATIO)).astype(int)
_MIN_BAND_SNR = 2.0
_RETRY_P_VALUE = 0.01  # below it, the fit restarts from another template
_REJECTION_P_VALUE = 1e-7  # below it, the data are rejected
_NOISE_POWER_TOLERANCE = 1.4  # times the modeled power, which any band may have
_MERGER_HALF_WIDTH = 2500.0  # s on each side of the reference time
_MERGER_POWER_TOLERANCE = 1.1  # times the power in the rest of the day, which that interval may have


def _compute_signal_p_value(data: FrequencyData, signal: np.ndarray) -> float:
    """Return the p-value of the sum over bands of |<h|d - h>|² / <h|h> (Allen 2005)."""
    whitened_signal = data.whiten(signal)
    whitened_signal = whitened_signal * mask_early_inspiral(compute_squared_snrs(whitened_signal))
    overlaps = (whitened_signal.conj() * data.whiten(data.spectra - signal)).sum(axis=0)
    squared_overlaps = np.bincount(_BAND_INDICES, overlaps.real) ** 2 + np.bincount(_BAND_INDICES, overlaps.imag) ** 2
    squared_snrs = np.bincount(_BAND_INDICES, compute_squared_snrs(whitened_signal))
    is_tested = squared_snrs > _MIN_BAND_SNR**2
    chi_squared = (squared_overlaps[is_tested] / squared_snrs[is_tested]).sum()
    return float(chdtrc(2 * is_tested.sum(), chi_squared))


def passes_chi_squared_test(data: FrequencyData, signal: np.ndarray) -> bool:
    """Return whether `signal`, shape (2, bins), matches the amplitude and phase of `data` in every band."""
    return _compute_signal_p_value(data, signal) > _RETRY_P_VALUE


def _compute_merger_p_value(residual: np.ndarray, frequency_mask: np.ndarray) -> float:
    """Return the p-value of the whitened `residual`'s power near the merger, relative to the rest of the day."""
    powers = compute_squared_snrs(np.fft.ifft(residual, norm="ortho"))
    times = np.fft.fftfreq(len(FREQUENCIES), 1 / DAY)
    is_near_merger = np.abs(times) < _MERGER_HALF_WIDTH
    variance = max(powers[~is_near_merger].mean() / 4, frequency_mask.mean())  # at least that of the noise model
    chi_squared = powers[is_near_merger].sum() / variance
    return float(chdtrc(4 * is_near_merger.sum(), chi_squared / _MERGER_POWER_TOLERANCE))


def _describe_excess_noise(residual: np.ndarray, frequency_mask: np.ndarray) -> str | None:
    """Return a message if some band of the whitened `residual` has significantly too much power."""
    bin_counts = np.bincount(_BAND_INDICES, frequency_mask)
    powers = np.bincount(_BAND_INDICES, compute_squared_snrs(residual))
    p_values = np.where(bin_counts > 0, chdtrc(4 * np.maximum(bin_counts, 1), powers / _NOISE_POWER_TOLERANCE), 1)
    band = p_values.argmin()
    if p_values[band] > _REJECTION_P_VALUE:
        return None
    band_frequencies = 1e3 * FREQUENCIES[band == _BAND_INDICES]
    return (
        f"From {band_frequencies[0]:.2g} to {band_frequencies[-1]:.2g} mHz, the residual of the best fit has "
        f"{powers[band] / (4 * bin_counts[band]):.2g} times the power of the noise model. "
        "Give the right psd or confusion_years, or more days to estimate the noise from."
    )


def validate_residual(data: FrequencyData, signal: np.ndarray) -> None:
    """Raise an `InputError` unless `data` minus `signal`, shape (2, bins), is consistent with the noise model."""
    residual = data.whiten(data.spectra - signal)
    noise_message = _describe_excess_noise(residual, data.frequency_mask)
    p_value = min(_compute_signal_p_value(data, signal), _compute_merger_p_value(residual, data.frequency_mask))
    if not p_value > _REJECTION_P_VALUE:
        message = (
            f"No binary of the trained range fits the merger in these data: the residual has a p-value of "
            f"{p_value:.1g}, and the limit is {_REJECTION_P_VALUE:g}. Its masses or spins may be outside that range, "
            "or it may have higher modes, precession or a glitch. Check also the detector and the reference_day."
        )
        raise InputError(f"{message} Or the noise model is wrong. {noise_message}" if noise_message else message)
    if noise_message:
        raise InputError(noise_message)
