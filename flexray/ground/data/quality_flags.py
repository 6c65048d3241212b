"""Check the data-quality and hardware-injection masks of GWOSC's HDF5 files."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import h5py
import numpy as np

from flexray.errors import InputError

__all__ = ["Flag", "check_flags", "read_flags"]

logger = logging.getLogger("flexray")

# Each mask's dataset, and the dataset that names its bits. A bit is 1 where the data are good.
_MASK_DATASETS = {
    "quality/simple/DQmask": "quality/simple/DQShortnames",
    "quality/injections/Injmask": "quality/injections/InjShortnames",
}

# For each value of the case key `accept`: the bits that it covers, and what a cleared bit means. Continuous-wave and
# stochastic injections are normal, and the vetoes of those two searches do not concern transients.
_BLOCKING_BITS = {
    "cat1": (r"DATA|(CBC|BURST)\w*_CAT1", "fails a CAT1 data-quality test, which marks a known detector fault"),
    "hardware_injection": (r"NO_(CBC|BURST|DETCHAR)_HW_INJ", "contains a transient hardware injection"),
}
_WARNING_BITS = r"CBC\w*_CAT2"


@dataclass(frozen=True)
class Flag:
    """The GPS interval, in seconds, from the first to the last cleared sample of the mask bit `name`."""

    name: str
    start: float
    end: float

    def __str__(self) -> str:
        return f"{self.name} is 0 between GPS {self.start:.0f} and {self.end:.0f}"


def read_flags(file: h5py.File, start: float, end: float) -> list[Flag]:
    """Return the mask bits that are cleared anywhere between the GPS times `start` and `end`.

    `file` is an open HDF5 file in GWOSC's layout. If it has no masks, it has no flags.
    """
    flags = []
    for mask_path, names_path in _MASK_DATASETS.items():
        if mask_path not in file:
            continue
        mask = file[mask_path]
        spacing = float(mask.attrs.get("Xspacing", 1))
        times = float(mask.attrs["Xstart"]) + spacing * np.arange(len(mask))
        overlaps = (times < end) & (times + spacing > start)
        values = mask[()].astype(np.int64)
        for bit, name in enumerate(file[names_path].asstr()):
            cleared_times = times[overlaps & ((values >> bit) & 1 == 0)]
            if len(cleared_times):
                flags.append(Flag(name, cleared_times[0], cleared_times[-1] + spacing))
    return flags


def check_flags(flags: Sequence[Flag], accept: Sequence[str], detector_name: str) -> None:
    """Raise `InputError` for a failed CAT1 test or a transient injection, unless `accept` lists it.

    Accepted flags and failed CAT2 tests are logged as warnings.

    Parameters
    ----------
    flags : sequence of Flag
        Those of the analysis segment.
    accept : sequence of str
        The value of the case key `accept`.
    detector_name : str
        Such as "H1".
    """
    subject = f"The analysis segment of {detector_name}"
    problems = {}
    for key, (pattern, meaning) in _BLOCKING_BITS.items():
        if matches := [str(flag) for flag in flags if re.fullmatch(pattern, flag.name)]:
            problems[key] = f"{subject} {meaning} ({'; '.join(matches)})."
    if unaccepted := [problem for key, problem in problems.items() if key not in accept]:
        values = ", ".join(f'"{key}"' for key in problems)
        raise InputError(
            f"{' '.join(unaccepted)} Remove {detector_name} or choose another segment. To analyze these data as they "
            f"are, set accept = [{values}] in [data.{detector_name}]."
        )
    for problem in problems.values():
        logger.warning(f"{problem} The case accepts this.")
    for flag in flags:
        if re.fullmatch(_WARNING_BITS, flag.name):
            logger.warning(f"{subject} fails a CAT2 data-quality test and may contain a glitch ({flag}).")
