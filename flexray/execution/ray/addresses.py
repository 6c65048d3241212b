"""Find the local IP address that a node of a multi-node cluster must use."""

import re
import socket

from flexray.errors import InputError

__all__ = ["find_address_toward_head", "find_address_toward_host", "parse_address"]

_MAX_PORT = 65535
_DISCARD_PORT = 9
_CONNECT_TIMEOUT_SECONDS = 20


def parse_address(address: str) -> tuple[str, int]:
    """Return the host and the port of an `address` of the form HOST:PORT, or raise an `InputError`."""
    host, _, port = address.rpartition(":")
    if not host or not re.fullmatch("[0-9]{1,5}", port) or int(port) > _MAX_PORT:
        raise InputError(
            f"The address {address!r} is not of the form HOST:PORT. Use the one that `flexray node` prints."
        )
    return host, int(port)


def find_address_toward_host(host: str) -> str:
    """Return this machine's IP address on the network that reaches `host`. No packet is sent to `host`."""
    try:
        # Connecting a UDP socket only selects a route.
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp_socket:
            udp_socket.connect((host, _DISCARD_PORT))
            return udp_socket.getsockname()[0]
    except (OSError, TypeError) as error:  # TypeError: the IDNA codec rejects the host name
        raise InputError(f"There is no route to {host!r} ({error}). Check the host name.") from error


def find_address_toward_head(head_address: str) -> str:
    """Connect to the head at `head_address` (HOST:PORT), and return the local IP address of that connection.

    Raises
    ------
    InputError
        If the connection fails. Ray itself would retry for many minutes.
    """
    try:
        with socket.create_connection(parse_address(head_address), timeout=_CONNECT_TIMEOUT_SECONDS) as connection:
            return connection.getsockname()[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"No Ray head answers at {head_address} ({error}). Start one with `flexray node`.") from error
