"""Render HTCondor's submit file and DAG. Apart from the user's own submit lines, all text is validated."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flexray.errors import InputError
from flexray.execution.hardware import estimate_job_megabytes
from flexray.execution.signals import MAX_TIME_LIMIT_SECONDS
from flexray.sampler.settings import validate_integer

__all__ = [
    "CASE_NAME",
    "FILE_SIGNATURE",
    "INPUT_DIRECTORY_NAME",
    "JOB_DIRECTORY_NAME",
    "CondorRequest",
    "render_dag",
    "render_submit_file",
    "validate_condor_text",
]

JOB_DIRECTORY_NAME = "condor"  # within the output directory; it has a subdirectory for each case
INPUT_DIRECTORY_NAME = ".inputs"  # within that; no run has this name
CASE_NAME = "case.toml"

_HEADER = "# Written by flexray condor"
FILE_SIGNATURE = _HEADER.encode()

_CHECKPOINT_STATUS = 128 + signal.SIGALRM
_MIN_CHECKPOINT_INTERVAL = 30  # seconds; a shorter one may end every start before its first call
_MAX_CPUS = 4096
_MAX_MEGABYTES = 10**8
_BASE_DISK_MEGABYTES = 2000  # for the results, the compiled code and Ray's files
_INHERITED_VARIABLES = ("LAL_DATA_PATH", "NUMBA_CACHE_DIR")
# HTCondor's lists, macros and DAG lines have no common way to quote other characters.
_PLAIN_TEXT = re.compile(r"[\w./:][\w./:+@=-]*", re.ASCII)


def validate_condor_text(description: str, text: object) -> str:
    """Return `text`, or raise an `InputError` about `description` if HTCondor would not read it literally."""
    if not _PLAIN_TEXT.fullmatch(str(text)):
        raise InputError(
            f"{description} {str(text)!r} cannot be written in a submit file. Use letters, digits and _./:+@=- only."
        )
    return str(text)


@dataclass(frozen=True, kw_only=True)
class CondorRequest:
    """What each job requests from HTCondor. Invalid values raise an `InputError`.

    Attributes
    ----------
    cpus : int
    memory : int or None
        In MB. The default is enough for `cpus`.
    checkpoint_interval : int
        The seconds after which a job exits, so that HTCondor saves its files and restarts it.
    accounting_group : str or None
    submit_lines : sequence of str
        Further commands for the submit file. They come last, and so override the others.
    """

    cpus: int
    memory: int | None
    checkpoint_interval: int
    accounting_group: str | None
    submit_lines: Sequence[str]

    def __post_init__(self) -> None:
        validate_integer("--cpus", self.cpus, 1, _MAX_CPUS)
        validate_integer("--checkpoint", self.checkpoint_interval, _MIN_CHECKPOINT_INTERVAL, MAX_TIME_LIMIT_SECONDS)
        if self.memory is not None:
            validate_integer("--memory", self.memory, estimate_job_megabytes(0), _MAX_MEGABYTES)
        if self.accounting_group is not None:
            validate_condor_text("--accounting-group", self.accounting_group)
        validate_condor_text("The path of Python", sys.executable)


def _format_commands(commands: dict[str, object], request: CondorRequest) -> list[str]:
    """Return the lines of a job that runs this interpreter."""
    shared_commands = {
        "executable": sys.executable,
        "transfer_executable": "false",
        "accounting_group": request.accounting_group,
    }
    return [f"{name} = {value}" for name, value in (shared_commands | commands).items() if value is not None]


def _format_environment(writable_directory: object) -> str:
    """Return a job's variables, whose home may be read-only. `getenv` would find nothing under DAGMan."""
    variables = {name: validate_condor_text(name, os.environ[name]) for name in _INHERITED_VARIABLES if os.getenv(name)}
    variables |= dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME"), f"{writable_directory}/.home")
    return '"' + " ".join(f"{name}={value}" for name, value in variables.items()) + '"'


def render_submit_file(
    request: CondorRequest, directory: Path, name: str, run_options: Sequence[str], input_bytes: int
) -> str:
    """Return the submit file of one case.

    Parameters
    ----------
    request : CondorRequest
    directory : Path
        The absolute path of the directory that receives the run, in its subdirectory `name`.
    name : str
    run_options : sequence of str
        Further options of `flexray run`, which need no quotes.
    input_bytes : int
        The size of the case's files.
    """
    job_directory = f"{JOB_DIRECTORY_NAME}/{name}"
    arguments = ["-m", "flexray", "run", f"{INPUT_DIRECTORY_NAME}/{CASE_NAME}", f"--outdir={name}", *run_options]
    commands = {
        "batch_name": f"flexray-{name}",
        "arguments": " ".join([*arguments, f"--time-limit={request.checkpoint_interval}"]),
        "environment": _format_environment("$$(CondorScratchDir)"),
        "request_cpus": request.cpus,
        "request_memory": f"{request.memory or estimate_job_megabytes(request.cpus)} MB",
        "request_disk": f"{_BASE_DISK_MEGABYTES + input_bytes // 2**20} MB",
        "initialdir": directory,
        "should_transfer_files": "yes",
        "when_to_transfer_output": "on_exit",
        "transfer_input_files": f"{job_directory}/{INPUT_DIRECTORY_NAME}, {name}",
        "transfer_output_files": name,
        "transfer_checkpoint_files": name,
        "checkpoint_exit_code": int(_CHECKPOINT_STATUS),
        **{stream: f"{job_directory}/job.{suffix}" for stream, suffix in (("output", "out"), ("error", "err"))},
        "log": f"{job_directory}/job.log",
    }
    return "\n".join([_HEADER, *_format_commands(commands, request), *request.submit_lines, "queue\n"])


def render_dag(request: CondorRequest, directory: Path, submit_paths: dict[str, Path]) -> str:
    """Return a DAG of the independent jobs in `submit_paths`, by name, and a last that writes their table.

    `request` and `directory` are as for `render_submit_file`.
    """
    table_commands: dict[str, object] = {
        "universe": "local",
        "should_transfer_files": "no",
        "environment": _format_environment(directory / JOB_DIRECTORY_NAME),
        "arguments": f"-m flexray report {directory}",
        "error": directory / JOB_DIRECTORY_NAME / "table.err",
    }
    lines = [_HEADER]
    # A node's name may not contain every character of a case's, or be a keyword.
    lines += [
        f"JOB {index}_{re.sub(r'\W', '_', name)} {path}" for index, (name, path) in enumerate(submit_paths.items())
    ]
    lines += ["SUBMIT-DESCRIPTION write_table {", *_format_commands(table_commands, request), "}"]
    return "\n".join([*lines, "FINAL table write_table\n"])
