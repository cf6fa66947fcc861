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


_CUT_NUMBERS = """() => {
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement;
    if (parent.closest("svg, option, code, .matrix") || !parent.checkVisibility()) continue;
    for (const found of node.data.matchAll(parent.closest("nav") ? /\\S+/g : /[+\\u2212]?\\d+([.,]\\d+)*/g)) {
      const range = new Range();
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      const [rect, ...more] = range.getClientRects();
      const room = (parent.closest("td, th") ?? document.body).getBoundingClientRect();
      const seen = (parent.closest(".scroll, .tile") ?? document.body).getBoundingClientRect();
      const isCut = rect?.right > Math.min(room.right, seen.right) + 1 || rect?.left < room.left - 1;
      if (rect?.width && (more.length || isCut)) {
        faults.push(`${found[0]} in ${parent.closest("[id]")?.id}`);
      }
    }
  }
  return faults;
}"""


def cut_numbers(page):
    """The numbers and the links of the top bar that wrap, leave their cell, or need scrolling sideways."""
    return page.evaluate(_CUT_NUMBERS)
