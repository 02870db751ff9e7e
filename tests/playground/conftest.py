import pytest

from tests.harness import serve
from tests.playground import browsers
from tests.playground.visitor import Visitor


@pytest.fixture(scope="module")
def browser(request, tmp_path_factory):
    """Chromium, unless a module is parametrised over both."""
    is_firefox = getattr(request, "param", "chromium") == "firefox"
    profile = tmp_path_factory.mktemp("profile")
    with browsers.firefox(profile) if is_firefox else browsers.chromium() as launched:
        yield launched


@pytest.fixture
def stranger(browser):
    """A visitor who has opened nothing yet. A fault in the browser fails the test."""
    browser.faults.clear()
    yield Visitor(browser)
    assert browser.faults == []


@pytest.fixture
def visitor(stranger, server):
    """A visitor to the playground, with its quickest example answered."""
    if stranger.browser.call("() => location.href") != f"{server}/":
        stranger.open(server)
    stranger.click("Coin tosses")
    return stranger


@pytest.fixture(scope="module")
def guarded():
    """A service under a path prefix, whose one key is "right-key"."""
    with serve("--workers", 1, "--api-keys", "right-key", "--root-path", "/stats") as running:
        yield f"{running.url}/stats/"
