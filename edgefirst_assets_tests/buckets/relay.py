"""Stands between the product and the test's S3 server, to count requests and to spoil some."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

SLOW_DOWN, HANG_UP, CUT_SHORT, DENY = "slow down", "hang up", "cut short", "deny"
_ERRORS = {SLOW_DOWN: (503, "SlowDown"), DENY: (403, "AccessDenied")}


class Relay(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.requests = port, []
        self.fault = lambda path: None

    @contextlib.contextmanager
    def relaying(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        with self:
            yield f"http://127.0.0.1:{self.server_port}"
            self.shutdown()

    def downloads(self):
        """The names of the objects that were asked for since the last call."""
        names, self.requests = [unquote(path).split("/")[-1] for path in self.requests if "?" not in path], []
        return sorted(names)

    def handle_error(self, *_):
        """The product hangs up on answers that it no longer wants."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.fault(self.path)
        self.close_connection = True
        if fault in _ERRORS:
            status, code = _ERRORS[fault]
            body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            self._answer(status, [("Content-Length", len(body))], body)
        elif fault != HANG_UP:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as target:
                target.request("GET", self.path, headers=dict(self.headers))
                answer = target.getresponse()
                body = answer.read()
            headers = [
                each for each in answer.getheaders() if each[0] not in ("Content-Length", "Transfer-Encoding")
            ]
            headers.append(("Content-Length", len(body)))
            self._answer(answer.status, headers, body[: len(body) // 2] if fault == CUT_SHORT else body)

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for header in (*headers, ("Connection", "close")):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
