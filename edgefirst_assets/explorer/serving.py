"""Serve the explorer, alone or beside another program. Importing this loads no web library."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from edgefirst_assets.errors import require_posix


def serve(config_path: Path, listener: socket.socket) -> None:
    import uvicorn

    from edgefirst_assets.explorer.app import create_app

    app = create_app(config_path)
    threading.Thread(target=app.state.watcher.warm_up, daemon=True).start()
    settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2, server_header=False)
    uvicorn.Server(settings).run([listener])


def serve_beside(config_path: Path, listener: socket.socket) -> None:
    """Serve in a child process that ends with this one, even if this one calls exec or is killed."""
    require_posix("Serving the Dagster UI with the explorer")
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", __name__, str(config_path), str(listener.fileno())]
    with theirs, listener:
        subprocess.Popen(command, stdin=theirs.fileno(), pass_fds=[listener.fileno()], start_new_session=True)
    os.set_inheritable(ours.detach(), True)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
