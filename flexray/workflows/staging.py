"""Gather a case and links to its files in one directory, so that it can run on a machine that lacks their paths."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any

from flexray.config.field_types import resolve_path
from flexray.config.table import Table
from flexray.config.templates import format_case
from flexray.models.priors.classes import resolve_prior_path
from flexray.space.config import SYNTHETIC, SpaceCase
from flexray.storage.files import write_atomic
from flexray.storage.text_files import read_text
from flexray.workflows.cases import AnyCase

__all__ = ["stage_case"]

_QUOTED_FILE_NAME = re.compile(r"""(?<=(["']))[^"'\n]*\.[^"'\n]*(?=\1)""")


class _Stager:
    """Gives each file a numbered subdirectory of `directory`, in which it keeps its name."""

    def __init__(self, directory: Path) -> None:
        self.size = 0
        self._directory = directory
        self._relative_paths: dict[Path, str] = {}

    def link_file(self, path: Path) -> str:
        """Return the relative path of a link to `path`."""
        if path not in self._relative_paths:
            self.size += path.stat().st_size
            self._relative_paths[path] = f"{len(self._relative_paths)}/{re.sub(r'[^\w.+-]', '_', path.name)}"
            link = self._directory / self._relative_paths[path]
            link.parent.mkdir()
            link.symlink_to(path)
        return self._relative_paths[path]

    def link_table_files(self, table: Table) -> dict[str, Any]:
        """Return the entries of `table` that are files, with their links in their place."""
        entries: dict[str, Any] = {}
        for key, value in vars(table).items():
            if isinstance(value, Path):
                entries[key] = self.link_file(value)
            elif isinstance(value, list) and value and isinstance(value[0], Path):
                entries[key] = list(map(self.link_file, value))
        return entries

    def link_prior_files(self, text: str, base_directory: Path) -> str:
        """Return the `text` of priors with a link in place of each file that it names, such as a sky map."""

        def link_if_file(match: re.Match[str]) -> str:
            try:
                return self.link_file(Path(resolve_prior_path(match[0], base_directory)))
            except OSError:
                return match[0]

        return _QUOTED_FILE_NAME.sub(link_if_file, text)


def _stage_data(case: AnyCase, stager: _Stager) -> dict[str, Any]:
    """Return the table [data]. Open data have been fetched, so their files replace the event and the channel."""
    data = deepcopy(case.table["data"])
    if isinstance(case, SpaceCase):
        if case.data.galaxy not in (None, SYNTHETIC):
            data["galaxy"] = stager.link_file(resolve_path(data["galaxy"], case.base_directory))
        return data | stager.link_table_files(case.data)
    user_tables = {name.upper(): value for name, value in data.items() if isinstance(value, dict)}
    data = {key: value for key, value in data.items() if key != "event" and not isinstance(value, dict)}
    for name, detector in case.detectors.items():
        data[name] = user_tables.get(name, {}) | stager.link_table_files(detector)
        if detector.channel is None:
            data[name].pop("channel", None)
    return data | {"trigger_time": case.data.trigger_time}


def stage_case(case: AnyCase, path: Path) -> int:
    """Write `case` to `path`, in an otherwise empty directory, and return the bytes of the files that it links.

    Raises
    ------
    OSError
        If one of those files is missing.
    """
    stager = _Stager(path.parent)
    table = case.table | {"label": case.label, "data": _stage_data(case, stager)}
    prior = {
        key: stager.link_prior_files(value, case.base_directory) if isinstance(value, str) else value
        for key, value in case.table.get("prior", {}).items()
    }
    if case.prior_file:
        prior["file"] = f"prior{case.prior_file.suffix}"
        text = stager.link_prior_files(read_text(case.prior_file, "prior file"), case.prior_file.parent)
        write_atomic(path.parent / prior["file"], text.encode())
    write_atomic(path, format_case(table | {"prior": prior}).encode())
    return stager.size
