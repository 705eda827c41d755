"""Chromium on local files. It resolves no host name, so it reaches no network."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.render.test_report_browser import FLAGS

PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
DESK = {"viewport": {"width": 1200, "height": 800}}


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


def opened(browser, path, device=DESK, scheme="light"):
    page = browser.new_context(**device, color_scheme=scheme).new_page()
    page.set_default_timeout(20_000)
    page.goto(Path(path).resolve().as_uri())
    return page


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
