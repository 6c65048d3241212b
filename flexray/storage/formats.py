"""JSON and NPZ files that carry a format version and hold only plain data."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flexray.storage.files import translate_read_errors, write_atomic
from flexray.storage.migrations import FORMAT_VERSION, migrate

__all__ = ["read_arrays", "read_json", "write_arrays", "write_json"]


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` to `path` atomically. Infinities and NaNs become null, as strict JSON requires."""
    text = json.dumps({"format_version": FORMAT_VERSION, **content})
    finite_content = json.loads(text, parse_constant=lambda _: None)
    write_atomic(path, (json.dumps(finite_content, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    """Return the content that `write_json` wrote to `path`, migrated to the latest format."""
    with translate_read_errors(path):
        content = json.loads(path.read_bytes())
        return migrate(content, content["format_version"], path)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` to `path` atomically as an NPZ file, without pickles."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # np.savez reserves some names, such as "file"
        for name, array in {"format_version": FORMAT_VERSION, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    write_atomic(path, buffer.getbuffer())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays that `write_arrays` wrote to `path`, migrated to the latest format."""
    with translate_read_errors(path), path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
        arrays = dict(file)
        version = int(arrays.pop("format_version"))
        return migrate(arrays, version, path)
