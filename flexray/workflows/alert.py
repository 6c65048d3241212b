"""Write the flow's unweighted draws for a merger in space."""

from dataclasses import dataclass
from pathlib import Path

from flexray.results.run_directory import RunDirectory
from flexray.results.summary import Interval
from flexray.results.unweighted import validate_unused_directory, write_unweighted_result
from flexray.space.alert import SAMPLE_COUNT, draw_alert
from flexray.space.config import SpaceCase
from flexray.storage.locking import lock_directory

__all__ = ["AlertResult", "write_alert"]


@dataclass(frozen=True)
class AlertResult:
    """`sample_count` draws with these `intervals`, in `output_directory`. `description` says what the data hold."""

    sample_count: int
    description: str
    intervals: dict[str, Interval]
    output_directory: Path


def write_alert(case: SpaceCase, output_directory: Path) -> AlertResult:
    """Write the draws to the subdirectory flow-only, so that the weighted run can follow in `output_directory`.

    Parameters
    ----------
    case : SpaceCase
        It must use the default prior.
    output_directory : Path
    """
    directory = RunDirectory(output_directory / "flow-only")
    validate_unused_directory(directory)
    alert = draw_alert(case)
    with lock_directory(directory.path):
        validate_unused_directory(directory)  # another process may have written there since the first check
        intervals = write_unweighted_result(
            directory,
            alert.priors,
            alert.samples,
            label=case.label,
            sampler="flexray's flow",
            injection_parameters=alert.injection_parameters,
        )
    return AlertResult(SAMPLE_COUNT, alert.description, intervals, directory.path)
