"""Headless Chromium for the tests that open a page."""

import shutil

import pytest

from edgefirst_assets_tests.conftest import unavailable

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def browser_page():
    """A blank Playwright page in the `chromium` on PATH."""
    executable = shutil.which("chromium")
    if executable is None:
        unavailable("there is no `chromium` on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_QUIET)
        yield browser.new_page(viewport={"width": 1280, "height": 900})
        browser.close()
