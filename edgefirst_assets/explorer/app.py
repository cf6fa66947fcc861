"""The web app: its routes, its security headers and allowed hosts, and how it is served."""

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
        "/seek": pages.seek,
        "/compare": pages.compare,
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
