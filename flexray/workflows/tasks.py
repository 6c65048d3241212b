"""Turn case files and templates into tasks, each of which has a name and an output directory."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.results.summary import Summary
from flexray.workflows.cases import AnyCase, read_case, read_template

__all__ = ["DEFAULT_OUTPUT_DIRECTORY", "Task", "TaskResult", "plan_tasks"]

DEFAULT_OUTPUT_DIRECTORY = Path("outdir")


@dataclass(frozen=True)
class Task:
    """One case of a batch.

    Attributes
    ----------
    name : str
        Identifies the task in the log.
    read_case : callable
        Returns the case. It is called when the task starts, so that a bad file fails only its own task.
    output_directory : Path
    start_from : Path or None
        The output directory of a run whose network and points may save calls.
    write_plots : bool
        Whether to write the corner plot and the report.
    """

    name: str
    read_case: Callable[[], AnyCase]
    output_directory: Path
    start_from: Path | None = None
    write_plots: bool = True


@dataclass(frozen=True)
class TaskResult:
    """The `summary` of a `task` that finished, or the `error` that ended it."""

    task: Task
    summary: Summary | None = None
    error: Exception | None = None

    @property
    def converged(self) -> bool:
        return self.summary is not None and self.summary["converged"]


def plan_tasks(
    case_paths: Sequence[Path],
    output_directory: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    start_from: Path | None = None,
) -> list[Task]:
    """Return a task for each case file, and for each event of a template.

    A case is named after its file, with the name of its directory in front if another file has the same name.

    Parameters
    ----------
    case_paths : sequence of Path
    output_directory : Path, optional
        Of a single case; or the parent of the directories of several, or of a template's. The default is outdir/NAME.
    overrides : mapping, optional
        Options that replace those of the cases' [sampler] tables.
    start_from : Path, optional
        The output directory of a run whose network and points may save calls.
    """
    stem_counts = Counter(path.stem for path in case_paths)
    readers: list[tuple[str, Callable[[], AnyCase]]] = []
    for path in case_paths:
        if event_readers := read_template(path, overrides):
            readers += event_readers.items()
        elif output_directory and len(case_paths) == 1:
            return [Task(path.stem, partial(read_case, path, overrides), output_directory, start_from)]
        else:
            name = path.stem if stem_counts[path.stem] == 1 else f"{path.absolute().parent.name}-{path.stem}"
            readers.append((name, partial(read_case, path, overrides)))
    if repeated := sorted(name for name, count in Counter(name for name, _ in readers).items() if count > 1):
        raise InputError(f"Two cases are called {repeated[0]}, and would share an output directory. Rename one.")
    parent = output_directory or DEFAULT_OUTPUT_DIRECTORY
    return [Task(name, reader, parent / name, start_from) for name, reader in readers]
