"""The arm length and noise of a triangular detector, and the fit to the Galaxy's confusion noise."""

from dataclasses import dataclass

import numpy as np

from flexray.space.detector.constants import SPEED_OF_LIGHT
from flexray.space.detector.orbit import DEFAULT_ORBIT, AnalyticOrbit

__all__ = ["CONFUSION_YEARS", "DETECTORS", "Constellation"]

# Liu et al. 2023 (PRD 107, 064021), for Taiji: ln S as a polynomial in ln(f / mHz), by years of observation.
_CONFUSION_COEFFICIENTS = {
    0.5: (-85.3498, -2.64899, -0.0699707, -0.478447, -0.334821, 0.0658353),
    1.0: (-85.4336, -2.46276, -0.183175, -0.884147, -0.427176, 0.128666),
    2.0: (-85.3919, -2.69735, -0.749294, -1.15302, -0.302761, 0.175521),
    4.0: (-85.5448, -3.23671, -1.64187, -1.14711, 0.0325887, 0.187854),
}
_MIN_CONFUSION_FREQUENCY = 1e-4  # Hz; below it, S is constant
_MAX_CONFUSION_FREQUENCY = 1e-2  # Hz; above it, S is zero
CONFUSION_YEARS = (0.0, *_CONFUSION_COEFFICIENTS)


def _compute_confusion_strain_psd(frequencies: np.ndarray, years: float) -> np.ndarray:
    log_frequencies = np.log(np.clip(frequencies, _MIN_CONFUSION_FREQUENCY, _MAX_CONFUSION_FREQUENCY) / 1e-3)
    psd = np.exp(np.polynomial.polynomial.polyval(log_frequencies, _CONFUSION_COEFFICIENTS[years]))
    return np.where(frequencies < _MAX_CONFUSION_FREQUENCY, psd, 0.0)


@dataclass(frozen=True)
class Constellation:
    """Three spacecraft with equal arms.

    Attributes
    ----------
    arm_length : float
        In m.
    displacement_noise : float
        The amplitude spectral density of the optical metrology noise, in m/√Hz.
    acceleration_noise : float
        The amplitude spectral density of the test-mass noise, in m/s²/√Hz.
    orbit : AnalyticOrbit
    """

    arm_length: float
    displacement_noise: float
    acceleration_noise: float
    orbit: AnalyticOrbit = DEFAULT_ORBIT

    def compute_psd(self, frequencies: np.ndarray, confusion_years: float = 0.0) -> np.ndarray:
        """Return the one-sided noise PSD of first-generation TDI A or E, in fractional frequency.

        With w = 2 pi f L / c and the strain PSD S of the confusion noise, it is::

            sin² w [8 (2 + cos w) S_optical + 16 (3 + 2 cos w + cos 2w) S_test_mass + 7.2 w² S / (1 + 0.6 w²)]

        Parameters
        ----------
        frequencies : ndarray
            In Hz.
        confusion_years : float
            One of `CONFUSION_YEARS`: the observation time after which bright Galactic binaries have been removed.
            0 means no confusion noise.

        Returns
        -------
        ndarray
            In 1/Hz, with the shape of `frequencies`.
        """
        angular_frequencies = 2 * np.pi * frequencies
        arm_phase = angular_frequencies * self.arm_length / SPEED_OF_LIGHT
        optical_psd = (self.displacement_noise * angular_frequencies / SPEED_OF_LIGHT) ** 2
        optical_psd = optical_psd * (1 + (2e-3 / frequencies) ** 4)
        test_mass_psd = (self.acceleration_noise / (angular_frequencies * SPEED_OF_LIGHT)) ** 2
        test_mass_psd = test_mass_psd * (1 + (4e-4 / frequencies) ** 2) * (1 + (frequencies / 8e-3) ** 4)
        optical_term = (2 + np.cos(arm_phase)) * optical_psd
        test_mass_term = 2 * (3 + 2 * np.cos(arm_phase) + np.cos(2 * arm_phase)) * test_mass_psd
        psd = 8 * (optical_term + test_mass_term)
        if confusion_years:
            strain_psd = _compute_confusion_strain_psd(frequencies, confusion_years)
            psd = psd + 7.2 * arm_phase**2 * strain_psd / (1 + 0.6 * arm_phase**2)
        return np.sin(arm_phase) ** 2 * psd


DETECTORS = {
    "Taiji": Constellation(arm_length=3e9, displacement_noise=8e-12, acceleration_noise=3e-15),
    "LISA": Constellation(arm_length=2.5e9, displacement_noise=15e-12, acceleration_noise=3e-15),
}
