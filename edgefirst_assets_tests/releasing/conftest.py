import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from edgefirst_assets_tests.toy import MODEL, TWIN

SECRET = "s3cret-token"
DOGS = '{ metric = "box.recall", min = 0.9, where = { label = "dog" } }'


def configure(toy, threshold, rule=DOGS, settings=""):
    gate = '[gate]\ncandidate = "twin"\nbaseline = "toy"\nscope = "recorded"\n'
    rules = f'rules = [{{ metric = "box.ap", max_drop = 0.01 }}, {rule}]\n'
    toy.configure(settings, f"{MODEL}{TWIN}threshold = {threshold}\n{gate}{rules}")


@pytest.fixture
def dim(rivals):
    """Under a threshold of 0.7, `twin` misses three dim dogs in `night` and five dim cats in `dusk`."""
    for session, label, count in (("night", "dog", 3), ("dusk", "cat", 5)):
        scenes = rivals.add_session(session, frames=1) | {f"g{at}": {at: label} for at in range(count)}
        for name in list(scenes)[1:]:
            rivals.write_frame(session, name, scenes[name], brightness=150)
        rivals.write_labels(session, scenes)
    configure(rivals, 0.5)
    return rivals


@contextlib.contextmanager
def receiving():
    """A webhook on loopback. Yields its Apprise URL, and the list of the notices that it gets."""
    notices = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/{SECRET}", notices
        finally:
            server.shutdown()
