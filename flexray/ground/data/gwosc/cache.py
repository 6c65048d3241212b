"""Choose an event's strain files, and cache them with GWOSC's listings so that later runs need no network.

Each event name has one directory. `event.json` fixes the version that the name resolved to, and `DETECTOR-RATEHz.json`
lists the files that GWOSC offers. Every file is written atomically, so concurrent fetches are safe.
"""

from dataclasses import dataclass
from pathlib import Path

from flexray.errors import InputError
from flexray.ground.data.gwosc import client, records
from flexray.ground.data.gwosc.client import EventVersion, RemoteFile

__all__ = [
    "HIGH_RATE",
    "LOW_RATE",
    "StrainRequest",
    "download_missing_files",
    "get_event_version",
    "get_strain_paths",
    "is_covered",
]

LOW_RATE = 4096  # Hz
HIGH_RATE = 16384  # Hz


@dataclass(frozen=True)
class StrainRequest:
    """The strain that one detector needs.

    Attributes
    ----------
    detector : str
        GWOSC's name for the detector.
    rate : int
        The lowest adequate sampling rate, in Hz.
    segment : tuple of float
        GPS start and end of the analysis segment, which the files must cover.
    margin : float
        Seconds of off-source data on each side to fetch from bulk files, where they exist.
    prefer_short_file : bool
        Whether to take the shortest of the event's own files, and not the longest.
    """

    detector: str
    rate: int
    segment: tuple[float, float]
    margin: float
    prefer_short_file: bool


def is_covered(segment: tuple[float, float], spans: list[tuple[float, float]]) -> bool:
    """Return whether the union of the GPS intervals `spans` contains `segment`."""
    covered_until = segment[0]
    for start, end in sorted(spans):
        if start <= covered_until:
            covered_until = max(covered_until, end)
    return covered_until >= segment[1]


def get_event_version(event: str, directory: Path) -> EventVersion:
    """Return the version that `event` resolved to when it was first fetched into `directory`."""
    path = directory / "event.json"
    version = records.read_version(path)
    if version is None:
        version = client.fetch_event_version(event)
        records.write_version(path, version)
    return version


def _fetch_listing(version: EventVersion, request: StrainRequest) -> list[RemoteFile]:
    """List the event's own files, which may be cleaned or recalibrated. If it has none, list the bulk files."""
    other_rate = HIGH_RATE if request.rate == LOW_RATE else LOW_RATE
    for rate in (request.rate, other_rate):
        files = client.fetch_event_files(version, request.detector, rate)
        if files and rate < request.rate:
            raise InputError(
                f"{version.name} has only {rate} Hz strain from {request.detector}, but the band needs {request.rate} "
                f"Hz strain. Set sampling_frequency to at most {rate} Hz, and lower maximum_frequency."
            )
        if files:
            return files
    return client.fetch_bulk_files(version, request.detector, request.rate)


def _select_files(listing: list[RemoteFile], request: StrainRequest) -> list[RemoteFile]:
    """Return the files to read, or an empty list if they do not cover the segment."""
    start, end = request.segment
    event_files = [file for file in listing if not file.is_bulk and file.start <= start and end <= file.end]
    if event_files:
        choose = min if request.prefer_short_file else max
        return [choose(event_files, key=lambda file: file.end - file.start)]
    files = [file for file in listing if file.start < end + request.margin and start - request.margin < file.end]
    files.sort(key=lambda file: file.start)
    return files if is_covered(request.segment, [(file.start, file.end) for file in files]) else []


def _is_cached(file: RemoteFile, detector: str, directory: Path) -> bool:
    return client.read_strain_span(directory / file.name, detector, file.rate) == (file.start, file.end)


def download_missing_files(files: list[RemoteFile], detector: str, directory: Path) -> None:
    """Download those `files` of `detector` that are absent from `directory`, or are damaged there."""
    for file in files:
        if not _is_cached(file, detector, directory):
            client.download_strain(file, detector, directory / file.name)


def get_strain_paths(
    version: EventVersion, request: StrainRequest, directory: Path, previous_paths: list[Path]
) -> list[Path]:
    """Return the files that satisfy `request`, downloading those that are absent or damaged.

    Parameters
    ----------
    version : EventVersion
    request : StrainRequest
    directory : Path
        The event's cache directory.
    previous_paths : list of Path
        Valid files that a format-1 cache holds for this request. If GWOSC confirms them, no adjacent file is added,
        so that an interrupted run resumes with the same PSD estimate.
    """

    def select_files(listing: list[RemoteFile]) -> list[RemoteFile]:
        files = _select_files(listing, request)
        confirmed = [file for file in files if directory / file.name in previous_paths]
        return confirmed if 0 < len(confirmed) == len(previous_paths) else files

    listing_path = directory / f"{request.detector}-{request.rate}Hz.json"
    files = select_files(records.read_listing(listing_path) or [])
    if not (files and all(_is_cached(file, request.detector, directory) for file in files)):
        listing = _fetch_listing(version, request)
        files = select_files(listing)
        if not files:
            spans = ", ".join(f"{file.start} to {file.end}" for file in listing)
            raise InputError(
                f"GWOSC has no strain from {request.detector} for {version.name} that covers GPS "
                f"{request.segment[0]:.3f} to {request.segment[1]:.3f} (its files cover: {spans or 'nothing'}). "
                "Check trigger_time and duration, or list only the other detectors in [data]."
            )
        download_missing_files(files, request.detector, directory)
        records.write_listing(listing_path, listing)
    return [directory / file.name for file in files]
