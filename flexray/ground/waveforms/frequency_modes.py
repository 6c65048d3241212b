"""Mode bases for frequency-domain models, from one call for each group of modes."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from bilby.gw import WaveformGenerator

from flexray.ground.waveforms.approximants import Mode, get_approximant
from flexray.ground.waveforms.basis import ModeWaveforms, compute_harmonic_series
from flexray.ground.waveforms.sources import ALL_MODES, ModeGroup, WaveformSource

__all__ = ["AlignedModeBasis", "HarmonicBasis", "list_modes"]

_MIN_SPIN_TAYLOR_VERSION = 300
_REFERENCE_INCLINATION = 1.2  # radians; no mode's h+ is near a zero there


def list_modes(generator: WaveformGenerator) -> list[Mode]:
    """Return the modes of `generator`, or none if single modes cannot be selected."""
    if generator.waveform_arguments.get("PhenomXPrecVersion", 0) >= _MIN_SPIN_TAYLOR_VERSION:
        return []  # the integration of the precession starts at a frequency that depends on the modes
    default_modes = get_approximant(generator).frequency_modes
    selected_modes = generator.waveform_arguments.get("mode_array")
    if default_modes and selected_modes is not None:
        return [(int(degree), int(order)) for degree, order in selected_modes]
    return list(default_modes)


@dataclass(frozen=True)
class HarmonicBasis:
    """A `ModeBasis` of h+ and h× for each co-precessing |m|, which integrates only the phase.

    bilby's `phase` turns the orbit while the spins stay fixed relative to the line of sight. In a model that rotates an
    aligned-spin waveform, it therefore multiplies each such harmonic by exp(i m phase), as in Roulet et al. (2024).

    Attributes
    ----------
    modes : list of (int, int)
        From `list_modes`. If it is empty, the whole waveform is taken to have m = 2.
    """

    path_name: ClassVar[str] = "modes"
    phase_sign: ClassVar[int] = 1
    integrates_inclination: ClassVar[bool] = False

    modes: list[Mode]

    @cached_property
    def _groups(self) -> tuple[ModeGroup, ...]:
        orders = sorted({abs(order) for _, order in self.modes})
        groups = [ModeGroup(order, tuple(mode for mode in self.modes if abs(mode[1]) == order)) for order in orders]
        return tuple(groups) or ALL_MODES

    @property
    def max_order(self) -> int:
        return self._groups[-1].order

    def generate(self, source: WaveformSource, intrinsic_parameters: dict[str, float]) -> ModeWaveforms:
        """Return the harmonics of `source` at `intrinsic_parameters`, which include the inclination."""
        waveforms = source.generate(intrinsic_parameters | {"phase": 0.0, "luminosity_distance": 1.0}, self._groups)
        return ModeWaveforms(
            waveforms=waveforms.reshape(2 * len(self._groups), -1),
            orders=np.repeat([group.order for group in self._groups], 2),
            inclination_series=np.tile(np.eye(2, dtype=complex), len(self._groups))[:, None],
        )


@dataclass(frozen=True)
class AlignedModeBasis:
    """A `ModeBasis` for aligned spins, with one waveform for each pair (l, m) and (l, -m) among `modes`."""

    path_name: ClassVar[str] = "modes"
    phase_sign: ClassVar[int] = 1
    integrates_inclination: ClassVar[bool] = True

    modes: list[Mode]

    @cached_property
    def _pairs(self) -> list[Mode]:
        return sorted({(degree, abs(order)) for degree, order in self.modes})

    @property
    def max_order(self) -> int:
        return max(order for _, order in self._pairs)

    @cached_property
    def _inclination_series(self) -> np.ndarray:
        """Each pair's h+ and h×, relative to its h+ at the reference inclination."""
        positive = np.column_stack([compute_harmonic_series(pair) for pair in self._pairs])
        negative = np.column_stack(
            [(-1) ** degree * compute_harmonic_series((degree, -order)) for degree, order in self._pairs]
        )
        terms = np.exp(1j * _REFERENCE_INCLINATION * (np.arange(len(positive)) - len(positive) // 2))
        return np.array([positive + negative, -1j * (positive - negative)]) / (terms @ (positive + negative))

    def generate(self, source: WaveformSource, intrinsic_parameters: dict[str, float]) -> ModeWaveforms:
        """Return the modes of `source` at `intrinsic_parameters`."""
        groups = [
            ModeGroup(order, tuple({(degree, order), (degree, -order)} & set(self.modes)))
            for degree, order in self._pairs
        ]
        reference = {"theta_jn": _REFERENCE_INCLINATION, "phase": 0.0, "luminosity_distance": 1.0}
        return ModeWaveforms(
            waveforms=source.generate(intrinsic_parameters | reference, groups)[:, 0].copy(),
            orders=np.array([group.order for group in groups]),
            inclination_series=self._inclination_series,
        )
