"""The ways in which serving, rather than estimating, can fail."""

from estimand.api import problems
from estimand.api.problems import Reply


class Unserved(Exception):
    """The request ends in the problem called `code`; `fault` is for the log alone."""

    def __init__(
        self,
        code: str,
        detail: str,
        fault: str | None = None,
        headers: dict[str, str] | None = None,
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
    return Unserved("overloaded", f"{cause}; try again shortly", headers={"Retry-After": "1"})


def unauthorized() -> Unserved:
    detail = "send a valid key as 'Authorization: Bearer KEY'"
    return Unserved("unauthorized", detail, headers={"WWW-Authenticate": "Bearer"})


def wrong_method(allowed: str) -> Unserved:
    detail = f"this path takes {allowed}"
    return Unserved("method_not_allowed", detail, headers={"Allow": allowed})


def unsupported_encoding() -> Unserved:
    detail = "send the body as it is, or with 'Content-Encoding: gzip'"
    return Unserved("unsupported_encoding", detail, headers={"Accept-Encoding": "gzip"})


def internal_error(fault: str) -> Unserved:
    detail = "the service failed on this request; report its X-Request-ID header to the operator"
    return Unserved("internal_error", detail, fault)
