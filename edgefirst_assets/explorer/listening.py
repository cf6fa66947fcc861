"""Where the explorer listens."""

import socket
from urllib.parse import urlsplit

from edgefirst_assets.config import Config
from edgefirst_assets.errors import ConfigError

HOST = "127.0.0.1"
LOOPBACK_NAMES = (HOST, "localhost")

_DEFAULT_PORT = 3001


def port_of(config: Config) -> int:
    """Return the port of a loopback `explorer_url`. Any other host is assumed to forward to the default."""
    address = urlsplit(config.explorer_url)
    return address.port if address.hostname in LOOPBACK_NAMES and address.port else _DEFAULT_PORT


def listen(port: int, server: str = "The explorer") -> socket.socket:
    """Open a listening socket on the loopback address. Port 0 picks any free port."""
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise ConfigError(f"{server} cannot listen on port {port} ({error}). Choose another port.") from None


def address_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"
