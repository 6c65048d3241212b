"""The initial phases of the analytic orbit, as a case or a data file states them."""

import math
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from flexray.errors import InputError

__all__ = ["DEFAULT_ORBIT", "ORBIT_REMEDY", "AnalyticOrbit", "parse_orbit"]

ORBIT_REMEDY = (
    'Give orbit = "analytic", initial_longitude (the ecliptic longitude of the constellation at mission time 0) and '
    "initial_rotation (the phase of spacecraft 1 in the triangle), both in radians. docs/taiji.md defines them."
)

_KIND = "analytic"
# In radians. It exceeds the rounding error of float32, and moves the constellation by only 0.5 light milliseconds.
_PHASE_TOLERANCE = 1e-6


class AnalyticOrbit(NamedTuple):
    """The equal-arm orbit of Cornish and Rubbo (2003). It is a named tuple so that numba accepts it.

    Attributes
    ----------
    initial_longitude : float
        Their kappa, in radians: the center is at ecliptic longitude `2 pi t / year + initial_longitude`.
    initial_rotation : float
        Their lambda, in radians: spacecraft `i` is farthest south of the ecliptic when the center is at longitude
        `2 pi (i - 1) / 3 + initial_rotation`.
    """

    initial_longitude: float
    initial_rotation: float

    def __str__(self) -> str:
        return f"initial_longitude = {self.initial_longitude!r}, initial_rotation = {self.initial_rotation!r}"

    def is_close(self, other: AnalyticOrbit) -> bool:
        """Return whether both phases equal those of `other`, modulo 2 pi."""
        differences = (math.remainder(first - second, math.tau) for first, second in zip(self, other, strict=True))
        return all(abs(difference) <= _PHASE_TOLERANCE for difference in differences)

    def to_entries(self) -> dict[str, str | float]:
        """Return the keys of [data], and the attributes of a data file, that state this orbit."""
        return {"orbit": _KIND, "initial_longitude": self.initial_longitude, "initial_rotation": self.initial_rotation}


DEFAULT_ORBIT = AnalyticOrbit(initial_longitude=0.0, initial_rotation=0.0)


def parse_orbit(entries: Mapping[str, Any], source: str) -> AnalyticOrbit | None:
    """Return the orbit that `entries` state, or None if they have none of its keys.

    Parameters
    ----------
    entries : mapping
        The keys of [data], or the attributes of an HDF5 file. A value of None counts as absent.
    source : str
        The origin of `entries`, for error messages.

    Returns
    -------
    AnalyticOrbit or None
    """
    keys = DEFAULT_ORBIT.to_entries()
    missing_keys = [key for key in keys if entries.get(key) is None]
    if len(missing_keys) == len(keys):
        return None
    kind = entries.get("orbit", _KIND)
    # h5py returns a fixed-length string as bytes.
    if kind is not None and not (isinstance(kind, str | bytes) and kind in (_KIND, _KIND.encode())):
        raise InputError(f"orbit = {reprlib.repr(kind)} in {source} is not supported. {ORBIT_REMEDY}")
    if missing_keys:
        raise InputError(f"The orbit in {source} lacks {' and '.join(missing_keys)}. {ORBIT_REMEDY}")
    return AnalyticOrbit(
        initial_longitude=_parse_phase("initial_longitude", entries["initial_longitude"], source),
        initial_rotation=_parse_phase("initial_rotation", entries["initial_rotation"], source),
    )


def _parse_phase(name: str, value: object, source: str) -> float:
    if not isinstance(value, Real) or not abs(float(value)) <= math.tau + _PHASE_TOLERANCE:
        raise InputError(
            f"{name} in {source} must be one number from -2 pi to 2 pi radians, not {value}. "
            "If it is in degrees, multiply it by pi / 180."
        )
    return float(value)
