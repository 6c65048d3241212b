"""The migration from format 1, which release 0.1.0 wrote. Only checkpoints and networks differ in format 2."""

import re
from pathlib import Path
from typing import Any

import numpy as np

__all__ = ["migrate_format_1"]

_ARCHIVE = "state/archive"
_INITIALIZED_STAGES = ("climb", "mend", "train", "weigh")
_STAGES = {"survey": "survey", "weigh": "sample", "train": "explore", "mend": "explore", "climb": "explore"}


def _nest_shears(content: dict[str, Any]) -> dict[str, Any]:
    """Make each shear the second part of a record of coordinates, which has no first part."""
    nested = {re.sub(r"/shear(?=/|$)", "/coordinates/shear", key): value for key, value in content.items()}
    return nested | {key.removesuffix("/shear"): np.array(0) for key in nested if key.endswith("/shear")}


def _convert_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Merge the archive's lists into one list of rounds, and translate the stage."""
    converted = {key: value for key, value in content.items() if not key.startswith(f"{_ARCHIVE}/")}
    converted[f"{_ARCHIVE}/points"] = content[f"{_ARCHIVE}/points"]
    converted[f"{_ARCHIVE}/rounds"] = content[f"{_ARCHIVE}/proposals"]
    stage = str(content["state/stage"])
    round_count = int(content[f"{_ARCHIVE}/proposals"])
    for index in range(round_count):
        source = f"{_ARCHIVE}/proposals/{index}"
        target = f"{_ARCHIVE}/rounds/{index}"
        # Differential evolution's points were given an approximate density, which this tally marks.
        has_density = not (content[f"{source}/tally"] == 1).all()
        if has_density:
            converted |= {
                f"{target}/proposal{key.removeprefix(source)}": value
                for key, value in content.items()
                if f"{key}/".startswith(f"{source}/")
            }
        round_stage = "survey" if has_density and not len(content[f"{source}/mixture/shares"]) else "initialize"
        if stage == "weigh" and index == round_count - 1:
            round_stage = "sample"
        converted[target] = np.array(0)
        converted[f"{target}/stage"] = np.array(round_stage)
        converted[f"{target}/start"] = content[f"{_ARCHIVE}/starts/{index}"]
        converted[f"{target}/log_densities"] = content[f"{_ARCHIVE}/densities/{index}"]
    converted["state/stage"] = np.array(_STAGES.get(stage, "initialize"))
    converted["state/is_initialized"] = np.array(stage in _INITIALIZED_STAGES)
    return converted


def migrate_format_1(content: dict[str, Any], _path: Path) -> dict[str, Any]:
    """Convert the `content` of any file of format 1 to format 2."""
    if f"{_ARCHIVE}/proposals" in content:
        return _nest_shears(_convert_checkpoint(content))
    return _nest_shears(content) if "network/weights/shear" in content else content
