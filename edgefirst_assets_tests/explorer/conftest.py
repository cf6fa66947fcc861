import contextlib
import threading
from html.parser import HTMLParser

import httpx
import pytest
import uvicorn

from edgefirst_assets.explorer.app import create_app
from edgefirst_assets.explorer.listening import address_of, listen
from edgefirst_assets_tests.toy import BLIND, MODEL, Toy, gate, write_detector


@contextlib.contextmanager
def exploring(config):
    """A real server in a thread. Yields a client of it."""
    server = uvicorn.Server(uvicorn.Config(create_app(config), log_level="warning"))
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=address_of(listener), trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def links(text):
    """The text and the address of each link."""

    class Finder(HTMLParser):
        is_inside = False

        def handle_starttag(self, tag, attributes):
            if tag == "a":
                found.append(["", dict(attributes)["href"]])
                self.is_inside = True

        def handle_endtag(self, tag):
            self.is_inside &= tag != "a"

        def handle_data(self, data):
            if self.is_inside:
                found[-1][0] += data

    found = []
    Finder().feed(text)
    return [(words.strip(), address) for words, address in found]


def blocked_toy(folder):
    """`blind` sees none of the 33 dogs that `toy` finds, in `a`, `b` and `c`. `raw` has no labels."""
    toy = Toy(folder)
    write_detector(folder / "blind.onnx", channels=(0, 2))
    for name in "abc":
        toy.add_session(name, frames=11)
    toy.write_frame("raw", "f000", {3: "cat"})
    (toy.sessions / "b/session.toml").write_text('light = "night"')
    toy.configure(models=MODEL + BLIND + gate("blind").replace("0.3 }", '0.3, where = { label = "Dog" } }'))
    assert toy.run_steps()["gate"]["verdict"] == "block"
    return toy


@pytest.fixture
def blocked(tmp_path):
    return blocked_toy(tmp_path / "project")
