"""The mode basis of a time-domain model, from one solve.

The model gives h+ - i h× = sum(h_lm Y_lm(inclination, pi / 2 - phase)), in the frame whose z axis is the orbital
angular momentum and whose x axis is the separation, both at the reference frequency. The spins are therefore sampled in
that frame, with the azimuth `phi_1` in place of `phi_jl`.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import lal
import lalsimulation
import numpy as np
from bilby.core import utils
from bilby.gw import WaveformGenerator
from bilby.gw.conversion import bilby_to_lalsimulation_spins

from flexray.ground.waveforms.approximants import Mode, get_approximant
from flexray.ground.waveforms.basis import MAX_DEGREE, ModeWaveforms, compute_harmonic_series
from flexray.ground.waveforms.conditioning import Conditioning, TimeSeries
from flexray.ground.waveforms.sources import (
    BILBY_DEFAULT_FREQUENCIES,
    GridSource,
    WaveformSource,
    get_in_plane_spin,
    get_model_inputs,
)
from flexray.ground.waveforms.time_solvers import Binary, TimeModes, solve_with_lal, solve_with_pyseobnr
from flexray.models.priors.transform import Parameters, split_rows

__all__ = ["TimeModeBasis"]

_BILBY_DEFAULTS = BILBY_DEFAULT_FREQUENCIES | {
    "pn_spin_order": -1,
    "pn_tidal_order": -1,
    "pn_phase_order": -1,
    "pn_amplitude_order": 0,
}
_PLACEHOLDERS = {"theta_jn": 0.0, "phi_jl": 0.0, "phase": 0.0, "luminosity_distance": 1.0}
_SPIN_NAMES = ("a_1", "a_2", "tilt_1", "tilt_2", "phi_12", "phi_jl")


def _compute_spins(inputs: dict[str, float], phi_1: float) -> list[float]:
    """Return the three components of the first spin, and then those of the second."""
    components = []
    for body, azimuth in (1, phi_1), (2, phi_1 + inputs["phi_12"]):
        in_plane = get_in_plane_spin(inputs, body)
        aligned = inputs[f"a_{body}"] * np.cos(inputs[f"tilt_{body}"])
        components += [in_plane * np.cos(azimuth), in_plane * np.sin(azimuth), aligned]
    return components


def _get_inclination_entry[Value](parameters: dict[str, Value], inclination: Any) -> dict[str, Value]:
    """Return `inclination` under the name that `parameters` use for `theta_jn`."""
    return {"cos_theta_jn": np.cos(inclination)} if "cos_theta_jn" in parameters else {"theta_jn": inclination}


@cache
def _get_inclination_series(modes: tuple[Mode, ...]) -> np.ndarray:
    """Return the series for the positive-frequency part of each of `modes`, then for its mirrored negative part."""
    harmonics = np.column_stack([1j**order * compute_harmonic_series((degree, order)) for degree, order in modes])
    conjugates = harmonics[::-1].conj()
    return np.array([np.hstack([harmonics, conjugates]), 1j * np.hstack([harmonics, -conjugates])]) / 2


@dataclass(frozen=True)
class TimeModeBasis:
    """A `ModeBasis` for a model that returns time-domain modes.

    LAL's conditioning is not linear in the modes, so they get one common window. The exact h+ and h× at any one
    orientation follow from the same solve.

    Attributes
    ----------
    generator : WaveformGenerator
        For bilby's `lal_binary_black_hole` or, with a model of pyseobnr, for its gwsignal interface.
    """

    path_name: ClassVar[str] = "modes"
    phase_sign: ClassVar[int] = 1
    integrates_inclination: ClassVar[bool] = True
    max_order: ClassVar[int] = MAX_DEGREE

    generator: WaveformGenerator

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        nyquist_frequency = self.generator.frequency_array[-1]
        return _BILBY_DEFAULTS | {"maximum_frequency": nyquist_frequency} | self.generator.waveform_arguments

    def solve_modes(self, intrinsic_parameters: dict[str, float]) -> TimeModes:
        """Return the model's modes at `intrinsic_parameters`, at the time step that its h+ and h× have."""
        inputs = get_model_inputs(self.generator, intrinsic_parameters | _PLACEHOLDERS)
        binary = Binary(
            masses=(inputs["mass_1"] * utils.solar_mass, inputs["mass_2"] * utils.solar_mass),
            spins=_compute_spins(inputs, intrinsic_parameters.get("phi_1", 0.0)),
        )
        bin_count = 2 ** np.ceil(np.log2(round(self._arguments["maximum_frequency"] * self.generator.duration)))
        solve = solve_with_pyseobnr if get_approximant(self.generator).needs_pyseobnr else solve_with_lal
        return solve(binary, float(self.generator.duration / (2 * bin_count)), self._arguments)

    def _transform(self, series: TimeSeries, bins: np.ndarray) -> np.ndarray:
        """Return the spectra of `series` at the signed `bins`, with zeros outside the waveform's band."""
        frequencies = np.abs(bins) / self.generator.duration
        is_in_band = frequencies >= self._arguments["minimum_frequency"]
        is_in_band &= frequencies <= self._arguments["maximum_frequency"]
        return series.compute_spectra(self.generator.duration, bins * is_in_band) * is_in_band

    def _compute_polarizations(
        self,
        inclination: float,
        phase: float,
        *,
        modes: tuple[Mode, ...],
        series: TimeSeries,
        conditioning: Conditioning,
        bins: np.ndarray,
    ) -> np.ndarray:
        harmonics = [lal.SpinWeightedSphericalHarmonic(inclination, np.pi / 2 - phase, -2, *mode) for mode in modes]
        strain = harmonics @ series.values
        polarizations = TimeSeries(np.array([strain.real, -strain.imag]), series.start_time, series.time_step)
        return self._transform(conditioning.apply(polarizations), bins)

    def generate(self, source: WaveformSource, intrinsic_parameters: dict[str, float]) -> ModeWaveforms:
        """Return the modes at `intrinsic_parameters`, on the frequencies of `source`, which must be the generator's."""
        assert isinstance(source, GridSource)
        bins = np.arange(len(self.generator.frequency_array))[source.frequency_indices]
        modes, series, conditioning = self.solve_modes(intrinsic_parameters)
        window = conditioning.compute_window(
            series.values[np.abs(series.values).sum(axis=1).argmax()], series.time_step
        )
        windowed = TimeSeries(series.values * window, series.start_time, series.time_step)
        positive, negative = np.hsplit(self._transform(windowed, np.append(bins, -bins)), 2)
        orders = np.array([order for _, order in modes])
        return ModeWaveforms(
            waveforms=np.vstack([positive, negative.conj()]),
            orders=np.append(-orders, orders),
            inclination_series=_get_inclination_series(modes),
            compute_polarizations=partial(
                self._compute_polarizations, modes=modes, series=series, conditioning=conditioning, bins=bins
            ),
        )

    def to_model_frame(self, parameters: dict[str, float]) -> dict[str, float]:
        """Return bilby's `parameters` with `phi_1`, and with the orbit's inclination in place of `theta_jn`."""
        inputs = get_model_inputs(self.generator, parameters)
        inclination, spin_1x, spin_1y, _, spin_2x, spin_2y, _ = bilby_to_lalsimulation_spins(
            **{name: inputs[name] for name in (*_SPIN_NAMES, "theta_jn", "phase")},
            mass_1=inputs["mass_1"] * utils.solar_mass,
            mass_2=inputs["mass_2"] * utils.solar_mass,
            reference_frequency=self._arguments["reference_frequency"],
        )
        spin_1 = complex(spin_1x, spin_1y)
        spin_2 = complex(spin_2x, spin_2y)
        phi_1 = np.angle(spin_1 + spin_2 * np.exp(-1j * inputs["phi_12"])) % (2 * np.pi)  # one spin may be zero
        return parameters | {"phi_1": phi_1} | _get_inclination_entry(parameters, inclination)

    def to_bilby_frame(self, samples: Parameters) -> Parameters:
        """Invert `to_model_frame`, for `samples` with arrays of shape (n,)."""
        angles = []
        for sample in split_rows(samples):
            inputs = get_model_inputs(self.generator, sample | {"phi_jl": 0.0})
            theta_jn, phi_jl, *_ = lalsimulation.SimInspiralTransformPrecessingWvf2PE(
                inputs["theta_jn"],
                *_compute_spins(inputs, sample["phi_1"]),
                inputs["mass_1"],
                inputs["mass_2"],
                self._arguments["reference_frequency"],
                inputs["phase"],
            )
            angles.append((theta_jn, phi_jl % (2 * np.pi)))
        theta_jn, phi_jl = np.reshape(angles, (-1, 2)).T
        others = {name: column for name, column in samples.items() if name != "phi_1"}
        return others | {"phi_jl": phi_jl} | _get_inclination_entry(samples, theta_jn)
