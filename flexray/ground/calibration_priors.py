"""Priors on the calibration spline nodes of a case's detectors."""

from pathlib import Path

import numpy as np
from bilby.core.prior import Gaussian, Prior
from scipy.interpolate import CubicSpline

from flexray.errors import InputError
from flexray.ground.config import GroundCase
from flexray.storage.text_files import read_numbers

__all__ = ["get_calibration_priors", "read_envelope_priors"]

_ENVELOPE_COLUMN_COUNT = 7
_MAX_AMPLITUDE_DEVIATION = 0.9  # from 1; a larger one suggests that the columns are not those of an envelope
_MIN_FREQUENCY_TOLERANCE = 1e-6  # Hz
_MAX_FREQUENCY_TOLERANCE = 1.0  # Hz


def _read_envelope(path: Path, detector_name: str, band: tuple[float, float]) -> np.ndarray:
    """Return the envelope's rows of positive frequency, after checking its format and that it covers `band`."""
    _, table = read_numbers(path, f"calibration envelope of {detector_name}")
    frequencies = table[:, 0]
    is_envelope = (
        table.shape[1] == _ENVELOPE_COLUMN_COUNT
        and (np.diff(frequencies) > 0).all()
        and (abs(table[:, 1] - 1) < _MAX_AMPLITUDE_DEVIATION).all()
    )
    if not is_envelope:
        raise InputError(
            f"{path} is not a calibration envelope. It needs seven columns: increasing frequency in Hz, then amplitude "
            "(near 1) and phase in radians at the median, at -1 sigma and at +1 sigma."
        )
    if frequencies[0] > band[0] + _MIN_FREQUENCY_TOLERANCE or frequencies[-1] < band[1] - _MAX_FREQUENCY_TOLERANCE:
        raise InputError(
            f"The calibration envelope of {detector_name} covers {frequencies[0]:g} to {frequencies[-1]:g} Hz, but the "
            f"band is {band[0]:g} to {band[1]:g} Hz. Narrow the band, or give a wider envelope."
        )
    return table[frequencies > 0]


def read_envelope_priors(
    path: Path, *, detector_name: str, band: tuple[float, float], node_count: int, correction_type: str
) -> dict[str, Prior]:
    """Read a calibration envelope, and return the Gaussian priors that bilby derives from it.

    Parameters
    ----------
    path : Path
        A text file with the columns frequency, then amplitude and phase at the median, at -1 sigma and at +1 sigma.
    detector_name : str
    band : tuple of 2 floats
        The frequencies of the first and last node, in Hz. The nodes are spaced logarithmically.
    node_count : int
    correction_type : {"data", "template"}
        What the envelope multiplies. An envelope for the data is inverted.

    Returns
    -------
    dict of Prior
        For each node, the priors on the relative amplitude error and on the phase error in radians.
    """
    table = _read_envelope(path, detector_name, band)
    sign = -1 if correction_type == "data" else 1
    envelopes = {"amplitude": table[:, 1::2].T ** sign - 1, "phase": sign * table[:, 2::2].T}
    log_node_frequencies = np.log(np.geomspace(*band, node_count))
    priors = {}
    for quantity, (median, lower, upper) in envelopes.items():
        spline = CubicSpline(np.log(table[:, 0]), np.column_stack([median, abs(upper - lower) / 2]))
        for node, (mean, sigma) in enumerate(spline(log_node_frequencies)):
            priors[f"recalib_{detector_name}_{quantity}_{node}"] = Gaussian(float(mean), float(sigma))
    return priors


def get_calibration_priors(case: GroundCase) -> dict[str, Prior]:
    """Return the priors on the spline nodes of every calibrated detector of `case`, by parameter name."""
    priors: dict[str, Prior] = {}
    for name, detector in case.detectors.items():
        node_count = detector.calibration_nodes or 0
        if detector.calibration and detector.calibration_corrects:
            priors |= read_envelope_priors(
                detector.calibration,
                detector_name=name,
                band=case.data.get_band(detector),
                node_count=node_count,
                correction_type=detector.calibration_corrects,
            )
            continue
        sigmas = {"amplitude": detector.calibration_amplitude_sigma, "phase": detector.calibration_phase_sigma}
        for quantity, sigma in sigmas.items():
            priors |= {f"recalib_{name}_{quantity}_{node}": Gaussian(0.0, sigma) for node in range(node_count)}
    return priors
