"""Bearer keys."""

import hashlib
import hmac
from collections.abc import Iterable

from fastapi import Request
from pydantic import SecretStr

from estimand.runtime.failures import unauthorized


class Keys:
    """Compares digests, and all of them, so that timing tells neither a key's length nor place."""

    def __init__(self, keys: Iterable[SecretStr]) -> None:
        self._digests = [_digest(key.get_secret_value().encode()) for key in keys]

    async def check(self, request: Request) -> None:
        """Refuses a request that lacks a key, if there are any."""
        if not self._digests:
            return
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        offered = _digest(key.encode("latin-1").strip())
        matches = sum(hmac.compare_digest(offered, digest) for digest in self._digests)
        if not matches or scheme.lower() != "bearer":
            raise unauthorized()


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
