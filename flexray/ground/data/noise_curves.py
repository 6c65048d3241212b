"""Read a noise curve from a user's table or from bilby's collection."""

import re
from pathlib import Path

import bilby
import numpy as np

from flexray.errors import InputError, validate_choices
from flexray.storage.text_files import read_numbers

__all__ = ["PLAUSIBLE_RANGES", "find_detector_names", "find_named_curve", "read_curve"]

# Bounds on the in-band median of any ground-based detector's ASD, in 1/sqrt(Hz), and PSD, in 1/Hz.
PLAUSIBLE_RANGES = {"asd": (1e-27, 1e-17), "psd": (1e-54, 1e-34)}

_CURVE_SUFFIX = re.compile(r"_[ap]sd(\.txt)?$")
_DETECTOR_PATTERNS = {
    "H1": "H1|Hanford",
    "L1": "L1|Livingston",
    "V1": "V1|Virgo",
    "K1": "K1|KAGRA",
    "GEO600": "G1|GEO",
}


def find_named_curve(name: str) -> tuple[Path, str]:
    """Return the file of bilby's noise curve `name`, and whether it is an "asd" or a "psd"."""
    directory = Path(bilby.gw.detector.__file__).parent / "noise_curves"
    paths = [path for path in sorted(directory.glob("*_[ap]sd.txt")) if "lisa" not in path.name]
    files = {_CURVE_SUFFIX.sub("", path.name): path for path in paths}
    name = _CURVE_SUFFIX.sub("", name)
    validate_choices([name], files, "one of bilby's noise curves")
    kind = files[name].stem.rpartition("_")[2]
    return files[name], kind


def find_detector_names(text: str) -> list[str]:
    """Return the detectors that `text` mentions, in order of appearance."""
    matches = {name: re.search(pattern, text, re.IGNORECASE) for name, pattern in _DETECTOR_PATTERNS.items()}
    return [name for _, name in sorted((match.start(), name) for name, match in matches.items() if match)]


def _read_columns(path: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the column of frequencies, and the column of noise for the detector `name`."""
    header, table = read_numbers(path, f"noise curve of {name}")
    if table.shape[1] == 2:
        return table[:, 0], table[:, 1]
    names = find_detector_names(header)
    if name not in names or len(names) != table.shape[1] - 1:
        raise InputError(
            f"The noise curve {path} has {table.shape[1]} columns, and no header that shows which is {name}'s. "
            "Give two columns, with decimal points, or a header such as '# frequency H1 L1'."
        )
    return table[:, 0], table[:, 1 + names.index(name)]


def read_curve(path: Path, kind: str, name: str, frequencies: np.ndarray, in_band: np.ndarray) -> np.ndarray:
    """Read a detector's noise curve, and interpolate it as a PSD.

    Parameters
    ----------
    path : Path
        A table of frequency and noise, or the GWTC layout with a column for each detector.
    kind : {"asd", "psd"}
    name : str
        The detector, such as "H1".
    frequencies : ndarray of shape (frequency_count,)
        In Hz.
    in_band : bool ndarray of shape (frequency_count,)
        Where the curve must be valid.

    Returns
    -------
    ndarray of shape (frequency_count,)
        In 1/Hz, and infinite where the curve is invalid outside the band.
    """
    file_frequencies, values = _read_columns(path, name)
    order = np.argsort(file_frequencies, kind="stable")
    file_frequencies = file_frequencies[order]
    values = values[order]
    band = frequencies[in_band]
    if not (file_frequencies[0] <= band[0] + 1e-6 and file_frequencies[-1] >= band[-1] - 1):
        raise InputError(
            f"The noise curve of {name} covers {file_frequencies[0]:g} to {file_frequencies[-1]:g} Hz, but the band "
            f"is {band[0]:g} to {band[-1]:g} Hz. Narrow minimum_frequency and maximum_frequency, or give a wider curve."
        )
    psd = np.interp(frequencies, file_frequencies, np.abs(values) * values if kind == "asd" else values)
    is_valid = np.isfinite(psd) & (psd > 0)
    is_invalid = ~is_valid & in_band
    if is_invalid.any():
        raise InputError(
            f"The noise curve of {name} is not a positive number at {frequencies[is_invalid][0]:g} Hz. "
            f"Correct {path}, or add a notch."
        )
    median = float(np.median(np.interp(band, file_frequencies, values)))
    apparent_kind = next((key for key, (low, high) in PLAUSIBLE_RANGES.items() if low < median < high), None)
    if apparent_kind != kind:
        remedy = (
            f"It holds the {apparent_kind.upper()}: use the key {apparent_kind}."
            if apparent_kind
            else "Check its units."
        )
        raise InputError(
            f"{path} is given as the {kind.upper()} of {name}, but its values are near {median:.0e}. {remedy}"
        )
    return np.where(is_valid, psd, np.inf)
