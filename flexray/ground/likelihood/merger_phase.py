"""Sample the orbital phase near the merger, instead of the phase at the reference frequency.

The data constrain the phase near the merger. The reference phase then wraps many times as the masses change, which a
small network cannot learn. The two differ by a function of the masses and spins, so a uniform prior stays uniform, and
an error in that function reduces only the efficiency.

The function is the wave's phase intercept, 2 Psi(f) - Psi(2 f), where Psi is the phase of the frequency-domain waveform
and f to 2 f is the band with most of the SNR. A time shift does not change it. IMRPhenomXAS approximates it for every
waveform model.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import lal
import lalsimulation
import numpy as np
from bilby.gw import WaveformGenerator
from bilby.gw.detector import Interferometer

from flexray.ground.errors import try_evaluate
from flexray.models.priors.transform import Parameters, split_rows

__all__ = ["MergerPhaseTransform"]

_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(5)
_LOG_FREQUENCY_STEP = 1e-7  # for finite differences; small enough that the phase does not wrap
_RINGDOWN_FREQUENCY = 0.11  # in units of the inverse total mass
_MAX_SPIN = 0.99
_SOURCE_NAMES = ("mass_1", "mass_2", "a_1", "a_2", "tilt_1", "tilt_2")

# A model's phase convention is fitted to face-on waveforms with nearly aligned spins, which IMRPhenomXAS describes.
_FIT_POINT_COUNT = 8
_FIT_PHASE_STEP = 0.4  # radians; the phase differs between points, which determines its sign
_FIT_TILT = 0.1  # radians
_FIT_COS_TILT = 0.995
_MIN_COHERENCE = 0.6  # the modulus of the mean of exp(i × residual)


@dataclass(frozen=True, kw_only=True)
class MergerPhaseTransform:
    """Converts `merger_phase` to `phase`, in one waveform model's convention.

    Attributes
    ----------
    generator : WaveformGenerator
    mean_frequency : float
        The mean frequency of an inspiral in the detector, weighted by |h|^2 / PSD, in Hz.
    is_orbital : bool
        Whether `phase` is the orbit's phase at the reference frequency, rather than the frequency-domain wave's.
    phase_sign : {1, -1}
        `phase` multiplies the wave by exp(2i × `phase_sign` × phase).
    phase_offset : float
        The model's constant phase relative to IMRPhenomXAS, in radians.
    """

    generator: WaveformGenerator
    mean_frequency: float
    is_orbital: bool = False
    phase_sign: int = 1
    phase_offset: float = 0.0

    def _get_band_start(self, source: dict[str, float]) -> float:
        """Return f in Hz, such that f to 2 f is centered on the mean frequency of the signal up to its ringdown."""
        total_mass = source["mass_1"] + source["mass_2"]
        return 2 / 3 / (1 / self.mean_frequency + total_mass * lal.MTSUN_SI / _RINGDOWN_FREQUENCY)

    def _compute_phase_intercept(self, source: dict[str, float], band_start: float) -> float:
        """Return 2 Psi(f) - Psi(2 f) in radians, up to a constant, for f = `band_start` and zero reference phase.

        Psi is unwrapped by Gauss-Legendre quadrature of its derivative with respect to ln f.
        """
        reference_frequency = self.generator.waveform_arguments["reference_frequency"]
        log_limits = np.log([reference_frequency, band_start, 2 * band_start])
        half_widths = np.diff(log_limits)[:, None] / 2
        nodes = np.exp(log_limits[:2, None] + half_widths * (1 + _QUADRATURE_NODES))
        frequencies = np.append(nodes, reference_frequency)
        order = np.argsort(frequencies)  # LAL needs increasing frequencies
        frequency_pairs = lal.CreateREAL8Sequence(2 * len(frequencies))
        frequency_pairs.data = np.outer(frequencies[order], [1, 1 + _LOG_FREQUENCY_STEP]).ravel()
        masses = [source[f"mass_{body}"] * lal.MSUN_SI for body in (1, 2)]
        spins = [source.get(f"a_{body}", 0) * np.cos(source.get(f"tilt_{body}", 0)) for body in (1, 2)]
        strain = lalsimulation.SimIMRPhenomXASFrequencySequence(
            frequency_pairs,
            *masses,
            *np.clip(spins, -_MAX_SPIN, _MAX_SPIN),
            1e6 * lal.PC_SI,  # distance
            0.0,  # reference phase
            reference_frequency,
            None,  # waveform options
        ).data.data
        derivatives = np.angle(strain[1::2] * strain[::2].conj())[np.argsort(order)] / _LOG_FREQUENCY_STEP
        change_to_band, change_in_band = (half_widths * derivatives[:-1].reshape(2, -1)) @ _QUADRATURE_WEIGHTS
        intercept = change_to_band - change_in_band
        # In the stationary phase approximation, Psi differs from twice the orbital phase by its derivative.
        return intercept + derivatives[-1] if self.is_orbital else intercept

    def _to_sources(self, parameters: Parameters) -> list[dict[str, float]]:
        """Return the component masses and spins of each row of `parameters`."""
        converted, _ = self.generator.parameter_conversion(dict(parameters))
        names = [name for name in _SOURCE_NAMES if name in converted]
        columns = np.broadcast_arrays(*(converted[name] for name in names))
        return split_rows(dict(zip(names, columns, strict=True)))

    def to_reference_phase(self, parameters: Parameters) -> Parameters:
        """Replace `merger_phase` by `phase`.

        Parameters
        ----------
        parameters : dict of ndarray, shape (n,)
            Includes the masses, the spins, and `merger_phase` in radians.

        Returns
        -------
        dict of ndarray, shape (n,)
            A copy with `phase`, in radians from 0 to 2 pi.
        """
        parameters = dict(parameters)
        merger_phases = parameters.pop("merger_phase")
        intercepts = np.zeros(len(merger_phases))
        for index, source in enumerate(self._to_sources(parameters)):
            try:
                intercepts[index] = self._compute_phase_intercept(source, self._get_band_start(source))
            except RuntimeError:
                continue  # outside the domain of IMRPhenomXAS the intercept stays 0, which is inefficient but exact
        parameters["phase"] = (merger_phases - self.phase_sign * (intercepts + self.phase_offset) / 2) % (2 * np.pi)
        return parameters

    def _compute_residuals(self, point: dict[str, float], phase: float) -> dict[bool, float]:
        """Return the model's phase intercept at `phase` minus the predicted one, for each value of `is_orbital`."""
        tilts = {name: _FIT_TILT for name in point if name.startswith("tilt_")}
        cos_tilts = {name: _FIT_COS_TILT for name in point if name.startswith("cos_tilt_")}
        point = point | tilts | cos_tilts | {"theta_jn": 0.0, "phase": phase, "luminosity_distance": 1.0}
        (source,) = self._to_sources({name: np.array([value]) for name, value in point.items()})
        strain = self.generator.frequency_domain_strain(point)["plus"]
        start_bin = round(self._get_band_start(source) * self.generator.duration)
        band_start = start_bin / self.generator.duration
        intercept = 2 * np.angle(strain[start_bin]) - np.angle(strain[2 * start_bin])
        return {
            is_orbital: intercept - replace(self, is_orbital=is_orbital)._compute_phase_intercept(source, band_start)
            for is_orbital in (False, True)
        }

    @classmethod
    def fit(
        cls, generator: WaveformGenerator, detector: Interferometer, points: list[dict[str, float]]
    ) -> tuple[Self | None, int]:
        """Find the phase convention of a waveform model.

        Parameters
        ----------
        generator : WaveformGenerator
        detector : Interferometer
            Its PSD sets `mean_frequency`.
        points : list of dict
            Draws from the prior. The first few at which the waveform succeeds are used.

        Returns
        -------
        transform : MergerPhaseTransform or None
            None if no convention fits, or if the waveform fails at too many points.
        call_count : int
            The waveform calls made.
        """
        frequencies = detector.frequency_array[detector.frequency_mask]
        inspiral_power = frequencies ** (-7 / 3) / detector.power_spectral_density_array[detector.frequency_mask]
        default = cls(generator=generator, mean_frequency=float(frequencies @ inspiral_power / inspiral_power.sum()))

        residuals_by_phase = {}
        call_count = 0
        for point in points:
            call_count += 1
            phase = _FIT_PHASE_STEP * call_count
            residuals = try_evaluate(partial(default._compute_residuals, phase=phase), point)
            if residuals is not None:
                residuals_by_phase[phase] = residuals
            if len(residuals_by_phase) == _FIT_POINT_COUNT:
                break
        else:
            return None, call_count

        # In the correct convention, the residual minus the effect of `phase` is the same at every point.
        phases = np.array(list(residuals_by_phase))
        mean_phasors = {}
        for is_orbital in (False, True):
            convention_residuals = np.array([residuals[is_orbital] for residuals in residuals_by_phase.values()])
            for sign in (1, -1):
                mean_phasors[is_orbital, sign] = np.exp(1j * (convention_residuals - 2 * sign * phases)).mean()
        (is_orbital, sign), mean_phasor = max(mean_phasors.items(), key=lambda item: abs(item[1]))
        if abs(mean_phasor) > _MIN_COHERENCE:
            offset = float(np.angle(mean_phasor))
            return replace(default, is_orbital=is_orbital, phase_sign=sign, phase_offset=offset), call_count
        return None, call_count
