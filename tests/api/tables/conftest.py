import json

import httpx
import pytest

from estimand.api.endpoints import answer
from estimand.core.limits import Limits


@pytest.fixture
def describe():
    """Post a table to /v1/columns; gives the decoded reply."""

    def post(table, **parts):
        content = table if isinstance(table, bytes) else table.encode()
        form = httpx.Request("POST", "/", files={"table": content}, data=parts)
        reply = answer("/v1/columns", form.read(), form.headers["content-type"], Limits())
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    return post
