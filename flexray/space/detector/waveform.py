"""IMRPhenomD, with its zero of time and phase at the peak of its amplitude.

In this package, `intrinsic_parameters` is an array whose last axis is (delta, chi_eff, chi_a, ln chirp mass), with
delta = (m1 - m2) / (m1 + m2), chi_a = (chi1 - chi2) / 2, and the redshifted chirp mass in solar masses.
"""

from collections.abc import Mapping

import lal
import lalsimulation
import numpy as np

__all__ = [
    "compute_component_masses",
    "compute_waveforms",
    "compute_waveforms_and_times",
    "from_intrinsic_parameters",
    "to_intrinsic_parameters",
]

# Relative steps in frequency, for finite differences of the phase.
_PEAK_FREQUENCY_STEP = 1e-5
_FREQUENCY_STEP = 1e-7


def to_intrinsic_parameters(parameters: Mapping[str, np.ndarray] | Mapping[str, float]) -> np.ndarray:
    """Return the intrinsic parameters, shape (..., 4), for the chirp mass, mass ratio and spins in `parameters`."""
    mass_ratio = parameters["mass_ratio"]
    spin_1 = parameters["spin_1"]
    spin_2 = parameters["spin_2"]
    delta = (1 - mass_ratio) / (1 + mass_ratio)
    chi_eff = (spin_1 + mass_ratio * spin_2) / (1 + mass_ratio)
    chi_a = (spin_1 - spin_2) / 2
    return np.stack([delta, chi_eff, chi_a, np.log(parameters["chirp_mass"])], axis=-1)


def from_intrinsic_parameters(intrinsic_parameters: np.ndarray) -> dict[str, np.ndarray]:
    """Return the chirp mass, mass ratio and spins, each of shape (n,), for `intrinsic_parameters`, shape (n, 4)."""
    delta, chi_eff, chi_a, log_chirp_mass = intrinsic_parameters.T
    return {
        "chirp_mass": np.exp(log_chirp_mass),
        "mass_ratio": (1 - delta) / (1 + delta),
        "spin_1": chi_eff + (1 - delta) * chi_a,
        "spin_2": chi_eff - (1 + delta) * chi_a,
    }


def compute_component_masses(intrinsic_parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the primary and secondary masses, in solar masses, for `intrinsic_parameters`, shape (n, 4)."""
    delta = intrinsic_parameters[:, 0]
    eta = (1 - delta**2) / 4
    total_mass = from_intrinsic_parameters(intrinsic_parameters)["chirp_mass"] * eta**-0.6
    return total_mass * (1 + delta) / 2, total_mass * (1 - delta) / 2


def compute_waveforms(intrinsic_parameters: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return h+ of face-on binaries at 1 Mpc.

    LAL's zero of time is up to minutes from the peak, depending on the spins. It is moved to the peak by removing
    the derivative of the phase at the peak frequency.

    Parameters
    ----------
    intrinsic_parameters : ndarray, shape (n, 4)
    frequencies : ndarray, shape (m,)
        In Hz.

    Returns
    -------
    ndarray of complex, shape (n, m)
        Strain per Hz.
    """
    parameters = from_intrinsic_parameters(intrinsic_parameters)
    spins = np.clip([parameters["spin_1"], parameters["spin_2"]], -1, 1)
    binaries = np.column_stack([*compute_component_masses(intrinsic_parameters), *spins])
    # The first and last entries of the sequence bracket each binary's peak frequency.
    sequence = lal.CreateREAL8Sequence(len(frequencies) + 2)
    sequence_values = sequence.data
    sequence_values[1:-1] = frequencies
    waveforms = np.empty((len(binaries), sequence.length), complex)
    peak_frequencies = np.empty((len(binaries), 1))
    for index, (mass_1, mass_2, spin_1, spin_2) in enumerate(binaries.tolist()):
        peak_frequency = lalsimulation.IMRPhenomDGetPeakFreq(mass_1, mass_2, spin_1, spin_2)
        peak_frequencies[index] = peak_frequency
        sequence_values[0] = peak_frequency * (1 - _PEAK_FREQUENCY_STEP)
        sequence_values[-1] = peak_frequency * (1 + _PEAK_FREQUENCY_STEP)
        waveforms[index] = lalsimulation.SimIMRPhenomDFrequencySequence(
            sequence,
            0.0,  # the phase at the reference frequency
            peak_frequency,  # the reference frequency
            mass_1 * lal.MSUN_SI,
            mass_2 * lal.MSUN_SI,
            spin_1,
            spin_2,
            1e6 * lal.PC_SI,
            None,
            lalsimulation.NoNRT_V,
        ).data.data
    # d(phase) / d(ln f) at the peak
    phase_slopes = np.angle(waveforms[:, -1:] * waveforms[:, :1].conj()) / (2 * _PEAK_FREQUENCY_STEP)
    return waveforms[:, 1:-1] * np.exp(1j * phase_slopes * (1 - frequencies / peak_frequencies))


def compute_waveforms_and_times(
    intrinsic_parameters: np.ndarray, frequencies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the waveforms, and the stationary-phase times t(f) = -d(phase)/df / (2 pi).

    Parameters
    ----------
    intrinsic_parameters : ndarray, shape (n, 4)
    frequencies : ndarray, shape (m,)
        In Hz.

    Returns
    -------
    waveforms : ndarray of complex, shape (n, m)
        As from `compute_waveforms`.
    emission_times : ndarray, shape (n, m)
        When each frequency is emitted, in s after the peak.
    """
    all_frequencies = np.append(frequencies, frequencies * (1 + _FREQUENCY_STEP))
    waveforms, shifted_waveforms = np.split(compute_waveforms(intrinsic_parameters, all_frequencies), 2, axis=1)
    emission_times = np.angle(waveforms * shifted_waveforms.conj()) / (2 * np.pi * _FREQUENCY_STEP * frequencies)
    return waveforms, emission_times
