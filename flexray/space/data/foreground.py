"""Confusion noise as in Du et al. (2024): the sum of a catalog's binaries, without those above SNR 7.

Within one day, each binary is monochromatic. The sum is modulated over the year, and correlates A with E.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from flexray.models.polarization import compute_circular_amplitudes
from flexray.space.detector.constants import DAY, FREQUENCIES, SAMPLES_PER_DAY, SEGMENT_START, SPEED_OF_LIGHT, YEAR
from flexray.space.detector.constellation import Constellation
from flexray.space.detector.response import compute_responses

__all__ = ["Foreground"]

_RESOLVED_SNR = 7.0
_DATE_COUNT = 6  # evenly spaced dates over which a binary's power is averaged
_BAND_EDGES = np.geomspace(FREQUENCIES[0] / 2, FREQUENCIES[-1], 200)  # Hz; few enough for a uint8 index
# Frequencies are rounded to 1 / (16 days). The phase is exact at the segment's middle, and within 0.1 rad at its ends.
_OVERSAMPLING = 16


def _compute_sinusoids(
    binaries: np.ndarray, constellation: Constellation, time: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies, shape (n,), and the complex amplitudes in A and E, shape (n, 2), at mission `time`."""
    frequency_drifts = binaries["FrequencyDerivative"] * time
    frequencies = binaries["Frequency"] + frequency_drifts
    responses = compute_responses(
        arm_length=constellation.arm_length / SPEED_OF_LIGHT,
        orbit=constellation.orbit,
        origin=np.zeros(3),
        sky_positions=np.column_stack([binaries["EclipticLongitude"], binaries["EclipticLatitude"]]),
        frequencies=frequencies[:, None],
        times=np.full((len(binaries), 1), time),
    )[..., 0]
    cycles = (binaries["Frequency"] + frequency_drifts / 2) * time
    phases = 2 * np.pi * (cycles % 1) - binaries["InitialPhase"]
    amplitudes = np.stack(
        compute_circular_amplitudes(np.cos(binaries["Inclination"]), binaries["Polarization"]), axis=-1
    )
    amplitudes *= (2 * binaries["Amplitude"] * np.exp(1j * phases))[:, None]
    return frequencies, amplitudes[:, :1] * responses[:, 0] + amplitudes[:, 1:] * responses[:, 1]


def _compute_bands_and_powers(binaries: np.ndarray, constellation: Constellation) -> tuple[np.ndarray, np.ndarray]:
    """Return each binary's band index, and the yearly mean of |A|² + |E|², which is zero outside the bands."""
    powers = np.zeros(len(binaries))
    for time in np.arange(_DATE_COUNT) * YEAR / _DATE_COUNT:
        _, amplitudes = _compute_sinusoids(binaries, constellation, time)
        powers += np.square(np.abs(amplitudes)).sum(axis=1)
    bands = np.searchsorted(_BAND_EDGES, binaries["Frequency"]) - 1
    clipped_bands = bands.clip(0, len(_BAND_EDGES) - 2)
    return clipped_bands.astype(np.uint8), np.where(bands == clipped_bands, powers / _DATE_COUNT, 0.0)


def _find_resolved_binaries(chunks: Iterable[np.ndarray], constellation: Constellation, duration: float) -> np.ndarray:
    """Return a mask of the binaries that iterative subtraction removes, with SNR² = power × duration / PSD."""
    chunk_results = (_compute_bands_and_powers(chunk, constellation) for chunk in chunks)
    bands, powers = map(np.concatenate, zip(*chunk_results, strict=True))
    instrument_psd = constellation.compute_psd(np.sqrt(_BAND_EDGES[1:] * _BAND_EDGES[:-1]))
    band_count = len(instrument_psd)
    # Only a binary that is resolved in the instrument's noise alone can be resolved at all.
    min_powers = (_RESOLVED_SNR**2 / duration * instrument_psd).astype(np.float32)
    candidates = np.flatnonzero(powers > min_powers[bands])
    unresolved_powers = np.bincount(bands, powers, band_count)
    is_resolved = np.zeros(len(bands), bool)
    while True:
        total_psd = instrument_psd + unresolved_powers / (4 * np.diff(_BAND_EDGES))
        is_above_threshold = powers[candidates] * duration > _RESOLVED_SNR**2 * total_psd[bands[candidates]]
        if not is_above_threshold.any():
            return is_resolved
        resolved = candidates[is_above_threshold]
        is_resolved[resolved] = True
        unresolved_powers = unresolved_powers - np.bincount(bands[resolved], powers[resolved], band_count)
        candidates = candidates[~is_above_threshold]


class Foreground:
    """The signal of the unresolved binaries of a catalog.

    Parameters
    ----------
    read_chunks : callable
        Each call returns the whole catalog, as an iterable of chunks.
    constellation : Constellation
    years : float
        The observation time. A binary is resolved if it reaches SNR 7 in this time, against the instrument's noise and
        the unresolved binaries.

    Attributes
    ----------
    is_resolved : ndarray of bool, shape (binaries,)
    """

    def __init__(
        self, read_chunks: Callable[[], Iterable[np.ndarray]], constellation: Constellation, years: float
    ) -> None:
        self._read_chunks = read_chunks
        self._constellation = constellation
        self._segment_cache: dict[float, np.ndarray] = {}
        self.is_resolved = _find_resolved_binaries(read_chunks(), constellation, years * YEAR)

    def compute_time_series(self, reference_times: Sequence[float]) -> np.ndarray:
        """Return one-day segments of the foreground, with at most one pass over the catalog.

        Parameters
        ----------
        reference_times : sequence of float
            In s from the mission's start.

        Returns
        -------
        ndarray, shape (len(reference_times), 2, SAMPLES_PER_DAY)
            A and E in fractional frequency, from `SEGMENT_START` after each reference time.
        """
        if uncached_times := [time for time in reference_times if time not in self._segment_cache]:
            self._cache_segments(uncached_times)
        return np.array([self._segment_cache[time] for time in reference_times])

    def _cache_segments(self, reference_times: Sequence[float]) -> None:
        fft_length = _OVERSAMPLING * SAMPLES_PER_DAY
        spectra = np.zeros((len(reference_times), 2, fft_length), complex)
        start = 0
        for chunk in self._read_chunks():
            unresolved = chunk[~self.is_resolved[start : start + len(chunk)]]
            start += len(chunk)
            for spectrum, time in zip(spectra, reference_times, strict=True):
                middle_time = time + SEGMENT_START + DAY / 2
                frequencies, amplitudes = _compute_sinusoids(unresolved, self._constellation, middle_time)
                bins = np.round(frequencies * _OVERSAMPLING * DAY).astype(int)
                is_in_band = (bins > 0) & (bins < fft_length // 2)
                for channel in range(2):
                    np.add.at(spectrum[channel], bins[is_in_band], amplitudes[is_in_band, channel])
        sample_indices = np.arange(SAMPLES_PER_DAY) - SAMPLES_PER_DAY // 2  # index 0 is the segment's middle
        for spectrum, time in zip(spectra, reference_times, strict=True):
            self._segment_cache[time] = np.fft.ifft(spectrum, norm="forward").real[:, sample_indices]
