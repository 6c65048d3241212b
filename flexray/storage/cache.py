"""The location of the files that flexray can compute or download again."""

import os
from pathlib import Path

__all__ = ["get_cache_directory"]


def get_cache_directory() -> Path:
    """Return the directory `flexray` in $XDG_CACHE_HOME, or in ~/.cache. It is not created."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flexray"
