"""A case file for a space-based detector. Its times are in days, as in the Taiji paper."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from flexray.config.case import BaseCase, CaseFile, parse_base_fields
from flexray.config.field_types import CasePath, Choice, Number, resolve_path
from flexray.config.table import Table
from flexray.errors import InputError
from flexray.space.detector.constellation import CONFUSION_YEARS, DETECTORS, Constellation
from flexray.space.detector.orbit import DEFAULT_ORBIT, AnalyticOrbit, parse_orbit

__all__ = ["MAX_REFERENCE_DAY", "SYNTHETIC", "SpaceCase", "SpaceData", "parse_space_case"]

SYNTHETIC = "synthetic"  # the value of `galaxy` that selects a generated catalog
MAX_REFERENCE_DAY = 20_000

_CONSTELLATION_KEYS = ("arm_length", "displacement_noise", "acceleration_noise")
_GROUND_OPTION_DEFAULTS = {"path": "auto", "preset": "default", "first_set": "annealing"}


@dataclass(frozen=True)
class SpaceData(Table):
    """The table [data] of a space-based case.

    Attributes
    ----------
    detector : {"Taiji", "LISA"}
    reference_day : float or None
        The day of the mission from which times count.
    file : Path or None
        The data. If None, they are simulated.
    confusion_years : float
        The years of observation that set the level of the Galactic confusion noise. 0 omits that noise.
    galaxy : str or None
        "synthetic", or the path of a catalog of Galactic binaries to simulate.
    psd : Path or None
        A table of the noise, in place of the detector's model.
    covariance : {"fit", "estimate"} or None
        The source of the noise covariance.
    minimum_frequency : float
        In Hz.
    arm_length, displacement_noise, acceleration_noise : float or None
        In m, m/sqrt(Hz) and m/s^2/sqrt(Hz). They override the values of `detector`.
    flow : Path or None
        A trained flow, in place of the packaged one.
    orbit : str or None
        The kind of orbit. `parse_orbit` validates it, with the next two keys.
    initial_longitude, initial_rotation : float or None
        In radians; see `AnalyticOrbit`.
    """

    detector: Annotated[str, Choice(tuple(DETECTORS), ignore_case=True)]
    reference_day: Annotated[float, Number(ge=0, le=MAX_REFERENCE_DAY, unit="days of the mission")] | None = None
    file: CasePath | None = None
    confusion_years: Annotated[float, Choice(CONFUSION_YEARS)] = 1.0
    galaxy: str | None = None
    psd: CasePath | None = None
    covariance: Annotated[str, Choice(("fit", "estimate"))] | None = None
    minimum_frequency: Annotated[float, Number(ge=0, le=3e-3, unit="Hz")] = 0.0
    arm_length: Annotated[float, Number(ge=5e8, le=4e9, unit="m")] | None = None
    displacement_noise: Annotated[float, Number(ge=1e-14, le=1e-9, unit="m/sqrt(Hz)")] | None = None
    acceleration_noise: Annotated[float, Number(ge=1e-17, le=1e-12, unit="m/s^2/sqrt(Hz)")] | None = None
    flow: CasePath | None = None
    orbit: str | None = None
    initial_longitude: Annotated[float, Number(unit="radians")] | None = None
    initial_rotation: Annotated[float, Number(unit="radians")] | None = None

    def validate_combination(self) -> None:
        """Reject an invalid orbit, and conflicting sources of data or noise."""
        parse_orbit(vars(self), "the case")
        if self.galaxy and self.confusion_years == 0:
            raise InputError(
                f"galaxy = {self.galaxy!r} needs confusion_years above 0, the time in which its bright binaries are "
                "resolved. Increase confusion_years, or remove galaxy."
            )
        if self.galaxy and self.file:
            raise InputError(f"galaxy = {self.galaxy!r} is only for simulated data. Remove galaxy or file.")
        if self.psd and self.covariance:
            raise InputError(f"psd and covariance = {self.covariance!r} each give the noise. Keep only one of them.")

    @property
    def stated_orbit(self) -> AnalyticOrbit | None:
        """The orbit in [data], or None if it states none."""
        return parse_orbit(vars(self), "[data]")

    @property
    def constellation(self) -> Constellation:
        """The detector that [data] describes. A data file may state another orbit."""
        overrides = {key: getattr(self, key) for key in _CONSTELLATION_KEYS if getattr(self, key) is not None}
        return replace(DETECTORS[self.detector], orbit=self.stated_orbit or DEFAULT_ORBIT, **overrides)


@dataclass(frozen=True)
class SpaceCase(BaseCase):
    """A validated case for a space-based detector. It has the attributes of `BaseCase`, and `data`."""

    data: SpaceData


def _validate_case(case: SpaceCase) -> None:
    """Apply the rules that involve several tables, or the directory of the case."""
    if case.data.file and case.injection:
        raise InputError("The case has both a file in [data] and an [injection] to simulate. Remove one of them.")
    if not case.data.file and not case.injection:
        raise InputError("The case has no data. Add either a file in [data], or an [injection] to simulate.")
    if case.injection and case.data.reference_day is None:
        raise InputError("[data] needs reference_day, the day of the mission from which times count. Add it.")
    if case.data.galaxy:
        try:
            resolve_path(case.data.galaxy, case.base_directory)
        except ValueError as error:
            raise InputError(
                f'In [data], galaxy must be "{SYNTHETIC}" or {error}, not {case.data.galaxy!r}. Correct the value.'
            ) from error
    for key, default in _GROUND_OPTION_DEFAULTS.items():
        value = getattr(case.options, key)
        if value != default:
            raise InputError(f"In [sampler], {key} = {value!r} is for detectors on the ground. Remove it.")


def parse_space_case(table: dict[str, Any], base_directory: Path, default_label: str) -> SpaceCase:
    """Validate a space-based case.

    Parameters
    ----------
    table : dict
        The parsed TOML.
    base_directory : Path
        The directory against which relative paths are resolved.
    default_label : str
        The label of a case that has none.

    Returns
    -------
    SpaceCase
    """
    case_file = CaseFile.from_mapping(table)
    case = SpaceCase(
        **parse_base_fields(case_file, base_directory, default_label),
        table=table,
        data=SpaceData.from_mapping(case_file.data, "data", base_directory),
    )
    _validate_case(case)
    return case
