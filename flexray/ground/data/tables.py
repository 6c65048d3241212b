"""The table [data] of a ground-based case, and the table of each detector in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from flexray.config.field_types import CasePath, Choice, Integer, Number, OneOrMore, Pair
from flexray.config.table import Table
from flexray.errors import InputError, validate_choices

__all__ = ["CALIBRATION_NODE_COUNTS", "Data", "Detector", "parse_data_table"]

CALIBRATION_NODE_COUNTS = range(4, 21)

_DETECTOR_NAMES = ("H1", "L1", "V1", "K1", "A1", "GEO600", "CE", "NEMO")
_MAX_DURATION = 2048  # seconds
_MAX_SAMPLING_FREQUENCY = 16384  # Hz
_MAX_GPS_TIME = 2.1e9  # seconds; LAL stores them as a signed 32-bit integer
_DEFAULT_BAND_FRACTION = 0.4375  # of the sampling frequency; open data are filtered near the Nyquist frequency

_Frequency = Annotated[float, Number(gt=0, unit="Hz")]
_Notch = Annotated[tuple[Annotated[float, Number()], Annotated[float, Number()]], Pair("a pair [low, high] in Hz")]
_NodeCount = Annotated[int, Integer(ge=min(CALIBRATION_NODE_COUNTS), le=max(CALIBRATION_NODE_COUNTS))]


@dataclass(frozen=True)
class Detector(Table):
    """A detector's table, such as [data.H1].

    Attributes
    ----------
    strain : list of Path
        The strain files. If there are none, the data are simulated.
    channel : str or None
        The channel in `strain`. With no `strain`, "GWOSC" selects open data by GPS time.
    asd, psd : Path or None
        A table of the noise, in 1/sqrt(Hz) or 1/Hz.
    curve : str or None
        The name of one of bilby's noise curves.
    minimum_frequency, maximum_frequency : float or None
        In Hz. They override those of [data].
    notches : list of tuple of float
        Frequency intervals to exclude, in Hz.
    calibration : Path or None
        The calibration envelope.
    calibration_nodes : int or None
        The number of nodes of the calibration spline.
    calibration_corrects : {"data", "template"} or None
        What the envelope's factor multiplies.
    calibration_amplitude_sigma, calibration_phase_sigma : float or None
        Constant uncertainties in place of an envelope, as a fraction and in radians.
    time_slide : float
        Seconds added to the time at which the strain is read.
    accept : list of {"cat1", "hardware_injection"}
        The data-quality flags that do not stop the analysis.
    """

    strain: Annotated[list[CasePath], OneOrMore()] = field(default_factory=list)
    channel: str | None = None
    asd: CasePath | None = None
    psd: CasePath | None = None
    curve: str | None = None
    minimum_frequency: _Frequency | None = None
    maximum_frequency: _Frequency | None = None
    notches: list[_Notch] = field(default_factory=list)
    calibration: CasePath | None = None
    calibration_nodes: _NodeCount | None = None
    calibration_corrects: Annotated[str, Choice(("data", "template"))] | None = None
    calibration_amplitude_sigma: Annotated[float, Number(gt=0)] | None = None
    calibration_phase_sigma: Annotated[float, Number(gt=0, unit="rad")] | None = None
    time_slide: Annotated[float, Number(unit="s")] = 0.0
    accept: list[Annotated[str, Choice(("cat1", "hardware_injection"))]] = field(default_factory=list)

    @property
    def has_noise_curve(self) -> bool:
        """Whether the table gives the noise. Otherwise it is estimated from the strain, or is bilby's default."""
        return bool(self.asd or self.psd or self.curve)

    def validate_combination(self) -> None:
        """Reject several noise curves, an empty notch, and an incomplete calibration model."""
        noise_keys = self._list_present_keys("asd", "psd", "curve")
        if len(noise_keys) > 1:
            raise InputError(f"{' and '.join(noise_keys)} each give the noise. Keep only one of asd, psd and curve.")
        for low, high in self.notches:
            if low >= high:
                raise InputError(f"notches has the empty interval [{low:g}, {high:g}] Hz. Write it as [low, high].")
        self._validate_calibration()

    def _list_present_keys(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    def _validate_calibration(self) -> None:
        envelope_keys = ("calibration", "calibration_nodes", "calibration_corrects")
        sigma_keys = ("calibration_amplitude_sigma", "calibration_phase_sigma")
        present_keys = self._list_present_keys(*envelope_keys, *sigma_keys)
        if set(present_keys) in (set(), {*envelope_keys}, {*sigma_keys, "calibration_nodes"}):
            return
        problem = f"the calibration model is incomplete or ambiguous, with {', '.join(present_keys)}"
        if self._list_present_keys(*sigma_keys):
            raise InputError(
                f"{problem}. For a constant uncertainty, give only calibration_amplitude_sigma, "
                "calibration_phase_sigma and calibration_nodes."
            )
        raise InputError(
            f"{problem}. Give three keys: calibration, the envelope's path; calibration_nodes (10 is usual); and "
            'calibration_corrects, "data" or "template". The wrong choice inverts the envelope, so ask its author.'
        )


@dataclass(frozen=True)
class Data(Table):
    """The table [data], without the tables of its detectors. Times are in seconds, and frequencies in Hz.

    Attributes
    ----------
    trigger_time : float
        A GPS time.
    duration : float
        The length of the analysis segment.
    post_trigger_duration : float
        The time from the trigger to the end of the segment.
    roll_off : float
        The length of the Tukey taper at each end of the segment.
    sampling_frequency : float
    minimum_frequency, maximum_frequency : float
        The default band of the detectors; see `get_band`.
    event : str or None
        The name of a GWOSC event.
    time_prior_width : float or None
        The width of a uniform prior, centered on the trigger, on the arrival time at `time_reference`.
    time_reference : str
        "geocent", or the name of a detector.
    conditioning : {"flexray", "bilby_pipe"}
        `flexray.ground.data.conditioning` implements "bilby_pipe", which the remaining keys require.
    resampling_method : {"lal", "gwpy"}
    psd_duration, psd_start_time : float or None
        The interval of strain for Welch's estimate of the PSD; see `psd_interval`.
    psd_fractional_overlap : float
        The overlap of Welch's segments.
    psd_method : {"median", "welch", "bartlett"}
    """

    trigger_time: Annotated[float, Number(ge=0, lt=_MAX_GPS_TIME, unit="GPS seconds")]
    duration: Annotated[float, Number(gt=0, le=_MAX_DURATION, unit="s")]
    post_trigger_duration: Annotated[float, Number(gt=0, unit="s")] = 2.0
    roll_off: Annotated[float, Number(ge=0, unit="s")] = 0.4
    sampling_frequency: Annotated[float, Number(gt=0, le=_MAX_SAMPLING_FREQUENCY, unit="Hz")] = 2048.0
    minimum_frequency: _Frequency = 20.0
    maximum_frequency: _Frequency | None = None
    event: str | None = None
    time_prior_width: Annotated[float, Number(gt=0, unit="s")] | None = None
    time_reference: str = "geocent"
    conditioning: Annotated[str, Choice(("flexray", "bilby_pipe"))] = "flexray"
    resampling_method: Annotated[str, Choice(("lal", "gwpy"))] = "lal"
    psd_duration: Annotated[float, Number(gt=0, le=_MAX_DURATION, unit="s")] | None = None
    psd_start_time: Annotated[float, Number(ge=-_MAX_DURATION, le=_MAX_DURATION, unit="s")] | None = None
    psd_fractional_overlap: Annotated[float, Number(ge=0, lt=1)] = 0.5
    psd_method: Annotated[str, Choice(("median", "welch", "bartlett"))] = "median"

    @property
    def start_time(self) -> float:
        """The GPS time at which the analysis segment starts."""
        return self.trigger_time + self.post_trigger_duration - self.duration

    @property
    def psd_interval(self) -> tuple[float, float]:
        """The start and end of the strain for the PSD estimate, in seconds after `start_time`."""
        duration = self.psd_duration or 0.0
        start = -duration if self.psd_start_time is None else self.psd_start_time
        return start, start + duration

    def get_band(self, detector: Detector) -> tuple[float, float]:
        """Return the minimum and maximum frequency, in Hz, that are analyzed for `detector`."""
        default_maximum = _DEFAULT_BAND_FRACTION * self.sampling_frequency
        minimum = detector.minimum_frequency or self.minimum_frequency
        maximum = detector.maximum_frequency or self.maximum_frequency or default_maximum
        return minimum, maximum

    def validate_combination(self) -> None:
        """Reject times that do not fit the segment, and keys that would have no effect."""
        self._validate_segment()
        self._validate_dependent_keys("time_prior_width", self.time_prior_width is not None, "time_reference")
        self._validate_dependent_keys(
            'conditioning = "bilby_pipe"', self.conditioning == "bilby_pipe", "resampling_method", "psd_duration"
        )
        self._validate_dependent_keys(
            "psd_duration", self.psd_duration is not None, "psd_start_time", "psd_fractional_overlap", "psd_method"
        )
        if self.psd_duration is not None and self.psd_duration < self.duration:
            raise InputError(
                f"psd_duration = {self.psd_duration:g} s is shorter than duration = {self.duration:g} s. Increase it."
            )

    def _validate_segment(self) -> None:
        sample_count = self.duration * self.sampling_frequency
        if sample_count % 2:
            raise InputError(
                f"duration = {self.duration:g} s and sampling_frequency = {self.sampling_frequency:g} Hz give "
                f"{sample_count:.12g} samples. Change one of them, so that the number is an even integer."
            )
        if self.post_trigger_duration >= self.duration:
            raise InputError(
                f"post_trigger_duration = {self.post_trigger_duration:g} s must be below duration = "
                f"{self.duration:g} s. Decrease it, or increase duration."
            )
        if self.roll_off >= min(self.post_trigger_duration, self.duration / 2):
            raise InputError(
                f"roll_off = {self.roll_off:g} s must be below post_trigger_duration, {self.post_trigger_duration:g} "
                f"s, and half the duration, {self.duration / 2:g} s. Decrease it."
            )

    def _validate_dependent_keys(self, requirement: str, is_met: bool, *keys: str) -> None:
        """Raise `InputError` if one of `keys` differs from its default although `requirement` is not met."""
        for key in keys:
            value = getattr(self, key)
            if not is_met and value != getattr(Data, key):
                raise InputError(f"{key} = {value!r} needs {requirement}. Add that, or remove {key}.")


def parse_data_table(table: Mapping[str, Any], base_directory: Path) -> tuple[Data, dict[str, Detector]]:
    """Validate the table [data] and each detector's table in it.

    Parameters
    ----------
    table : mapping
        The parsed TOML. Each nested table is a detector's.
    base_directory : Path
        The directory against which relative paths are resolved.

    Returns
    -------
    data : Data
    detectors : dict of str to Detector
        By upper-case name, in the order of the file.
    """
    detector_tables = {name: value for name, value in table.items() if isinstance(value, dict)}
    data = Data.from_mapping({key: value for key, value in table.items() if key not in detector_tables}, "data")
    validate_choices(map(str.upper, detector_tables), _DETECTOR_NAMES, "a known detector")
    detectors = {}
    for name, detector_table in detector_tables.items():
        if name.upper() in detectors:
            raise InputError(f"[data.{name}] is a second table for {name.upper()}. Keep one table for each detector.")
        detectors[name.upper()] = Detector.from_mapping(detector_table, f"data.{name}", base_directory)
    return data, detectors
