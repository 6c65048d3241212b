"""Gravitational-wave parameter estimation with a neural surrogate and importance weights on the true likelihood."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flexray.errors import InputError, NotConvergedError, RunError

if TYPE_CHECKING:
    from flexray.api import Run, load, sample

__all__ = ["InputError", "NotConvergedError", "Run", "RunError", "load", "sample"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Import the API, and with it bilby, only when it is used."""
    if name not in __all__:
        raise AttributeError(f"module 'flexray' has no attribute {name!r}")
    return getattr(import_module("flexray.api"), name)
