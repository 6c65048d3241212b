"""Render the SLURM batch script. Only the user's setup lines are shell code: all other text is quoted or validated."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from flexray.errors import InputError
from flexray.execution.hardware import estimate_job_megabytes
from flexray.sampler.settings import validate_integer

__all__ = ["SCRIPT_SIGNATURE", "JobRequest", "render_batch_script"]

# Matches a script from `render_batch_script`, but neither its template nor a user's own script that calls flexray.
SCRIPT_SIGNATURE = rb'#!/bin/bash\n#SBATCH --job-name=flexray-.*\nrun=\("\$\{flexray\[@\]\}" run '

_TIME_PATTERN = re.compile(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)
_OPTION_PATTERNS = (
    ("account", r"[\w.:@+-]+"),
    ("partition", r"[\w.,+-]+"),
    ("memory", r"\d+[KMGTkmgt]?[Bb]?"),
)
_MAX_NODES = 4096
_MAX_CPUS = 4096
_MAX_LABEL_LENGTH = 60
_MIN_TIME_LIMIT_SECONDS = 120
# The job is signaled this long before its time limit, so that it can requeue. SLURM may signal up to 60 s earlier.
_SIGNAL_LEAD_SECONDS = 90
_MIN_TIME_LIMIT_PER_LEAD = 6  # a short job gets a shorter lead, so that it keeps most of its time


@dataclass(frozen=True)
class JobRequest:
    """The resources to request from SLURM. Invalid values raise an `InputError`.

    Attributes
    ----------
    label : str
        Becomes part of the job's name.
    nodes : int
    time : str
        The time limit, in one of SLURM's formats.
    cpus : int or None
        The CPUs on each node. None requests exclusive nodes.
    account, partition : str or None
    memory : str or None
        The memory on each node, such as "32G". The default is enough for `cpus`, or all of an exclusive node.
    """

    label: str
    nodes: int
    time: str
    cpus: int | None = None
    account: str | None = None
    partition: str | None = None
    memory: str | None = None

    def __post_init__(self) -> None:
        validate_integer("--nodes", self.nodes, 1, _MAX_NODES)
        if self.cpus is not None:
            validate_integer("--cpus", self.cpus, 1, _MAX_CPUS)
        for name, pattern in _OPTION_PATTERNS:
            value = getattr(self, name)
            if value is not None and not re.fullmatch(pattern, value):
                raise InputError(f"--{name} {value!r} is not a value that SLURM accepts. See `man sbatch`.")
        if self.time_limit_seconds < _MIN_TIME_LIMIT_SECONDS:
            raise InputError(
                f"--time {self.time} is {self.time_limit_seconds} s, below the minimum of {_MIN_TIME_LIMIT_SECONDS} s. "
                "Request more time, as in 01:00:00."
            )

    @property
    def time_limit_seconds(self) -> int:
        """The time limit in seconds. SLURM's formats are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
        match = _TIME_PATTERN.fullmatch(self.time)
        if not match:
            raise InputError(f"--time {self.time!r} is not of a form such as 90 (minutes), 01:30:00 or 2-00:00:00.")
        days, *fields = match.groups()
        if not days and not fields[-1]:
            fields = ["0", *fields[:-1]]  # the first field is minutes
        hours, minutes, seconds = (int(field or 0) for field in fields)
        return ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds

    def format_directives(self) -> list[str]:
        """Return the #SBATCH lines of this request."""
        # To SLURM, a memory of 0 means all of the node's.
        default_memory = f"{estimate_job_megabytes(self.cpus)}M" if self.cpus else "0"
        signal_lead_seconds = min(_SIGNAL_LEAD_SECONDS, self.time_limit_seconds // _MIN_TIME_LIMIT_PER_LEAD)
        options = {
            "job-name": "flexray-" + re.sub(r"[^A-Za-z0-9.+-]+", "_", self.label)[:_MAX_LABEL_LENGTH],
            "nodes": self.nodes,
            "cpus-per-task": self.cpus,
            "mem": self.memory or default_memory,
            "time": self.time,
            "signal": f"B:USR1@{signal_lead_seconds}",
            "account": self.account,
            "partition": self.partition,
        }
        directives = [f"#SBATCH --{name}={value}" for name, value in options.items() if value is not None]
        if not self.cpus:
            directives.append("#SBATCH --exclusive")
        return directives


def _quote_argument(argument: str) -> str:
    """Quote for bash. $ and ` are escaped with backslashes, since shellcheck warns of them within single quotes."""
    parts = filter(None, re.split(r"([$`])", argument))
    return "".join(f"\\{part}" if part in ("$", "`") else shlex.quote(part) for part in parts)


def render_batch_script(request: JobRequest, setup_lines: Sequence[str], run_arguments: Sequence[str]) -> str:
    """Return a batch script that calls `flexray run`, and requeues itself at the time limit.

    Parameters
    ----------
    request : JobRequest
    setup_lines : sequence of str
        Shell code to run first, which must put `flexray` on the PATH. Without any, the script uses this interpreter.
    run_arguments : sequence of str
        The arguments of `flexray run`, unquoted.
    """
    substitutions = {
        "DIRECTIVES": "\n".join(request.format_directives()),
        "SETUP": "\n".join(setup_lines) or ":",
        "FLEXRAY": "flexray" if setup_lines else f"{_quote_argument(sys.executable)} -m flexray",
        "ARGUMENTS": " ".join(map(_quote_argument, run_arguments)),
    }
    template = files("flexray.execution").joinpath("job.sbatch").read_text(encoding="utf-8")
    # A single pass, so that a placeholder within the user's text is not substituted.
    return re.sub(r"@([A-Z]+)@", lambda match: substitutions[match[1]], template)
