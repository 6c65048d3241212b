"""Query GWOSC's API, and download strain files with retries and validation."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from flexray.errors import InputError
from flexray.storage.files import open_atomic, translate_write_errors

__all__ = [
    "STRAIN_DATASET",
    "EventVersion",
    "GwoscUnavailableError",
    "RemoteFile",
    "download_strain",
    "fetch_bulk_files",
    "fetch_event_files",
    "fetch_event_version",
    "get_detector_prefix",
    "get_host",
    "read_strain_span",
    "translate_errors",
]

logger = logging.getLogger("flexray")

STRAIN_DATASET = "strain/Strain"

_DOWNLOAD_TIMEOUT = 120  # seconds without a byte
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
_CHUNK_SIZE = 2**20  # bytes
_BULK_SEARCH_RADIUS = 8192  # seconds around the event; covers the longest segment and its off-source data


class GwoscUnavailableError(InputError):
    """GWOSC is unreachable or busy, or sent something other than what was requested."""


@dataclass(frozen=True)
class EventVersion:
    """One release of an event, such as "GW170817-v2", with its GPS time, detectors and observing run."""

    name: str
    trigger_time: float
    detectors: list[str]
    run: str | None


@dataclass(frozen=True)
class RemoteFile:
    """An HDF5 strain file at `rate` Hz from GPS `start` to `end`. A bulk file belongs to a run, not to an event."""

    url: str
    start: float
    end: float
    rate: int
    is_bulk: bool

    @property
    def name(self) -> str:
        """The file's name, which it also has in the cache."""
        return PurePosixPath(urlsplit(self.url).path).name


def get_detector_prefix(name: str) -> str:
    """Return the two-character prefix that channels and GWOSC use for bilby's detector `name`."""
    return "G1" if name == "GEO600" else name


def get_host() -> str:
    """Return the URL of GWOSC, or that of the mirror in $FLEXRAY_GWOSC_HOST."""
    from gwosc.api import DEFAULT_URL

    return os.environ.get("FLEXRAY_GWOSC_HOST", DEFAULT_URL).rstrip("/")


@contextmanager
def translate_errors(subject: str) -> Iterator[None]:
    """Convert the failures of a request for `subject` to `InputError`."""
    import requests
    import tenacity

    prefix = f"Cannot fetch {subject} from {get_host()}"
    try:
        yield
    except InputError:
        raise
    except (tenacity.RetryError, requests.exceptions.RetryError) as error:
        raise GwoscUnavailableError(f"{prefix}: the server was busy or timed out at every attempt.") from error
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", None)
        if status == requests.codes.not_found:
            raise InputError(f"GWOSC has no data for {subject}. Check its name at {get_host()}.") from error
        raise GwoscUnavailableError(f"{prefix}: HTTP status {status}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise GwoscUnavailableError(f"{prefix}: the response is not from GWOSC's API ({error!r}).") from error
    except OSError as error:
        raise GwoscUnavailableError(f"{prefix}: the connection failed ({type(error).__name__}).") from error


def fetch_event_version(event: str) -> EventVersion:
    """Resolve `event`, a name such as "GW170817" (the latest version) or "GW170817-v2"."""
    from gwosc.api import v2

    with translate_errors(f"the event {event!r}"):
        response = v2.fetch_event_version(event, host=get_host())
        return EventVersion(
            name=f"{event.partition('-v')[0]}-v{int(response['version'])}",
            trigger_time=float(response["gps"]),
            detectors=list(response["detectors"]),
            run=response.get("run"),
        )


def fetch_event_files(version: EventVersion, detector: str, rate: int) -> list[RemoteFile]:
    """List the files of `detector` at `rate` Hz that were released with `version`, of any duration."""
    from gwosc.api import v2

    with translate_errors(f"the event {version.name!r}"):
        rows = v2.fetch_event_strain_data(version.name, detector=detector, sample_rate=rate, host=get_host())
        return [
            RemoteFile(row["download_url"], row["gps_start"], row["gps_start"] + row["duration"], rate, is_bulk=False)
            for row in rows
        ]


def fetch_bulk_files(version: EventVersion, detector: str, rate: int) -> list[RemoteFile]:
    """List the observing run's files of `detector` at `rate` Hz around the time of `version`."""
    from gwosc.locate import get_run_urls
    from gwosc.utils import url_segment

    start = version.trigger_time - _BULK_SEARCH_RADIUS
    end = version.trigger_time + _BULK_SEARCH_RADIUS
    with translate_errors(f"the run {version.run!r}"):
        urls = get_run_urls(version.run, detector, start, end, sample_rate=rate, host=get_host())
        spans = {url: url_segment(url) for url in urls}
        return [RemoteFile(url, span[0], span[1], rate, is_bulk=True) for url, span in spans.items()]


def read_strain_span(path: Path, detector: str, rate: int) -> tuple[float, float] | None:
    """Return the GPS start and end of `path`, or None unless it is GWOSC strain from `detector` at `rate` Hz."""
    import h5py

    try:
        with h5py.File(path, locking=False) as file:  # HDF5 detects truncation on opening
            strain = file[STRAIN_DATASET]
            if file["meta/Detector"].asstr()[()] != detector or round(1 / strain.attrs["Xspacing"]) != rate:
                return None
            start = float(strain.attrs["Xstart"])
            return start, start + len(strain) / rate
    except KeyError, OSError:
        return None


def download_strain(remote: RemoteFile, detector: str, path: Path, *, retry_count: int = 6) -> None:
    """Download a strain file.

    Parameters
    ----------
    remote : RemoteFile
    detector : str
        GWOSC's name for the detector whose strain the file must hold.
    path : Path
        Created only if the download is complete and is the expected strain.
    retry_count : int, optional
        Retries while the server is busy. With exponential backoff, the default outlasts an overload of about a minute.
    """
    import requests
    from requests.adapters import HTTPAdapter, Retry
    from tqdm import tqdm

    # A failed connection is not retried, so that a node with no network fails promptly.
    retry = Retry(total=retry_count, connect=0, backoff_factor=1, status_forcelist=_BUSY_STATUSES)
    with requests.Session() as session, open_atomic(path) as file, translate_errors(f"the file {remote.name}"):
        session.mount(remote.url, HTTPAdapter(max_retries=retry))
        with session.get(remote.url, stream=True, timeout=_DOWNLOAD_TIMEOUT) as response:
            response.raise_for_status()
            size = int(response.headers.get("Content-Length", 0))
            logger.info(f"Downloading {remote.name}" + (f" ({size / 1e6:,.1f} MB)" if size else ""))
            with tqdm(desc=detector, total=size or None, unit="B", unit_scale=True, leave=False, disable=None) as bar:
                for chunk in response.iter_content(_CHUNK_SIZE):
                    with translate_write_errors(path):
                        file.write(chunk)
                        file.flush()
                    bar.update(len(chunk))
        if read_strain_span(Path(file.name), detector, remote.rate) != (remote.start, remote.end):
            raise GwoscUnavailableError(
                f"{remote.url} did not return {remote.rate} Hz strain of {detector} from GPS {remote.start} to "
                f"{remote.end} (Content-Type: {response.headers.get('Content-Type')}), so it was not cached."
            )
