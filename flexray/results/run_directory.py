"""The files of one run."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from flexray.execution.cpu_time import Costs
from flexray.execution.journal import is_empty_journal
from flexray.results.schemas import COSTS, STATE
from flexray.sampler.state import State
from flexray.storage.files import translate_read_errors
from flexray.storage.formats import read_arrays, write_arrays
from flexray.storage.locking import lock_directory

__all__ = ["Checkpoint", "RunDirectory"]


@dataclass(frozen=True)
class Checkpoint:
    """The sampler's `state`, and the `costs` of the run so far."""

    state: State
    costs: Costs


class RunDirectory:
    """The paths of a run's files within the output directory `path`. docs/formats.md describes each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "run.json"
        self.checkpoint = path / "checkpoint.npz"
        self.journal = path / "journal.bin"
        self.result = path / "result.hdf5"
        self.weighted_samples = path / "weighted_samples.npz"
        self.flow_samples = path / "flow_samples.npz"
        self.network = path / "network.npz"
        self.diagnostics = path / "diagnostics.npz"
        self.corner_plot = path / "corner.png"
        self.report = path / "report.html"
        self.sky_map = path / "skymap.fits"
        self.summary = path / "summary.json"

    def list_outputs(self) -> list[Path]:
        """Return the run's files that exist, except the manifest and a journal that holds no values."""
        paths = [self.checkpoint, self.result, self.weighted_samples, self.flow_samples, self.network]
        paths += [self.diagnostics, self.corner_plot, self.report, self.sky_map, self.summary]
        if self.journal.exists() and not is_empty_journal(self.journal):
            paths.append(self.journal)
        return [path for path in paths if path.exists()]

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the stored checkpoint."""
        write_arrays(self.checkpoint, STATE.encode(checkpoint.state, "state") | COSTS.encode(checkpoint.costs, "costs"))

    def read_checkpoint(self) -> Checkpoint | None:
        """Return the stored checkpoint, or None if there is none."""
        if not self.checkpoint.exists():
            return None
        arrays = read_arrays(self.checkpoint)
        with translate_read_errors(self.checkpoint):
            return Checkpoint(STATE.decode(arrays, "state"), COSTS.decode(arrays, "costs"))

    def rename_to_backup(self) -> None:
        """Rename the directory, if it exists, to the first unused name of NAME.old1, NAME.old2 and so on."""
        if self.path.exists():
            with lock_directory(self.path):
                backups = (self.path.with_name(f"{self.path.name}.old{number}") for number in itertools.count(1))
                self.path.rename(next(backup for backup in backups if not backup.exists()))
