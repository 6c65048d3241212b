"""Statistics of the whitened analysis segment that separate stationary noise from signals and glitches."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter1d
from scipy.signal import spectrogram

from flexray.errors import InputError
from flexray.ground.data.strain import Strain
from flexray.ground.data.tables import Data

__all__ = ["WhitenedPower", "check_noise_present", "compute_whitened_power"]

# A frame lasts this many seconds times the square root of the duration in seconds. A chirp that fills the segment then
# crosses each frequency row in a small part of the frames.
_FRAME_SCALE = 0.125
_MIN_FRAME_SIZE = 8  # samples
_MIN_WINDOW_POWER = 0.25  # frames that the taper attenuates more are excluded
_EDGE_WIDTH = 2.0  # rows over which the band's edges are tapered, which confines their ringing to a frame
_HANN_SIGMA = 0.6  # rows; a Gaussian of this width has the Hann window's noise bandwidth of 1.5 rows
_QUANTILE = 0.3  # over time; unaffected by transients that occupy well under 70% of the frames

# Strain is noise-free if transients hold nearly all its power, and nearly every frequency lacks stationary noise.
_MAX_STATIONARY_FRACTION = 0.05
_MAX_NOISE_FREE_LEVEL = 0.1
_NOISE_FREE_QUANTILE = 0.9  # over frequency; ignores the ringing of the whitening filter at lines and band edges
_LOWEST_DETECTOR_PSD = 1e-49  # 1/Hz; about the best sensitivity planned for any detector


@dataclass(frozen=True)
class WhitenedPower:
    """The segment's power divided by a PSD at each in-band frequency. It is near 1 for noise with that PSD.

    Attributes
    ----------
    stationary : ndarray of shape (in_band_count,)
        From a low quantile over time, which excludes signals and glitches.
    mean : ndarray of shape (in_band_count,)
        The mean over time, which includes them.
    boundary : ndarray of shape (in_band_count,)
        The part that lies in the tapers at the segment's ends, where spectral leakage appears.
    """

    stationary: np.ndarray
    mean: np.ndarray
    boundary: np.ndarray

    @property
    def is_noise_free(self) -> bool:
        """Whether the segment has a signal and no noise. Noise that is scaled or filtered remains stationary."""
        is_transient = self.stationary.sum() < _MAX_STATIONARY_FRACTION * self.mean.sum()
        return bool(is_transient and np.quantile(self.stationary, _NOISE_FREE_QUANTILE) < _MAX_NOISE_FREE_LEVEL)


def _compute_boundary_power(whitened_spectrum: np.ndarray, data: Data, frame_duration: float) -> np.ndarray:
    """Return the periodogram of the whitened strain inside the tapers, extended by a ramp that excludes the trigger."""
    whitened = np.fft.irfft(whitened_spectrum)
    times = np.arange(len(whitened)) / data.sampling_frequency
    ramp_duration = min(frame_duration, (data.post_trigger_duration - data.roll_off) / 2)
    depth = (np.minimum(times, data.duration - times) - data.roll_off) / ramp_duration
    window = np.cos(np.pi / 2 * np.clip(depth, 0, 1)) ** 2
    return 2 / data.duration * np.abs(np.fft.rfft(whitened * window)) ** 2


def compute_whitened_power(strain: Strain, psd: np.ndarray, in_band: np.ndarray) -> WhitenedPower:
    """Summarize a spectrogram of the whitened analysis segment.

    Parameters
    ----------
    strain : Strain
    psd : ndarray of shape (frequency_count,)
        In 1/Hz, from 0 to half the case's sampling frequency.
    in_band : bool ndarray of shape (frequency_count,)

    Returns
    -------
    WhitenedPower
    """
    duration = strain.data.duration
    rate = strain.data.sampling_frequency
    sample_count = round(duration * rate)
    frame_size = min(sample_count, max(_MIN_FRAME_SIZE, round(_FRAME_SCALE * np.sqrt(duration) * rate)))
    bins_per_row = sample_count / frame_size

    # A sharp band edge or notch would make a loud signal ring throughout the segment.
    edge_distance = distance_transform_edt(np.pad(in_band, 1))[1:-1]
    gain = np.sin(np.pi / 2 * np.minimum(edge_distance / (_EDGE_WIDTH * bins_per_row), 1)) ** 2
    whitened_spectrum = np.zeros(len(psd), complex)
    whitened_spectrum[in_band] = strain.compute_spectrum(strain.start_index)[in_band] / np.sqrt(psd[in_band])
    whitened = np.fft.irfft(gain * whitened_spectrum) * rate

    rows, times, power = spectrogram(whitened, rate, "hann", frame_size, frame_size // 2, detrend=False)
    window_power = strain.window[(times * strain.rate).astype(int)] ** 2
    is_used = window_power >= _MIN_WINDOW_POWER * window_power.max()
    power = power[:, is_used] / window_power[is_used]

    # A row beside a notch or a band edge receives only part of the power.
    frequencies = np.flatnonzero(in_band) / duration
    bin_coverage = gaussian_filter1d(gain**2, _HANN_SIGMA * bins_per_row)
    row_coverage = np.interp(rows, np.arange(len(psd)) / duration, bin_coverage)
    coverage = np.interp(frequencies, rows, row_coverage)
    # The q-quantile of an exponential variate is -ln(1 - q) times its mean.
    stationary = np.quantile(power, _QUANTILE, axis=1) / -np.log1p(-_QUANTILE)
    return WhitenedPower(
        stationary=np.interp(frequencies, rows, stationary) / coverage,
        mean=np.interp(frequencies, rows, power.mean(axis=1)) / coverage,
        boundary=_compute_boundary_power(whitened_spectrum, strain.data, frame_size / rate)[in_band],
    )


def check_noise_present(strain: Strain, name: str) -> None:
    """Raise `InputError` if the detector `name`, which has no noise curve, has noise-free `strain`."""
    frequencies = np.arange(len(strain.compute_spectrum(strain.start_index))) / strain.data.duration
    low, high = strain.data.get_band(strain.detector)
    in_band = (frequencies >= low) & (frequencies <= high)
    if compute_whitened_power(strain, np.full(len(frequencies), _LOWEST_DETECTOR_PSD), in_band).is_noise_free:
        raise InputError(
            f"The strain of {name} has a signal and no noise, so no PSD can be estimated from it. For a zero-noise "
            f"analysis, give asd, psd or curve in [data.{name}]."
        )
