"""The web app: its routes, its security headers and allowed hosts, and how it is served."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgefirst_assets.errors import EdgeFirstError
from edgefirst_assets.explorer.listening import LOOPBACK_NAMES
from edgefirst_assets.explorer.pages import Pages

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'self' 'unsafe-inline'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def create_app(config_path: Path) -> Starlette:
    pages = Pages(config_path)
    routes = {
        "/": pages.verdict,
        "/objects": pages.objects,
        "/objects.csv": pages.objects_csv,
        "/frame": pages.frame,
        "/tracks": pages.tracks,
        "/sessions": pages.sessions,
        "/session": pages.session,
        "/profiles": pages.profiles,
        "/suspects": pages.suspects,
        "/suspects.csv": pages.suspects_csv,
        "/history": pages.history,
        "/history/{run}/{name}": pages.kept_file,
        "/runs/{run}": pages.run,
        "/state": pages.state,
        "/style.css": _static("text/css", "report/templates/report.css", "explorer/static/explorer.css"),
        "/explorer.js": _static("text/javascript", "explorer/static/explorer.js"),
    }
    # Allow only these hosts: with DNS rebinding, another site's script could otherwise read the frames.
    hosts = [*LOOPBACK_NAMES, str(urlsplit(pages.watcher.project.config.explorer_url).hostname)]
    app = Starlette(
        routes=[Route(path, page) for path, page in routes.items()],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=_with_headers),
        ],
        exception_handlers=dict.fromkeys((EdgeFirstError, HTTPException, OSError), pages.problem),
    )
    app.state.watcher = pages.watcher
    return app


def _static(media_type: str, *names: str) -> Callable[[Request], Response]:
    content = b"".join((files("edgefirst_assets") / name).read_bytes() for name in names)
    return lambda request: Response(content, media_type=media_type)


async def _with_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await answer(request)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def serve(config_path: Path, listener: socket.socket) -> None:
    import uvicorn

    app = create_app(config_path)
    threading.Thread(target=app.state.watcher.warm_up, daemon=True).start()
    settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2, server_header=False)
    uvicorn.Server(settings).run([listener])


def serve_beside(config_path: Path, listener: socket.socket) -> None:
    """Serve in a child process that ends with this one, even if this one calls exec or is killed."""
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
