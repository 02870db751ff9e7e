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

Given, Found = ParamSpec("Given"), TypeVar("Found")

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
    """Of each value that the call works through."""

    def charge(self, values: float = 0) -> None:
        budget = _current.get()
        budget.spent += self.call + self.value * values
        if budget.spent > budget.limit and budget.left() < 0:
            raise _Overdrawn


# Special functions
PATCH = Price(15, 0.005)
SERIES = Price(10, 0.005)
LOG_SUM = Price(10, 0.004)
GAMMA_TAIL = Price(20, 0.1)
BETA_TAIL = Price(20, 0.2)
BETA_COMPLEMENT = Price(0, 1.0)
SADDLEPOINT = Price(30, 0.03)
FAR_GAMMA_TAIL = Price(80, 0.004)
FAR_BETA_TAIL = Price(150, 0.1)
BETA_INVERSE = Price(10, 2.0)
INVERSE = Price(10, 1.0)
DIFFERENCES = Price(40, 0.005)
SMALL_PRODUCT = Price(5, 0.001)
GAMMA_COMPLEMENT = Price(0, 0.5)
ROOT_STEP = Price(50, 0.05)
MONOMIALS = Price(30, 0.004)
POLYNOMIAL_FIT = Price(200, 0.0001)
# Models
COMPONENTS = Price(30, 0.005)
COMPONENT_DERIVATIVES = Price(80, 0.002)
HESSIAN_BLOCK = Price(10, 0.003)
CONTRAST = Price(80, 0.02)
EM_STEP = Price(200, 0.03)
ROWS = Price(15, 0.002)
CENSORED_ROWS = Price(25, 0.01)
LIKELIHOOD = Price(15, 0.0002)
PRIOR = Price(15, 0.005)
GAUSSIAN_PRIOR = Price(10, 0.003)
DISTRIBUTION = Price(20, 0.01)
COUNT_TAIL = Price(15, 0.005)
EXPRESSION = Price(5, 0.002)
INTEGRAL = Price(150, 0.003)
EFFECTS = Price(150, 0.005)
POOL = Price(30, 0.02)
# Engines
TETHER = Price(50, 0.02)
REFIT = Price(150, 0.01)
LINEAR_PROGRAM = Price(2000, 1)
NEWTON_STEP = Price(100, 0.05)
SAMPLED_POINTS = Price(30, 0.01)
PROPOSAL = Price(50, 0.005)
SUMMARY = Price(300, 0.04)
RESULT = Price(500, 10)
EXACT_RESULT = Price(150)
SAMPLED_RESULT = Price(2000)
