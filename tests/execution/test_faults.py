"""Fault injection on real Ray clusters. Every run must end with the samples of an uninterrupted one."""

import ctypes
import os
import re
import resource
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

import flexray
from flexray.execution.journal import read_journal
from flexray.storage.locking import lock_directory
from tests.helpers import FLEXRAY, ROOT, UNIFORM_PRIORS, gaussian_log_likelihood, wait_until

LOOPBACK_ADDRESSES = {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
OPTIONS = {"seed": 1, "effective_samples": 1000, "max_calls": 6000}  # too few for the second survey, which is slow
SCRIPT = f"""
import sys, time, flexray
from tests.helpers import UNIFORM_PRIORS, gaussian_log_likelihood
slow_likelihood = lambda point: time.sleep(0.003) or gaussian_log_likelihood(point)
flexray.sample(slow_likelihood, UNIFORM_PRIORS, outdir=sys.argv[1], **{OPTIONS}, **eval(sys.argv[2]))
"""


@pytest.fixture(scope="module")
def reference_posterior():
    return flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, workers=0, **OPTIONS).result.posterior


@contextmanager
def start_process(command, **options):
    process = psutil.Popen(list(map(str, command)), cwd=ROOT, **options)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            process.kill()
        process.wait()


def start_driver(output_directory, wrapper=(), env=None, **resources):
    return start_process([*wrapper, sys.executable, "-c", SCRIPT, output_directory, resources], env=env)


def read_journal_indices(output_directory):
    records = read_journal(output_directory / "journal.bin") if (output_directory / "journal.bin").exists() else []
    return [first + index for first, values in records for index in range(len(values.log_l))]


def find_actors(process, name):
    matches = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if name in "".join(child.cmdline()):
                matches.append(child)
    return matches


def have_all_exited(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


def assert_matches_reference(output_directory, reference_posterior):
    assert flexray.load(output_directory).result.posterior.equals(reference_posterior)
    assert len(set(read_journal_indices(output_directory))) == len(read_journal_indices(output_directory))


def test_killed_or_signaled_driver_leaves_no_process_and_resumes(tmp_path, reference_posterior):
    for number, count in (signal.SIGKILL, 300), (signal.SIGUSR1, 1000):
        with start_driver(tmp_path, workers=2) as process:
            wait_until(lambda count=count: len(read_journal_indices(tmp_path)) > count)
            children = process.children(recursive=True)
            process.send_signal(number)
            assert process.wait(15) == (-number if number == signal.SIGKILL else 128 + number)
        wait_until(lambda children=children: have_all_exited(children), 20)
    flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, workers=0, **OPTIONS)
    assert_matches_reference(tmp_path, reference_posterior)


def test_default_run_stays_on_loopback_replaces_killed_actors_and_leaves_no_process(tmp_path, reference_posterior):
    with start_driver(tmp_path) as process:
        for name, count in ("LikelihoodWorker", 200), ("SurrogateServer", 1100):
            wait_until(lambda count=count: len(read_journal_indices(tmp_path)) > count)
            assert_loopback_only([process])
            children = process.children(recursive=True)
            find_actors(process, name)[0].kill()
        assert process.wait(120) == 0
    wait_until(lambda: have_all_exited(children), 3)
    assert_matches_reference(tmp_path, reference_posterior)


def test_run_survives_the_loss_of_one_of_two_nodes(tmp_path, reference_posterior):
    environment = os.environ | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    address_file = tmp_path / "address"
    output_directory = tmp_path / "run"
    with start_process(
        [*FLEXRAY, "node", "--address-file", address_file], env=environment, stdout=subprocess.PIPE
    ) as head:
        wait_until(address_file.exists)
        assert head.stdout.readline().decode().endswith(f"cores in the cluster at {address_file.read_text()}\n")
        with (
            start_process([*FLEXRAY, "node", "--address", address_file.read_text()], env=environment) as second_node,
            start_driver(
                output_directory, env=environment, address=address_file.read_text(), nodes=2, workers=2
            ) as process,
        ):
            wait_until(lambda: len(read_journal_indices(output_directory)) > 300)
            assert len(find_actors(second_node, "LikelihoodWorker")) == 1
            assert_loopback_only([head, second_node, process])
            for child in [*second_node.children(recursive=True), second_node]:
                with suppress(psutil.Error):
                    child.kill()
            assert process.wait(120) == 0
        run_command_line = [
            *FLEXRAY,
            "run",
            "examples/demo.toml",
            "--outdir",
            tmp_path / "few",
            "--address",
            address_file.read_text(),
        ]
        completed = subprocess.run(
            [*run_command_line, "--nodes=3", "--wait=1"], cwd=ROOT, env=environment, capture_output=True
        )
        assert completed.returncode == 1
        assert b"of 3 nodes joined" in completed.stderr
        head.terminate()
        head.wait(20)
    assert_matches_reference(output_directory, reference_posterior)


def assert_loopback_only(roots):
    processes = [process for root in roots for process in (root, *root.children(recursive=True))]
    sockets = []
    for process in processes:
        with suppress(psutil.Error):
            sockets += process.net_connections("inet")
    assert sum(connection.status == psutil.CONN_LISTEN for connection in sockets) >= 4
    addresses = {endpoint.ip for connection in sockets for endpoint in (connection.laddr, connection.raddr) if endpoint}
    assert addresses <= LOOPBACK_ADDRESSES


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_default_run_uses_only_loopback_addresses(tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto", "-o", tmp_path / "trace"]
    with start_driver(tmp_path / "run", trace, workers=1) as process:
        assert process.wait(200) == 0
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    assert "127.0.0.1" in "".join(addresses)
    assert set(addresses) <= LOOPBACK_ADDRESSES


def test_points_that_crash_or_hang_are_isolated(tmp_path):
    evaluated_x = []
    flexray.sample(
        lambda point: evaluated_x.append(point["x"]) or gaussian_log_likelihood(point),
        UNIFORM_PRIORS,
        workers=0,
        **OPTIONS,
    )
    crashing_x, hanging_x = [x for x in evaluated_x[100:500] if x < -3][:2]

    def crashing_likelihood(point):
        if point["x"] == crashing_x:
            ctypes.string_at(0)
        if point["x"] == hanging_x:
            time.sleep(1000)
        return -0.5 * (((point["x"] - 1) / 0.3) ** 2 + (point["y"] / 0.6) ** 2)

    summary = flexray.sample(crashing_likelihood, UNIFORM_PRIORS, workers=2, call_timeout=1, **OPTIONS).summary
    assert (summary["converged"], summary["failed_calls"]) == (True, 2)
    assert "crashed" in summary["first_failure"]


def test_already_initialized_ray_is_used_and_left_running(reference_posterior):
    import ray

    from flexray.execution.hardware import discover_hardware
    from flexray.execution.ray import cluster

    with cluster.set_ray_environment(is_private=True), cluster.start_private_cluster(discover_hardware(), cpu_count=2):
        assert flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, **OPTIONS).result.posterior.equals(
            reference_posterior
        )
        assert ray.get(ray.put(5)) == 5


def test_full_disk_gives_a_message_and_a_run_that_resumes(tmp_path, reference_posterior):
    """A limit on file size makes writes fail part of the way through, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
    try:
        with pytest.raises(flexray.RunError, match=r"Cannot write .* Free some space"):
            flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, workers=0, **OPTIONS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, workers=0, **OPTIONS)
    assert_matches_reference(tmp_path, reference_posterior)


def test_two_runs_cannot_share_a_directory(tmp_path):
    with lock_directory(tmp_path), pytest.raises(flexray.InputError, match="Another run is using"):
        flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, workers=0, **OPTIONS)
