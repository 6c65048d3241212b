"""The waveforms of which the signal is a linear combination, for any extrinsic parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import lal
import numpy as np

from flexray.ground.waveforms.approximants import Mode
from flexray.ground.waveforms.sources import ALL_MODES, WaveformSource

__all__ = ["MAX_DEGREE", "Basis", "ModeBasis", "ModeWaveforms", "WaveformBasis", "compute_harmonic_series"]

MAX_DEGREE = 5  # of any model's modes


class Basis(Protocol):
    """What a basis integrates, besides sky position, time, polarization angle and distance."""

    @property
    def path_name(self) -> str:
        """The value of `path` in the summary of a run that uses this basis."""

    @property
    def phase_sign(self) -> int:
        """The phase multiplies a mode by exp(i × `phase_sign` × m × phase). If it is 0, the phase is sampled."""

    @property
    def integrates_inclination(self) -> bool:
        """Whether the inclination is extrinsic."""

    @property
    def max_order(self) -> int:
        """The highest m for which multibanding must allow. A mode of higher m reaches a frequency earlier."""


@dataclass(frozen=True)
class WaveformBasis:
    """A `Basis` of the face-on h+ of a dominant-mode model or, if `phase_sign` is 0, of h+ and h× of any model."""

    phase_sign: int = 0
    max_order: int = 2

    @property
    def integrates_inclination(self) -> bool:
        return self.phase_sign != 0

    @property
    def path_name(self) -> str:
        return "dominant-mode" if self.integrates_inclination else "polarisations"

    def generate(self, source: WaveformSource, intrinsic_parameters: dict[str, float]) -> np.ndarray:
        """Return the strain per Hz of `source` at `intrinsic_parameters` and 1 Mpc, of shape (1 or 2, frequencies)."""
        face_on = {"theta_jn": 0.0, "phase": 0.0} if self.integrates_inclination else {}
        (polarizations,) = source.generate(intrinsic_parameters | face_on | {"luminosity_distance": 1.0}, ALL_MODES)
        return polarizations[:1] if self.integrates_inclination else polarizations


@dataclass(frozen=True)
class ModeWaveforms:
    """K waveforms, of which h+ and h× are linear combinations at any orientation.

    Attributes
    ----------
    waveforms : ndarray, shape (K, frequencies)
        Complex strain per Hz, at 1 Mpc.
    orders, inclination_series : ndarray
        As for `ModeSeries`.
    compute_polarizations : callable or None
        If the combinations are only approximate, this returns the model's own h+ and h×, of shape (2, frequencies),
        for an inclination and a phase.
    """

    waveforms: np.ndarray
    orders: np.ndarray
    inclination_series: np.ndarray
    compute_polarizations: Callable[[float, float], np.ndarray] | None = None


class ModeBasis(Basis, Protocol):
    """A basis of several modes."""

    def generate(self, source: WaveformSource, intrinsic_parameters: dict[str, float]) -> ModeWaveforms:
        """Return the modes of `source` at `intrinsic_parameters`."""


def compute_harmonic_series(mode: Mode) -> np.ndarray:
    """Return the harmonic of spin weight -2 for `mode` at zero azimuth, as a column of `inclination_series`."""
    count = 2 * MAX_DEGREE + 1
    values = [lal.SpinWeightedSphericalHarmonic(2 * np.pi * index / count, 0, -2, *mode) for index in range(count)]
    return np.fft.fftshift(np.fft.fft(values)) / count
