"""The circular polarizations of a binary's dominant mode, for detectors on the ground and in space."""

from typing import Any

import numpy as np

__all__ = ["compute_circular_amplitudes"]


def compute_circular_amplitudes(cos_inclination: Any, psi: Any) -> tuple[Any, Any]:
    """Return (1 ± cos(inclination))² exp(±2i psi) / 4. numba can compile this for scalars.

    Parameters
    ----------
    cos_inclination : float or ndarray
    psi : float or ndarray
        The polarization angle, in radians.

    Returns
    -------
    right, left : complex or ndarray of complex
        The amplitudes of the right-handed and left-handed polarizations.
    """
    rotation = np.exp(2j * psi)
    return rotation * ((1 + cos_inclination) ** 2 / 4), rotation.conjugate() * ((1 - cos_inclination) ** 2 / 4)
