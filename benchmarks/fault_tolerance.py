"""Kill the demo's driver at 20 random times; then kill two workers, the surrogate actor and a node of one run."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import flexray
from benchmarks.harness.context import build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import EXAMPLES
from benchmarks.harness.processes import FLEXRAY, open_two_node_cluster
from flexray.execution.journal import read_journal

_MIN_DRIVER_KILLS = 20
_DRIVER_KILLS_PER_RUN = 4
_MAX_DELAY = 0.4  # seconds from the chosen call to the kill
_MAX_STARTUP_DELAY = 5  # seconds from the start to a kill that waits for no call
_POLL_INTERVAL = 0.02  # seconds

# The fraction of the run's calls after which each actor, and then the second node, is killed.
_ACTOR_KILLS = ((0.1, "LikelihoodWorker"), (0.35, "SurrogateServer"), (0.5, "LikelihoodWorker"))
_NODE_KILL_FRACTION = 0.7


class Recovery(NamedTuple):
    """Whether a run with faults ended with the samples, and with the journaled points, of an uninterrupted one."""

    has_same_samples: bool
    has_same_journal: bool


def start_demo(run_directory: Path, *options: str) -> psutil.Popen:
    """Start or resume the demo in `run_directory`, with more command-line `options`."""
    command = [*FLEXRAY, "run", EXAMPLES / "demo.toml", "--outdir", run_directory]
    command += ["--seed=1", "--workers=2", "--effective-samples=3000", *options]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def read_journaled_indices(run_directory: Path) -> list[int]:
    """Return the index of each point in the journal of `run_directory`, once for each time that it was evaluated."""
    journal_path = run_directory / "journal.bin"
    records = read_journal(journal_path) if journal_path.exists() else []
    return [first_index + offset for first_index, values in records for offset in range(len(values.log_l))]


def _count_calls(run_directory: Path) -> int:
    return len(read_journaled_indices(run_directory))


def _wait_for_calls(driver: psutil.Popen, run_directory: Path, call_count: float) -> None:
    while driver.poll() is None and _count_calls(run_directory) < call_count:
        time.sleep(_POLL_INTERVAL)


def _kill_processes(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _find_actor(class_name: str) -> psutil.Process:
    """Search only the descendants of this process, so that no other run is affected."""
    for process in psutil.Process().children(recursive=True):
        if class_name in "".join(process.as_dict(["cmdline"])["cmdline"] or ()):
            return process
    raise RuntimeError(f"No child process is a {class_name} actor. Check the class names in _ACTOR_KILLS.")


def _wait_for_recovery(driver: psutil.Popen, run_directory: Path, reference_directory: Path) -> Recovery:
    if driver.wait() != 0:
        return Recovery(has_same_samples=False, has_same_journal=False)
    samples = flexray.load(run_directory).result.posterior
    indices = sorted(read_journaled_indices(run_directory))
    return Recovery(
        has_same_samples=samples.equals(flexray.load(reference_directory).result.posterior),
        has_same_journal=indices == sorted(read_journaled_indices(reference_directory)),
    )


def kill_driver_repeatedly(run_directory: Path, total_calls: int, rng: np.random.Generator) -> list[int]:
    """Start and kill the demo several times, each at a random delay after a random call, so in any stage.

    Parameters
    ----------
    run_directory : Path
    total_calls : int
        The calls of an uninterrupted run.
    rng : numpy.random.Generator

    Returns
    -------
    list of int
        The number of journaled calls at each kill. A driver that had already exited is left out.
    """
    calls_at_kills = []
    for target_calls in np.sort(rng.uniform(-0.1, 1, _DRIVER_KILLS_PER_RUN)) * total_calls:
        driver = start_demo(run_directory)
        if target_calls > 0:
            _wait_for_calls(driver, run_directory, max(target_calls, _count_calls(run_directory) + 1))
            time.sleep(rng.uniform(0, _MAX_DELAY))
        else:  # a negative target stands for a kill during start-up
            time.sleep(rng.uniform(0, _MAX_STARTUP_DELAY))
        if driver.poll() is None:
            calls_at_kills.append(_count_calls(run_directory))
        _kill_processes([driver])
        driver.wait()
    return calls_at_kills


def kill_actors_and_node(run_directory: Path, reference_directory: Path) -> Recovery:
    """Kill actors and a node of a two-node run in `run_directory`, and compare it with `reference_directory`."""
    total_calls = _count_calls(reference_directory)
    with open_two_node_cluster() as (address, node):
        driver = start_demo(run_directory, "--address", address, "--nodes=2")
        for fraction, class_name in _ACTOR_KILLS:
            _wait_for_calls(driver, run_directory, fraction * total_calls)
            _find_actor(class_name).kill()
        _wait_for_calls(driver, run_directory, _NODE_KILL_FRACTION * total_calls)
        _kill_processes([*node.children(recursive=True), node])
        return _wait_for_recovery(driver, run_directory, reference_directory)


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args())
    rng = np.random.default_rng(1)
    goals_met = []
    # A finished run could not be interrupted again, so this benchmark does not resume.
    with tempfile.TemporaryDirectory(dir=context.output_directory) as directory:
        reference_directory = Path(directory) / "uninterrupted"
        start_demo(reference_directory).wait()
        total_calls = _count_calls(reference_directory)

        kill_count = 0
        driver_recoveries: list[Recovery] = []
        while kill_count < _MIN_DRIVER_KILLS:
            run_directory = Path(directory) / f"driver-{len(driver_recoveries)}"
            calls_at_kills = kill_driver_repeatedly(run_directory, total_calls, rng)
            kill_count += len(calls_at_kills)
            recovery = _wait_for_recovery(start_demo(run_directory), run_directory, reference_directory)
            driver_recoveries.append(recovery)
            goals_met.append(check_goal(f"driver killed after {calls_at_kills} of {total_calls} calls", all(recovery)))

        cluster_recovery = kill_actors_and_node(Path(directory) / "cluster", reference_directory)
    goals_met.append(check_goal("two workers, the surrogate actor and one of two nodes killed", all(cluster_recovery)))
    driver_row = {
        "label": f"The driver, {kill_count} times",
        "has_same_samples": all(recovery.has_same_samples for recovery in driver_recoveries),
        "has_same_journal": all(recovery.has_same_journal for recovery in driver_recoveries),
    }
    cluster_row = {"label": "Two workers, the network's actor and a node", **cluster_recovery._asdict()}
    context.record("fault_tolerance", [driver_row, cluster_row])
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
