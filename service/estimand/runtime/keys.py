"""Bearer keys."""

import hashlib
import hmac
from collections.abc import Iterable

from pydantic import SecretStr

from estimand.runtime.failures import unauthorized


class Keys:
    """Compares digests, and all of them, so that timing tells neither a key's length nor place."""

    def __init__(self, keys: Iterable[SecretStr]) -> None:
        self._digests = [_digest(key.get_secret_value().encode()) for key in keys]

    def check(self, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        offered = _digest(key.strip())
        matches = sum(hmac.compare_digest(offered, digest) for digest in self._digests)
        if not matches or scheme.lower() != b"bearer":
            raise unauthorized()


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
