"""The ways in which serving, rather than estimating, can fail."""

from estimand.api import problems
from estimand.api.endpoints import Reply

Headers = tuple[tuple[bytes, bytes], ...]


class Unserved(Exception):
    """The request ends in the problem called `code`; `fault` is for the log alone."""

    def __init__(
        self, code: str, detail: str, fault: str | None = None, headers: Headers = ()
    ) -> None:
        super().__init__(detail)
        self.headers = headers
        self.code = code
        self.detail = detail
        self.fault = fault

    @property
    def reply(self) -> Reply:
        return problems.problem(self.code, self.detail)


class ClientGone(Exception):
    """Nobody is left to answer."""


def overloaded(cause: str) -> Unserved:
    return Unserved("overloaded", f"{cause}; try again shortly", headers=((b"retry-after", b"1"),))


def unauthorized() -> Unserved:
    detail = "send a valid key as 'Authorization: Bearer KEY'"
    return Unserved("unauthorized", detail, headers=((b"www-authenticate", b"Bearer"),))


def wrong_method(allowed: str) -> Unserved:
    detail = f"this path takes {allowed}"
    return Unserved("method_not_allowed", detail, headers=((b"allow", allowed.encode()),))


def internal_error(fault: str) -> Unserved:
    detail = "the service failed on this request; report its X-Request-ID header to the operator"
    return Unserved("internal_error", detail, fault)
