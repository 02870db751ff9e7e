import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the browser tests need `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(
        permissions=["clipboard-read", "clipboard-write"], reduced_motion="reduce"
    )


@pytest.fixture
def blank(tab):
    """A page whose test fails on a script error, a breach of the CSP or a call to another host."""
    faults = []

    def on_error(error):
        faults.append(str(error))

    def on_console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def refuse(route):
        faults.append(f"a request for {route.request.url}")
        route.abort()

    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.emulate_media(color_scheme="light")
    tab.on("pageerror", on_error)
    tab.on("console", on_console)
    tab.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    tab.remove_listener("pageerror", on_error)
    tab.remove_listener("console", on_console)
    assert faults == []


@pytest.fixture
def page(blank, server):
    """The playground, with its opening example answered."""
    if blank.url == f"{server}/":
        blank.get_by_role("button", name="Lifetimes").click()
    else:
        blank.goto(server)
    expect(blank.get_by_role("status")).to_contain_text("Answered")
    return blank
