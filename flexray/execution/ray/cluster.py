"""Start or join a Ray cluster, and restrict its network access. This is the only module that uses Ray's private names.

A private cluster listens only on loopback and requires a random token. No node that flexray starts reports usage
statistics or queries a cloud metadata address.
"""

import logging
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from flexray.errors import InputError, Interrupted, RunError
from flexray.execution.hardware import Hardware, discover_hardware
from flexray.execution.ray.actors import THREAD_VARIABLES
from flexray.execution.ray.addresses import find_address_toward_head, find_address_toward_host
from flexray.execution.ray.processes import find_node_processes, kill_processes, start_cleanup_process
from flexray.execution.signals import interrupt_on_signal
from flexray.storage.output_files import validate_output_file, write_output_file

__all__ = ["join_cluster", "serve_node", "set_ray_environment", "start_private_cluster"]

_LOOPBACK_ADDRESS = "127.0.0.1"
_TOKEN_VARIABLES = ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
# The API server queries cloud metadata addresses even if usage statistics are disabled. flexray uses none of these.
_DISABLED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
_ADDRESS_SIGNATURE = rb"(\d+(\.\d+){3}|\[[0-9a-f:]+\]):\d+\Z"  # the only content that --address-file overwrites
_MAX_TEMP_PATH_LENGTH = 18  # Ray's socket paths, which begin with it, must fit in 107 bytes
_MIN_OBJECT_STORE_BYTES = 2**27
_MAX_OBJECT_STORE_BYTES = 2**32
_MEMORY_PER_OBJECT_STORE_BYTE = 20
_NODE_POLL_SECONDS = 0.5


def _reload_ray_settings() -> None:
    """Make Ray read the environment again. By itself it does so only once, on import."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _has_token() -> bool:
    return any(os.environ.get(name) for name in _TOKEN_VARIABLES)


def _build_environment(is_private: bool) -> dict[str, str]:
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_task_events_report_interval_ms": "0",
        "RAY_event_stats": "0",
        "RAY_worker_niceness": "0",
        # Ray monitors the memory of the entire machine, so another user's job would make it kill flexray's workers.
        "RAY_memory_monitor_refresh_ms": "0",
        **dict.fromkeys(THREAD_VARIABLES, "1"),
    }
    if is_private:
        variables["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name, this selects loopback on Linux too
    if is_private or _has_token():
        variables["RAY_AUTH_MODE"] = "token"
    return variables


@contextmanager
def set_ray_environment(*, is_private: bool) -> Iterator[None]:
    """Set the environment variables of Ray and its processes within the block, and restore them afterwards.

    Parameters
    ----------
    is_private : bool
        Whether to restrict the cluster to loopback, with a new random token. Otherwise the user's token applies.
    """
    variables = _build_environment(is_private)
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    _reload_ray_settings()
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        _reload_ray_settings()


@contextmanager
def _override_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute within the block. If a new Ray lacks it, this raises, so no restriction is lost silently."""
    original_value = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original_value)


@contextmanager
def _restrict_network_access(local_address: str) -> Iterator[None]:
    """Disable Ray's optional services, and stop Ray from replacing a loopback address with the external one."""
    with ExitStack() as stack:
        is_external = local_address != _LOOPBACK_ADDRESS
        stack.enter_context(_override_attribute(ray_constants, "ENABLE_RAY_CLUSTER", is_external))
        for method_name in _DISABLED_SERVICES:
            stack.enter_context(_override_attribute(Node, method_name, lambda *_, **__: None))
        yield


def _get_node_options(hardware: Hardware, cpu_count: int) -> dict[str, Any]:
    """Return explicit resources for a new node, since Ray's own detection ignores the job's limits."""
    object_store_bytes = hardware.memory_bytes // _MEMORY_PER_OBJECT_STORE_BYTE
    return {
        "num_cpus": cpu_count,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # detecting TPUs queries a metadata address
        "object_store_memory": min(max(object_store_bytes, _MIN_OBJECT_STORE_BYTES), _MAX_OBJECT_STORE_BYTES),
        "include_dashboard": False,
    }


def _create_node_directory() -> tempfile.TemporaryDirectory[str]:
    parent = tempfile.gettempdir()
    if len(parent) > _MAX_TEMP_PATH_LENGTH:
        parent = "/tmp"
    return tempfile.TemporaryDirectory(prefix="flexray-", dir=parent, ignore_cleanup_errors=True)


def _initialize_ray(address: str, **options: Any) -> None:
    ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)


@contextmanager
def join_cluster(address: str) -> Iterator[None]:
    """Connect to the cluster whose head is at `address` (HOST:PORT), and disconnect after the block."""
    with _restrict_network_access(find_address_toward_head(address)), ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            _initialize_ray(address)
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise InputError(
                f"The Ray cluster at {address} cannot be joined ({str(error).splitlines()[0]}). Run this on one of "
                "its nodes, with its token in RAY_AUTH_TOKEN."
            ) from error
        yield


@contextmanager
def start_private_cluster(hardware: Hardware, cpu_count: int) -> Iterator[None]:
    """Run a single-node cluster on loopback within the block, which must be within `set_ray_environment`.

    Ray's processes also end when the calling thread does.

    Parameters
    ----------
    hardware : Hardware
        Its memory sets the size of the object store.
    cpu_count : int
        The number of CPUs to declare to Ray.
    """
    with _restrict_network_access(_LOOPBACK_ADDRESS), _create_node_directory() as directory, ExitStack() as stack:
        # Workers that are within a call outlive `ray.shutdown`, and cannot be found after it. So they are listed
        # before it and killed after it. The callbacks run in reverse order.
        processes: list[psutil.Process] = []
        stack.callback(kill_processes, processes)
        stack.callback(ray.shutdown)
        stack.callback(lambda: processes.extend(find_node_processes(directory)))
        _initialize_ray("local", _temp_dir=directory, **_get_node_options(hardware, cpu_count))
        with start_cleanup_process(directory):
            yield


@contextmanager
def _start_node(head_address: str | None, local_address: str, hardware: Hardware) -> Iterator[Node]:
    """Run one node of a multi-node cluster within the block. Without `head_address`, it is the head."""
    with _restrict_network_access(local_address), _create_node_directory() as directory, ExitStack() as stack:
        stack.callback(lambda: kill_processes(find_node_processes(directory)))
        parameters = RayParams(
            gcs_address=head_address,
            node_ip_address=local_address,
            temp_dir=directory,
            min_worker_port=0,  # the system chooses free ports, so that jobs can share a machine
            **_get_node_options(hardware, hardware.worker_capacity),
        )
        try:
            node = Node(parameters, head=not head_address, shutdown_at_exit=False)
        except ray.exceptions.AuthenticationError as error:
            raise InputError(
                f"The head at {head_address} refused the token in RAY_AUTH_TOKEN. Set the same token on every node."
            ) from error
        except Exception as error:
            raise RunError(f"Ray did not start on {os.uname().nodename}: {error}") from error
        with start_cleanup_process(directory):
            yield node


def serve_node(
    *, head_address: str | None, reachable_from: str, address_file: Path | None, on_started: Callable[[str, int], None]
) -> None:
    """Run one node of a cluster until a signal arrives.

    Parameters
    ----------
    head_address : str or None
        HOST:PORT of the head to join. If it is None, this node is the head.
    reachable_from : str
        For a head, the name of a host that must be able to reach it. This selects the network.
    address_file : Path or None
        Receives the head's address once the node is running.
    on_started : callable
        Called with the head's address and this node's core count, once the node is running.

    Raises
    ------
    InputError
        If no token is set, or the head is unreachable or refuses the token.
    RunError
        If Ray does not start, stops, or loses its head.
    """
    if not _has_token():
        raise InputError(
            "A cluster needs a secret token, the same on every node and in the run. "
            "Set one: export RAY_AUTH_TOKEN=$(od -An -tx1 -N32 /dev/urandom | tr -d ' \\n')"
        )
    if address_file:
        validate_output_file(address_file, _ADDRESS_SIGNATURE)
    local_address = find_address_toward_head(head_address) if head_address else find_address_toward_host(reachable_from)
    hardware = discover_hardware()
    with (
        suppress(Interrupted),
        interrupt_on_signal(),
        set_ray_environment(is_private=False),
        _start_node(head_address, local_address, hardware) as node,
    ):
        on_started(node.gcs_address, hardware.worker_capacity)
        if address_file:
            write_output_file(address_file, node.gcs_address.encode(), _ADDRESS_SIGNATURE)
        while node.remaining_processes_alive():
            time.sleep(_NODE_POLL_SECONDS)
        raise RunError(f"Ray stopped on {os.uname().nodename}, or lost its head. Check the head, and restart the node.")
