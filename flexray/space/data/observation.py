"""A day of data as it was simulated or read, and its Fourier transforms."""

from dataclasses import dataclass

import numpy as np
from scipy.signal.windows import tukey

from flexray.space.detector.constants import DAY, FIRST_BIN, FREQUENCIES, SAMPLES_PER_DAY, SEGMENT_START
from flexray.space.detector.signal import Epoch

__all__ = ["WINDOW_POWER", "Observation", "to_spectra", "to_time_series"]

_TAPER_FRACTION = 0.1  # of the day, summed over both ends of the Tukey window
WINDOW_POWER = 1 - 5 / 8 * _TAPER_FRACTION  # the mean square of that window


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The segment that holds a merger, and the segments around it.

    Attributes
    ----------
    epoch : Epoch
    spectra : ndarray of complex, shape (2, bins)
        A and E on `FREQUENCIES`, in fractional frequency per Hz.
    nearby_spectra : ndarray of complex, shape (days, 2, bins)
        The same for other days, from which the noise can be estimated. There may be none.
    is_periodic : bool
        Whether the earlier inspiral is wrapped into the segment, as in the frequency-domain model. A recorded time
        series lacks that part of the signal.
    injection_parameters : dict of float
        The true parameters; empty if they are unknown.
    """

    epoch: Epoch
    spectra: np.ndarray
    nearby_spectra: np.ndarray
    is_periodic: bool
    injection_parameters: dict[str, float]


def to_spectra(series: np.ndarray, *, apply_taper: bool, start_time: float = SEGMENT_START) -> np.ndarray:
    """Return the Fourier transform of one day of samples, with its zero of phase at the reference time.

    Parameters
    ----------
    series : ndarray, shape (..., samples)
        Evenly spaced over exactly one day.
    apply_taper : bool
        Whether to apply a Tukey window first.
    start_time : float
        The time of the first sample, in s after the reference time.

    Returns
    -------
    ndarray of complex, shape (..., bins)
        On `FREQUENCIES`, per Hz.
    """
    sample_count = series.shape[-1]
    window = tukey(sample_count, _TAPER_FRACTION if apply_taper else 0.0)
    spectra = np.fft.rfft(series * window)[..., FIRST_BIN : FIRST_BIN + len(FREQUENCIES)]
    return spectra * (DAY / sample_count) * np.exp(-2j * np.pi * FREQUENCIES * start_time)


def to_time_series(spectra: np.ndarray) -> np.ndarray:
    """Invert `to_spectra` without a taper.

    Parameters
    ----------
    spectra : ndarray of complex, shape (..., bins)

    Returns
    -------
    ndarray, shape (..., 2 * SAMPLES_PER_DAY)
        From `SEGMENT_START` on. At half this rate, the last bin would be the Nyquist frequency and lose its phase.
    """
    sample_count = 2 * SAMPLES_PER_DAY
    pad_widths = [(0, 0)] * (spectra.ndim - 1) + [(FIRST_BIN, 0)]
    padded_spectra = np.pad(spectra * np.exp(2j * np.pi * FREQUENCIES * SEGMENT_START), pad_widths)
    return np.fft.irfft(padded_spectra, sample_count) * (sample_count / DAY)
