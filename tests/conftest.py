import pytest

from tests.harness import serve


@pytest.fixture(scope="session")
def server():
    """The base URL of a real `estimand serve` on a free loopback port."""
    with serve("--workers", 2) as running:
        yield running.url
