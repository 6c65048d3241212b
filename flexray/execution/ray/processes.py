"""Find and stop the processes of a Ray node that this process started, and no others."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

__all__ = ["find_node_processes", "kill_processes", "measure_cpu_seconds", "start_cleanup_process"]

# $0 is the node's directory, and $@ its process IDs. `read` returns when the parent's end of the pipe closes.
_CLEANUP_SCRIPT = 'read -r _; kill -KILL "$@" 2>/dev/null; rm -rf -- "$0"'


def find_node_processes(node_directory: str) -> list[psutil.Process]:
    """Return this process's children whose command lines contain `node_directory`, and their descendants."""
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(node_directory in argument for argument in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    return processes


def kill_processes(processes: Iterable[psutil.Process]) -> None:
    """Send SIGKILL to those of `processes` that still exist."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def measure_cpu_seconds(parents: Iterable[psutil.Process]) -> float:
    """Return the total user and system time of `parents` and their descendants, omitting any that have exited."""
    processes = []
    for parent in parents:
        processes.append(parent)
        with suppress(psutil.Error):
            processes += parent.children(recursive=True)
    cpu_seconds = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            cpu_seconds += times.user + times.system
    return cpu_seconds


@contextmanager
def start_cleanup_process(node_directory: str) -> Iterator[None]:
    """If this process is killed within the block, stop the node's processes and remove `node_directory`.

    Otherwise Ray's agents would keep running for a minute, and the directory would never be removed.
    """
    process_ids = [str(process.pid) for process in find_node_processes(node_directory)]
    command = ["/bin/sh", "-c", _CLEANUP_SCRIPT, node_directory, *process_ids]
    # In its own process group, the shell survives a signal that is sent to this process's group.
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as shell:
        try:
            yield
        finally:
            shell.kill()
