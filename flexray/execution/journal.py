"""An append-only file of likelihood values. After a crash, it is read up to the last complete record.

The file has a header, followed by records. All numbers are little-endian. A record consists of a CRC-32 checksum of
its remaining bytes, a record header, one float64 row (ln L, then the payload) for each point, and the UTF-8 text of the
first failure among those points.
"""

import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flexray.errors import InputError
from flexray.sampler.problem import Values
from flexray.storage.files import translate_write_errors, write_atomic
from flexray.storage.migrations import FORMAT_VERSION, validate_format_version

__all__ = ["Journal", "is_empty_journal", "read_journal"]

_MAGIC = b"FLEXRAYJ"
_FILE_HEADER = struct.Struct("<8sII")  # magic, format version, column count
_CHECKSUM = struct.Struct("<I")
_RECORD_HEADER = struct.Struct("<QII")  # index of the first point, row count, bytes of failure text
_VALUE_TYPE = np.dtype("<f8")
_SYNC_INTERVAL_SECONDS = 2.0  # limits the rate of fsync calls


class _Record(NamedTuple):
    first_index: int
    values: Values
    end_offset: int


def _read_records(path: Path) -> Iterator[_Record]:
    """Yield the records before the first one that is truncated or corrupt."""
    content = path.read_bytes()
    if not content:
        return
    if len(content) < _FILE_HEADER.size or not content.startswith(_MAGIC):
        raise InputError(f"{path} is not a flexray journal. Restore it, or choose another output directory.")
    _, version, column_count = _FILE_HEADER.unpack_from(content)
    validate_format_version(version, path)
    offset = _FILE_HEADER.size
    while offset + _CHECKSUM.size + _RECORD_HEADER.size <= len(content):
        (checksum,) = _CHECKSUM.unpack_from(content, offset)
        header_offset = offset + _CHECKSUM.size
        first_index, row_count, text_size = _RECORD_HEADER.unpack_from(content, header_offset)
        rows_offset = header_offset + _RECORD_HEADER.size
        text_offset = rows_offset + _VALUE_TYPE.itemsize * row_count * column_count
        end_offset = text_offset + text_size
        if end_offset > len(content) or zlib.crc32(content[header_offset:end_offset]) != checksum:
            return
        numbers = np.frombuffer(content, _VALUE_TYPE, count=row_count * column_count, offset=rows_offset)
        rows = numbers.reshape(row_count, column_count)
        failure = content[text_offset:end_offset].decode()
        yield _Record(first_index, Values(rows[:, 0], rows[:, 1:], failure), end_offset)
        offset = end_offset


def _encode_record(first_index: int, values: Values) -> bytes:
    rows = np.column_stack([values.log_l, values.payload]).astype(_VALUE_TYPE)
    text = values.failure.encode(errors="replace")
    body = _RECORD_HEADER.pack(first_index, len(rows), len(text)) + rows.tobytes() + text
    return _CHECKSUM.pack(zlib.crc32(body)) + body


def read_journal(path: Path) -> list[tuple[int, Values]]:
    """Read the complete records of the journal at `path`.

    Returns
    -------
    list of (int, Values)
        The index of a first point, and the values of consecutive points from it, in order of arrival.
    """
    return [(record.first_index, record.values) for record in _read_records(path)]


def is_empty_journal(path: Path) -> bool:
    """Return whether the file at `path` holds no complete record."""
    return next(_read_records(path), None) is None


class Journal:
    """A journal that is open for appending. Opening it discards an incomplete last record.

    Parameters
    ----------
    path : Path
        The file, which is created if necessary.
    payload_size : int
        The number of values that the likelihood returns for each point, besides ln L.

    Attributes
    ----------
    recovered : list of (int, Values)
        The records that the file already held, as `read_journal` returns them.
    """

    def __init__(self, path: Path, payload_size: int) -> None:
        self.path = path
        records = list(_read_records(path)) if path.exists() else []
        if not records:
            write_atomic(path, _FILE_HEADER.pack(_MAGIC, FORMAT_VERSION, 1 + payload_size))
        self.recovered = [(record.first_index, record.values) for record in records]
        with translate_write_errors(path):
            os.truncate(path, records[-1].end_offset if records else _FILE_HEADER.size)
            self._file = path.open("ab", buffering=0)
        self._last_sync_time = time.monotonic()

    def append(self, first_index: int, values: Values) -> None:
        """Write the `values` of consecutive points, of which the first has the index `first_index`."""
        unwritten = _encode_record(first_index, values)
        with translate_write_errors(self.path):
            while unwritten:  # on a nearly full disk, one write is partial and the next raises
                written_size = self._file.write(unwritten)
                unwritten = unwritten[written_size:]
            if time.monotonic() - self._last_sync_time > _SYNC_INTERVAL_SECONDS:
                os.fsync(self._file.fileno())
                self._last_sync_time = time.monotonic()

    def close(self) -> None:
        """Flush the file to disk, and close it."""
        with translate_write_errors(self.path), self._file:
            os.fsync(self._file.fileno())
