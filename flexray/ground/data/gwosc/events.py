"""Replace the `event` of a case's [data] table with a trigger time and cached strain files from GWOSC."""

import logging
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.ground.data.gwosc.cache import (
    HIGH_RATE,
    LOW_RATE,
    StrainRequest,
    get_event_version,
    get_strain_paths,
    is_covered,
)
from flexray.ground.data.gwosc.client import GwoscUnavailableError, get_detector_prefix, read_strain_span
from flexray.ground.data.tables import Data, Detector, parse_data_table
from flexray.storage.cache import get_cache_directory
from flexray.storage.formats import read_json

__all__ = ["OFF_SOURCE_SEGMENTS", "get_low_rate_limit", "resolve_event"]

logger = logging.getLogger("flexray")

OFF_SOURCE_SEGMENTS = 16  # segment durations on each side from which the PSD is estimated

_SHORT_DURATIONS = (1, 2, 4)  # seconds; a 32 s file leaves too little off-source data around a longer segment
_BULK_FILE_DURATION = 4096  # seconds; bulk files start at multiples of this


@dataclass(frozen=True)
class _Format1Cache:
    """The valid files, by detector, that a cache record with no event version lists, and their rate in Hz."""

    trigger_time: float | None = None
    rate: int = LOW_RATE
    paths: dict[str, list[Path]] = field(default_factory=dict)
    spans: dict[str, list[tuple[float, float]]] = field(default_factory=dict)


def get_low_rate_limit(name: str) -> float:
    """Return the frequency in Hz above which GWOSC's anti-aliasing filter corrupts the 4096 Hz strain of `name`."""
    return {"K1": 1500.0, "GEO600": 1600.0}.get(name, 1700.0)


def _build_request(name: str, detector: Detector, data: Data) -> StrainRequest:
    start = data.start_time + detector.time_slide
    times = [start, start + data.duration]
    if data.psd_duration and not detector.has_noise_curve:
        times += [start + offset for offset in data.psd_interval]
    needs_high_rate = data.sampling_frequency > LOW_RATE or data.get_band(detector)[1] > get_low_rate_limit(name)
    needs_high_rate |= data.conditioning == "bilby_pipe"  # it always resamples the 16384 Hz strain
    return StrainRequest(
        detector=get_detector_prefix(name),
        rate=HIGH_RATE if needs_high_rate else LOW_RATE,
        segment=(min(times), max(times)),
        margin=min(OFF_SOURCE_SEGMENTS * data.duration, _BULK_FILE_DURATION),
        prefer_short_file=data.duration in _SHORT_DURATIONS,
    )


def _read_format_1_cache(directory: Path, names: list[str], data: Data) -> _Format1Cache:
    """Read the record for the detectors `names`. It may list an error page, or a bulk file in place of the event's."""
    file_duration = 32 if data.duration in _SHORT_DURATIONS else 4096
    rate = HIGH_RATE if data.sampling_frequency in (8192, 16384) else LOW_RATE
    record_name = "-".join([*sorted(names), str(file_duration), str(rate)])
    try:
        record = read_json(directory / f"{record_name}.json")
        cache = _Format1Cache(trigger_time=float(record["trigger_time"]), rate=rate)
        for name, file_names in record["files"].items():
            paths = [directory / file_name for file_name in file_names]
            cache.spans[name] = [span for path in paths if (span := read_strain_span(path, name, rate))]
            cache.paths[name] = paths if len(cache.spans[name]) == len(paths) else []
    except AttributeError, InputError, KeyError, TypeError, ValueError:  # absent or damaged
        return _Format1Cache()
    return cache


def _is_usable_offline(cache: _Format1Cache, event: str) -> bool:
    """Return whether `cache` can be trusted without GWOSC.

    A bulk file that was cached for a specific version may replace cleaned files, which only GWOSC's listing reveals.
    """
    has_bulk_file = any(
        start % _BULK_FILE_DURATION == 0 and end - start == _BULK_FILE_DURATION
        for spans in cache.spans.values()
        for start, end in spans
    )
    return bool(cache.paths) and all(cache.paths.values()) and not (has_bulk_file and "-v" in event)


def _fetch_event_strain(
    event: str, data: Data, detectors: dict[str, Detector], cache: _Format1Cache, *, has_trigger_time: bool
) -> tuple[dict[str, Any], dict[str, list[Path]]]:
    """Return the keys that the event adds to [data], and each detector's strain files."""
    directory = _get_event_directory(event)
    version = get_event_version(event, directory)
    if not has_trigger_time:
        data = replace(data, trigger_time=version.trigger_time)
    event_detectors = {"GEO600" if name == "G1" else name: Detector() for name in version.detectors}
    paths = {}
    for name, detector in (detectors or event_detectors).items():
        if detector.strain:
            paths[name] = detector.strain
            continue
        request = _build_request(name, detector, data)
        previous_paths = []
        if cache.paths.get(name) and is_covered(request.segment, cache.spans[name]):
            previous_paths = cache.paths[name]
            request = replace(request, rate=cache.rate)
        paths[name] = get_strain_paths(version, request, directory, previous_paths)
    return {"trigger_time": data.trigger_time, "event": version.name}, paths


def _get_event_directory(event: str) -> Path:
    return get_cache_directory() / "gwosc" / event


def resolve_event(table: dict[str, Any]) -> dict[str, Any]:
    """Complete a [data] table from its `event`, downloading the strain unless it is cached.

    Parameters
    ----------
    table : dict
        The parsed TOML of [data]. If it has no detector's table, the event's detectors are used.

    Returns
    -------
    dict
        A copy with `trigger_time` and each detector's `strain` added where they are absent, and with `event` set to
        the resolved version, such as "GW170817-v2".
    """
    event = table["event"]
    if not (isinstance(event, str) and re.fullmatch(r"\w[\w-]{0,99}", event)):
        raise InputError(
            f'In [data], event must be a name such as "GW150914" or "GW170817-v2", not {event!r}. Correct the value.'
        )
    # Validate the table before any download, with a placeholder for the event's trigger time.
    data, detectors = parse_data_table({"trigger_time": 0} | table, Path())
    directory = _get_event_directory(event)
    cache = _read_format_1_cache(directory, list(detectors), data)
    try:
        event_keys, paths = _fetch_event_strain(event, data, detectors, cache, has_trigger_time="trigger_time" in table)
    except GwoscUnavailableError as error:
        if not _is_usable_offline(cache, event):
            raise InputError(
                f"{error} The cache has no verified strain for {event}. Try again later, or run `flexray check` on a "
                f"machine that has a network and shares {directory}. Or download the event's HDF5 strain "
                "files, and give trigger_time and strain in place of event."
            ) from error
        logger.warning(f"{error} Using the cached strain of {event}, whose version was not recorded.")
        event_keys = {"trigger_time": table.get("trigger_time", cache.trigger_time)}
        paths = cache.paths

    user_keys = {key: value for key, value in table.items() if not isinstance(value, dict)}
    user_tables = {name.upper(): value for name, value in table.items() if isinstance(value, dict)}
    detector_tables = {name: {"strain": list(map(str, paths[name]))} | user_tables.get(name, {}) for name in paths}
    return user_keys | event_keys | detector_tables
