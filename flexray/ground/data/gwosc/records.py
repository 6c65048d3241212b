"""The JSON records in which the cache stores GWOSC's responses."""

from pathlib import Path

from flexray.errors import InputError
from flexray.ground.data.gwosc.client import EventVersion, RemoteFile
from flexray.storage.files import translate_write_errors
from flexray.storage.formats import read_json, write_json

__all__ = ["read_listing", "read_version", "write_listing", "write_version"]

# For each stored key, the attribute that it holds.
_VERSION_ATTRIBUTES = {"name": "name", "trigger_time": "trigger_time", "detectors": "detectors", "run": "run"}
_FILE_ATTRIBUTES = {"url": "url", "start": "start", "end": "end", "rate": "rate", "is_bulk": "is_bulk"}


def _write_record(path: Path, record: dict[str, object]) -> None:
    with translate_write_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, record)


def read_version(path: Path) -> EventVersion | None:
    """Return the event version stored at `path`, or None if the file is absent or damaged."""
    try:
        entry = read_json(path)["version"]
        return EventVersion(**{attribute: entry[key] for key, attribute in _VERSION_ATTRIBUTES.items()})
    except InputError, KeyError, TypeError:
        return None


def write_version(path: Path, version: EventVersion) -> None:
    """Store `version` at `path`, creating its directory if needed."""
    entry = {key: getattr(version, attribute) for key, attribute in _VERSION_ATTRIBUTES.items()}
    _write_record(path, {"version": entry})


def read_listing(path: Path) -> list[RemoteFile] | None:
    """Return the list of remote files stored at `path`, or None if the file is absent or damaged."""
    try:
        return [
            RemoteFile(**{attribute: entry[key] for key, attribute in _FILE_ATTRIBUTES.items()})
            for entry in read_json(path)["files"]
        ]
    except InputError, KeyError, TypeError:
        return None


def write_listing(path: Path, files: list[RemoteFile]) -> None:
    """Store the list of remote `files` at `path`, creating its directory if needed."""
    entries = [{key: getattr(file, attribute) for key, attribute in _FILE_ATTRIBUTES.items()} for file in files]
    _write_record(path, {"files": entries})
