"""The colors, matplotlib settings and axis offsets that all figures share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style

__all__ = [
    "BLUE",
    "GRAY",
    "GREEN",
    "LIGHT_BLUE",
    "ORANGE",
    "PINK",
    "VERMILION",
    "compute_axis_offset",
    "format_axis_label",
    "use_plot_style",
]

BLUE = "#0072b2"
GRAY = "#bbbbbb"
GREEN = "#009e73"
LIGHT_BLUE = "#56b4e9"
ORANGE = "#e69f00"
PINK = "#cc79a7"
VERMILION = "#d55e00"

_SETTINGS = {
    "text.parse_math": False,  # labels are users' text, in which a dollar sign must not start mathtext
    "svg.fonttype": "none",  # writes text elements instead of glyph outlines
    "svg.hashsalt": "flexray",  # element IDs are random by default
    "axes.formatter.useoffset": False,  # `compute_axis_offset` replaces it
    "font.size": 9,
}
# Above this ratio of an axis's values to its range, all tick labels would begin with the same four digits.
_MAX_VALUE_TO_RANGE_RATIO = 1e4


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply flexray's matplotlib settings within the block, in which a figure must be both built and saved.

    The user's own settings are ignored: they would change the output, and `text.usetex` would pass labels to LaTeX.
    """
    with matplotlib.style.context(["default", _SETTINGS]):
        yield


def compute_axis_offset(low: float, high: float) -> int:
    """Return the integer to subtract from an axis from `low` to `high`. It is 0 except for values like GPS times."""
    if abs(low) > _MAX_VALUE_TO_RANGE_RATIO * (high - low):
        return math.floor(low)
    return 0


def format_axis_label(name: str, offset: int, separator: str = " ") -> str:
    """Return the parameter `name`, followed by `separator` and the subtracted `offset` unless that is 0."""
    if offset == 0:
        return name
    return f"{name}{separator}{-offset:+.15g}"
