"""The one bound on a request's work. It is counted, not timed, so that replicas answer alike.

The steps that a request may repeat without end are charged where they run, each at its `Price`.
The budget is ambient, as NumPy's error state is, since most of those steps know of no request.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, Self, TypeVar

from estimand.core.errors import NotConverged

Given = ParamSpec("Given")
Found = TypeVar("Found")

# A part that turns out hopeless must leave something to the parts after it.
_SHARE = 2 / 3


class _Overdrawn(BaseException):
    """Like a cancellation, it passes handlers that would silently go on without a failed step."""


class Budget:
    """A block that may do so much work. Past that it ends in `NotConverged`, for `reason`.

    `whole` gives the allowance, and is asked only once the `least` that it can be is spent. Inside
    another budget it may also take no more than `share` of what that has left, and its work counts
    there as 1 / `bought` as much.
    """

    __slots__ = ("_bought", "_outer", "_share", "_whole", "limit", "reason", "spent")

    def __init__(
        self,
        least: float,
        whole: Callable[[], float] | None = None,
        reason: str = "",
        bought: float = 1.0,
        share: float = 1.0,
    ) -> None:
        self.spent, self.limit, self.reason = 0.0, least, reason
        self._whole, self._bought, self._share = whole, bought, share

    def __enter__(self) -> Self:
        self._outer = outer = _current.get()
        self.limit = self._bought * min(self.limit, self._share * (outer.limit - outer.spent))
        _current.set(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        _current.set(self._outer)
        self._outer.spent += self.spent / self._bought
        if kind is _Overdrawn:
            raise NotConverged(self.reason) from None

    def affords(self, work: float) -> bool:
        return self.spent + work <= self.limit or work <= self.left()

    def left(self) -> float:
        if self._whole is not None:
            self.limit = self._bought * min(self._whole(), self._share * self._outer.left())
            self._whole = None
        return self.limit - self.spent


_current = ContextVar("budget", default=Budget(math.inf))  # noqa: B039
current = _current.get


def share(is_last: bool = False) -> Budget:
    """For one of several parts of a request, each of which can be refused alone."""
    return Budget(math.inf, lambda: math.inf, current().reason, share=1.0 if is_last else _SHARE)


def uncharged(function: Callable[Given, Found]) -> Callable[Given, Found]:
    """For a function whose results are remembered: a count must not depend on earlier requests."""

    @wraps(function)
    def free(*arguments: Given.args, **named: Given.kwargs) -> Found:
        token = _current.set(Budget(math.inf))
        try:
            return function(*arguments, **named)
        finally:
            _current.reset(token)

    return free


@dataclass(frozen=True, slots=True)
class Price:
    """In units of work, which are about microseconds. `benchmarks.prices` fits them."""

    call: float
    """Of each call, with what its callers do around it."""
    value: float = 0.0
    """Of each value that the call works through; or each byte, where single precision is common."""

    def charge(self, values: float = 0) -> None:
        budget = _current.get()
        budget.spent += self.call + self.value * values
        if budget.spent > budget.limit and budget.left() < 0:
            raise _Overdrawn


# Special functions
PATCH = Price(28, 0.0047)
SERIES = Price(24, 0.0038)
LOG_SUM = Price(49, 0.0059)
GAMMA_TAIL = Price(9.8, 0.062)
BETA_TAIL = Price(14, 0.084)
BETA_COMPLEMENT = Price(0, 3.1)
SADDLEPOINT = Price(97, 0.031)
FAR_GAMMA_TAIL = Price(29, 0.0034)
FAR_BETA_TAIL = Price(130, 0.087)
BETA_INVERSE = Price(9.9, 1.5)
INVERSE = Price(11, 0.66)
DIFFERENCES = Price(89, 0.0088)
SMALL_PRODUCT = Price(9, 0.0035)
GAMMA_COMPLEMENT = Price(0, 2)
ROOT_STEP = Price(28, 0.13)
MONOMIALS = Price(30, 0.0043)
POLYNOMIAL_FIT = Price(200, 3.9e-05)
EIGENVECTORS = Price(19, 0.0003)
# Models
MODEL = Price(100, 0)
REGION = Price(50, 31)
SHARES = Price(29, 0.00014)
FACTORISATION = Price(50, 3.9e-05)
COMPONENTS = Price(55, 0.00026)
COMPONENT_DERIVATIVES = Price(92, 0.0026)
HESSIAN_BLOCK = Price(11, 0.0026)
CONTRAST = Price(200, 0.0039)
EM_STEP = Price(300, 0.025)
ROWS = Price(30, 0.00026)
CENSORED_ROWS = Price(62, 0.0067)
LIKELIHOOD = Price(12, 7.7e-05)
PRIOR = Price(39, 0.0051)
GAUSSIAN_PRIOR = Price(10, 0.003)
DISTRIBUTION = Price(56, 0.038)
MOMENT = Price(13, 0.003)
SHIFTED_ROWS = Price(35, 0.006)
COUNT_TAIL = Price(32, 0.0029)
EXPRESSION = Price(4.5, 0.002)
INTEGRAL = Price(1000, 0.01)
EFFECTS = Price(430, 0.0054)
POOL = Price(30, 0.02)
# Engines
TETHER = Price(13, 0.019)
REFIT = Price(120, 0.0021)
LINEAR_PROGRAM = Price(3700, 0.97)
PROFILE_STEP = Price(420, 0.1)
NEWTON_STEP = Price(110, 0.37)
SAMPLED_POINTS = Price(12, 0.018)
PROPOSAL = Price(83, 0.00082)
SUMMARY = Price(630, 0.069)
COMPARISON = Price(300, 0.1)
RESULT = Price(1100, 10)
GROUPS = Price(600, 0)
EXACT_RESULT = Price(150, 0)
SAMPLED_RESULT = Price(900, 500)
