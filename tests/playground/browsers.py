"""One small interface to two browsers.

Playwright drives Chromium. It cannot drive a stock Firefox, which speaks WebDriver BiDi itself.
"""

import json
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from itertools import count

import pytest
import websocket
from playwright.sync_api import sync_playwright

from tests.runtime.jobs import eventually

WIDTH, HEIGHT = 1280, 900
# Left to itself, Firefox calls its maker's servers. Nothing listens at this proxy.
OFFLINE = {"network.proxy.type": 1, "network.proxy.failover_direct": False} | {
    f"network.proxy.{scheme}{suffix}": value
    for scheme in ("http", "ssl")
    for suffix, value in (("", "127.0.0.1"), ("_port", 9))
}


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"these tests need `{names[0]}` on PATH")
    return path


class Chromium:
    """`faults` gathers script errors, breaches of the CSP and calls to other hosts."""

    def __init__(self, page):
        self.page, self.faults = page, []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._on_console)
        page.on("request", self._on_request)

    def _on_console(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _on_request(self, request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            self.faults.append(f"a request for {request.url}")

    def open(self, url):
        self.page.goto(url)

    def back(self):
        self.page.go_back()

    def call(self, function, *arguments):
        return self.page.evaluate(f"(all) => ({function})(...all)", list(arguments))

    def click_at(self, x, y):
        self.page.mouse.click(x, y)

    def choose_file(self, selector, path):
        self.page.locator(selector).set_input_files(path)


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        page = browser.new_page(
            viewport={"width": WIDTH, "height": HEIGHT},
            permissions=["clipboard-read", "clipboard-write"],
            reduced_motion="reduce",
        )
        yield Chromium(page)


class Firefox:
    """`faults` gathers script errors."""

    def __init__(self, socket):
        self._socket, self._ids, self.faults = socket, count(), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = {"context": self._send("browsingContext.create", type="tab")["context"]}
        size = {"width": WIDTH, "height": HEIGHT}
        self._send("browsingContext.setViewport", viewport=size, **self._tab)

    def _send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            if message["params"].get("type") == "javascript":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _evaluate(self, expression):
        reply = self._send(
            "script.evaluate", expression=expression, target=self._tab, awaitPromise=True
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return reply["result"]

    def open(self, url):
        self._send("browsingContext.navigate", url=url, wait="complete", **self._tab)

    def back(self):
        self._send("browsingContext.traverseHistory", delta=-1, **self._tab)

    def call(self, function, *arguments):
        called = f"(async () => await ({function})(...{json.dumps(arguments)}) ?? null)()"
        return json.loads(self._evaluate(f"{called}.then(JSON.stringify)")["value"])

    def click_at(self, x, y):
        steps = [
            {"type": "pointerMove", "x": round(x), "y": round(y)},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]
        mouse = {"type": "pointer", "id": "mouse", "actions": steps}
        self._send("input.performActions", actions=[mouse], **self._tab)

    def choose_file(self, selector, path):
        found = self._evaluate(f"document.querySelector({json.dumps(selector)})")
        element = {"sharedId": found["sharedId"]}
        self._send("input.setFiles", element=element, files=[str(path)], **self._tab)


@contextmanager
def firefox(profile):
    path = program("firefox-esr", "firefox")
    preferences = OFFLINE | {"dom.events.testing.asyncClipboard": True}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, **quiet) as process:
        try:
            address = profile / "WebDriverBiDiServer.json"
            eventually(lambda: address.exists() and address.stat().st_size, 60)
            url = f"ws://127.0.0.1:{json.loads(address.read_text())['ws_port']}/session"
            options = {"timeout": 60, "suppress_origin": True, "http_no_proxy": ["127.0.0.1"]}
            with closing(websocket.create_connection(url, **options)) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
