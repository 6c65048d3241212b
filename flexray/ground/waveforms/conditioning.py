"""The steps by which LAL's `SimInspiralFD` and bilby turn a time-domain model into a frequency series."""

from dataclasses import dataclass
from typing import Protocol

import lal
import lalsimulation
import numpy as np
from scipy import fft

__all__ = ["Conditioning", "TimeSeries", "build_conditioning", "build_high_pass_taper"]

# These are LAL's values.
_EXTRA_TIME_FRACTION = 0.1
_EXTRA_CYCLE_COUNT = 3.0
_KERR_ISCO_RADIUS = 9.0  # of the retrograde orbit, in units of the total mass
_SCHWARZSCHILD_ISCO_RADIUS = 6.0

_TAPER_PHASE_COUNT = 4


@dataclass(frozen=True)
class TimeSeries:
    """Rows of `values`, whose first sample is at `start_time`. Times are in seconds."""

    values: np.ndarray
    start_time: float
    time_step: float

    def compute_spectra(self, duration: float, bins: np.ndarray) -> np.ndarray:
        """Return the Fourier transform of each row's last `duration`, at the frequencies `bins` / `duration`."""
        size = round(duration / self.time_step)
        start = max(self.values.shape[-1] - size, 0)
        shift = np.exp(-2j * np.pi * (self.start_time + start * self.time_step) / duration * bins)
        return fft.fft(self.values[:, start:], size)[:, bins] * (self.time_step * shift)


class Conditioning(Protocol):
    """How a model's h+ and h× are tapered before the transform."""

    @property
    def start_frequency(self) -> float:
        """The frequency of the dominant mode, in Hz, at which the model must start."""

    def apply(self, series: TimeSeries) -> TimeSeries:
        """Return the conditioned `series`, whose two rows are h+ and h×."""

    def compute_window(self, dominant_mode: np.ndarray, time_step: float) -> np.ndarray:
        """Return a window, on the samples of `dominant_mode` at `time_step`, that approximates `apply`."""


def _to_lal_series(series: TimeSeries) -> list[lal.REAL8TimeSeries]:
    converted = []
    for row in series.values:
        lal_series = lal.CreateREAL8TimeSeries("", series.start_time, 0, series.time_step, lal.StrainUnit, len(row))
        lal_series.data.data = row
        converted.append(lal_series)
    return converted


def _from_lal_series(rows: list[lal.REAL8TimeSeries]) -> TimeSeries:
    return TimeSeries(np.array([row.data.data for row in rows]), float(rows[0].epoch), rows[0].deltaT)


@dataclass(frozen=True)
class _PeakTaper:
    """A taper from the start to an early extremum of each polarization, which is not linear in the modes."""

    start_frequency: float

    def apply(self, series: TimeSeries) -> TimeSeries:
        rows = _to_lal_series(series)
        for row in rows:
            lalsimulation.SimInspiralREAL8WaveTaper(row.data, lalsimulation.SIM_INSPIRAL_TAPER_START)
        return _from_lal_series(rows)

    def compute_window(self, dominant_mode: np.ndarray, time_step: float) -> np.ndarray:
        """Return the taper's mean over the phase."""
        rotations = np.exp(1j * np.pi * np.arange(_TAPER_PHASE_COUNT) / _TAPER_PHASE_COUNT)
        rows = np.outer(rotations, dominant_mode).real
        tapered = self.apply(TimeSeries(rows, 0.0, time_step)).values
        return np.divide(tapered, rows, out=np.ones_like(rows), where=rows != 0).mean(axis=0)


@dataclass(frozen=True)
class _HighPassTaper:
    """An earlier start, a taper over `taper_duration`, a high-pass filter, and short tapers at both ends."""

    start_frequency: float
    taper_duration: float
    filter_frequency: float
    end_frequencies: tuple[float, float]

    def apply(self, series: TimeSeries) -> TimeSeries:
        rows = _to_lal_series(series)
        lalsimulation.SimInspiralTDConditionStage1(*rows, self.taper_duration, self.filter_frequency)
        lalsimulation.SimInspiralTDConditionStage2(*rows, *self.end_frequencies)
        return _from_lal_series(rows)

    def compute_window(self, dominant_mode: np.ndarray, time_step: float) -> np.ndarray:
        """Return the Hann windows of both ends."""
        times = time_step * np.arange(len(dominant_mode))
        rise = np.minimum(times / self.taper_duration, times[::-1] * self.end_frequencies[1])
        return np.sin(np.pi / 2 * np.minimum(rise, 1)) ** 2


def build_conditioning(
    approximant: int, masses: tuple[float, float], aligned_spins: tuple[float, float], minimum_frequency: float
) -> Conditioning:
    """Return the conditioning that LAL applies.

    Parameters
    ----------
    approximant : int
        LAL's number.
    masses : tuple of 2 floats
        In kg.
    aligned_spins : tuple of 2 floats
    minimum_frequency : float
        In Hz.
    """
    spin_frequency = lalsimulation.SimInspiralGetSpinFreqFromApproximant(approximant)
    zero_frequency = lalsimulation.SimInspiralGetAllowZeroMinFreqFromApproximant(approximant)
    if zero_frequency == lalsimulation.SIM_INSPIRAL_ALLOW_ZERO_FMIN or spin_frequency in (
        lalsimulation.SIM_INSPIRAL_SPINS_CASEBYCASE,
        lalsimulation.SIM_INSPIRAL_SPINS_FLOW,
    ):
        return _PeakTaper(minimum_frequency)
    return build_high_pass_taper(masses, aligned_spins, minimum_frequency)


def build_high_pass_taper(
    masses: tuple[float, float], aligned_spins: tuple[float, float], minimum_frequency: float
) -> Conditioning:
    """Return the conditioning of a model that can start below its reference. See `build_conditioning`."""
    frequency_scale = lal.MSUN_SI / (np.pi * sum(masses) * lal.MTSUN_SI)
    low_frequency = min(minimum_frequency, frequency_scale / _KERR_ISCO_RADIUS**1.5)
    chirp_time = lalsimulation.SimInspiralChirpTimeBound(low_frequency, *masses, *aligned_spins)
    final_spin = lalsimulation.SimInspiralFinalBlackHoleSpinBound(*aligned_spins)
    merger_time = lalsimulation.SimInspiralMergeTimeBound(*masses)
    merger_time += lalsimulation.SimInspiralRingdownTimeBound(sum(masses), final_spin)
    taper_duration = _EXTRA_TIME_FRACTION * chirp_time + _EXTRA_CYCLE_COUNT / low_frequency
    total_time = chirp_time + merger_time + taper_duration
    return _HighPassTaper(
        start_frequency=lalsimulation.SimInspiralChirpStartFrequencyBound(total_time, *masses),
        taper_duration=taper_duration,
        filter_frequency=minimum_frequency,
        end_frequencies=(low_frequency, frequency_scale / _SCHWARZSCHILD_ISCO_RADIUS**1.5),
    )
