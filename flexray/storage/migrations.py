"""The version of the stored formats, and the migrations from earlier versions.

To change a format, append a migration to `MIGRATIONS`, which raises `FORMAT_VERSION`, and add fixtures of the new
version to the tests. Adding an optional entry that readers can do without needs no migration.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.storage.format_1 import migrate_format_1

__all__ = ["FORMAT_VERSION", "MIGRATIONS", "Migration", "migrate", "validate_format_version"]

type Migration = Callable[[dict[str, Any], Path], dict[str, Any]]

# Entry i converts the content of any file of format i + 1 to format i + 2.
MIGRATIONS: tuple[Migration, ...] = (migrate_format_1,)
FORMAT_VERSION = 1 + len(MIGRATIONS)


def validate_format_version(version: int, path: Path, latest_version: int = FORMAT_VERSION) -> None:
    """Raise an `InputError` unless `version`, which was read from `path`, is from 1 to `latest_version`."""
    if version > latest_version:
        raise InputError(
            f"{path} has format {version}, from a later flexray than this one. Upgrade flexray to open it."
        )
    if version < 1:
        raise InputError(f"{path} is damaged: its format version is {version}. Restore it.")


def migrate(
    content: dict[str, Any], version: int, path: Path, migrations: Sequence[Migration] = MIGRATIONS
) -> dict[str, Any]:
    """Convert the content of a file to the latest format, in memory.

    Parameters
    ----------
    content : dict
        The file's entries, by their stored keys.
    version : int
        The format in which the file was written.
    path : Path
        The file.
    migrations : sequence of Migration
        The conversions between consecutive formats.
    """
    validate_format_version(version, path, latest_version=1 + len(migrations))
    for migration in migrations[version - 1 :]:
        content = migration(content, path)
    return content
