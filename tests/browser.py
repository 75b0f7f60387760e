"""Open pages in headless Chromium.

Import the fixture into a test module, and call it with a path or a local address::

    from tests.browser import open_page  # noqa: F401

    def test_title(open_page, tmp_path):  # noqa: F811
        page = open_page(tmp_path / "report.html")  # a Playwright page

A script error, a dialog or a request to anywhere else fails the test.
"""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def missing_tool(reason):
    """Skip the test, or fail it where every tool is meant to be installed."""
    if os.environ.get("MOTEWATCH_REQUIRE_TOOLS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def chromium():
    """A Playwright browser that drives the Chromium on PATH."""
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        missing_tool("Chromium is not on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing_tool("the playwright package is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@pytest.fixture
def open_page():
    problems = []

    def watch_dialog(dialog):
        problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def watch_console(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_(place, **options):
        address = place.resolve().as_uri() if isinstance(place, Path) else place

        def keep_local(route):
            if urlsplit(route.request.url)[:2] == urlsplit(address)[:2]:
                route.continue_()
            else:
                problems.append(f"request: {route.request.url}")
                route.abort()

        page = browser.new_page(**{"viewport": {"width": 1360, "height": 900}, **options})
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: problems.append(f"script error: {error.stack}"))
        page.on("dialog", watch_dialog)
        page.on("console", watch_console)
        page.route("http*://**", keep_local)
        page.goto(address)
        return page

    # One browser per test: Playwright's event loop must not outlive it into tests that use asyncio.
    with chromium() as browser:
        yield open_
    assert problems == []
