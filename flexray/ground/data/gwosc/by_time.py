"""Fetch GWOSC strain by GPS time, with the query that bilby_pipe makes through gwpy for the channel GWOSC."""

import math
from pathlib import Path

from flexray.errors import InputError
from flexray.ground.data.gwosc import client, records
from flexray.ground.data.gwosc.cache import HIGH_RATE, download_missing_files
from flexray.ground.data.gwosc.client import RemoteFile
from flexray.storage.cache import get_cache_directory

__all__ = ["OPEN_DATA_CHANNEL", "fetch_strain_by_time"]

OPEN_DATA_CHANNEL = "GWOSC"


def _fetch_listing(detector: str, start: int, end: int) -> list[RemoteFile]:
    from gwosc.locate import get_urls
    from gwosc.utils import url_segment

    subject = f"the strain of {detector} from GPS {start} to {end}"
    with client.translate_errors(subject):
        try:
            urls = get_urls(detector, start, end, sample_rate=HIGH_RATE, host=client.get_host())
        except ValueError as error:
            raise InputError(
                f"Cannot find {subject} at {HIGH_RATE} Hz on GWOSC ({error}). Check trigger_time, or give strain files."
            ) from error
        spans = {url: url_segment(url) for url in urls}
    return [RemoteFile(url, span[0], span[1], rate=HIGH_RATE, is_bulk=True) for url, span in spans.items()]


def fetch_strain_by_time(name: str, start_time: float, end_time: float) -> list[Path]:
    """Return the paths of 16 kHz strain files in the cache, downloading them if needed.

    Parameters
    ----------
    name : str
        The detector, such as "H1".
    start_time, end_time : float
        The GPS interval that the files must cover.
    """
    detector = client.get_detector_prefix(name)
    start = math.floor(start_time)
    end = math.ceil(end_time)
    directory = get_cache_directory() / "gwosc" / "by.time"  # no event's name has a dot
    listing_path = directory / f"{detector}-{start}-{end}.json"
    files = records.read_listing(listing_path)
    if files is None:
        files = _fetch_listing(detector, start, end)
        records.write_listing(listing_path, files)
    download_missing_files(files, detector, directory)
    return [directory / file.name for file in files]
