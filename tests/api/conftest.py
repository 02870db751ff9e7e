import json

import httpx
import pytest

from estimand.api.endpoints import answer
from estimand.core.limits import Limits


@pytest.fixture
def upload():
    """Post a table and a request as a form; gives the status and the decoded reply."""

    def post(table, request, path="/v1/mle", **parts):
        content = table if isinstance(table, bytes) else table.encode()
        form = httpx.Request(
            "POST", "/", files={"table": content}, data={"request": json.dumps(request), **parts}
        )
        reply = answer(path, form.read(), form.headers["content-type"], Limits())
        return reply.status, json.loads(reply.body)

    return post
