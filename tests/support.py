"""Call an endpoint as a client would, without a server."""

import json

import numpy as np

from estimand.api.endpoints import answer
from estimand.core.limits import Limits


def call(path, body, limits=None):
    """The status and decoded reply. `body` is bytes, or JSON values that may hold NumPy arrays."""
    payload = body if isinstance(body, bytes) else json.dumps(body, default=_plain).encode()
    reply = answer(path, payload, "application/json", limits or Limits())
    return reply.status, json.loads(reply.body, parse_constant=_refuse)


def ok(path, body, limits=None):
    """The decoded reply to a request that must succeed."""
    status, reply = call(path, body, limits)
    assert status == 200, reply
    return reply


def codes(reply):
    """Of its warnings."""
    return [warning["code"] for warning in reply["warnings"]]


def _plain(value):
    return np.asarray(value).tolist()


def _refuse(constant):
    raise AssertionError(f"the reply holds {constant}, which is not JSON")
