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


@dataclass(frozen=True, slots=True)
class PoolCost:
    """Of pooled groups: each kind's share of the likelihood with its summaries, and one draw."""

    kind: float
    draw: float


# Foreseen from a request for many groups, and never charged: see `inference/groups/workload.py`.
A_GROUPED_ROW, A_SUMMARY_SENT, AN_ENTRY_SENT = 0.3, 0.6, 0.1
A_DRAW_OF_A_FUNCTION, A_DRAW_RANKED, A_DRAW_PREDICTED = 0.08, 0.03, 0.2
POOL_OF_COUNTS = PoolCost(20, 0.04)
POOL_OF_MEANS = PoolCost(60, 0.04)
POOL_OF_SPREADS = PoolCost(170, 0.25)

# Special functions
PATCH = Price(24, 0.007)
SERIES = Price(24, 0.0043)
LOG_SUM = Price(77, 0.0045)
GAMMA_TAIL = Price(9.6, 0.056)
BETA_TAIL = Price(14, 0.13)
BETA_COMPLEMENT = Price(0, 3)
SADDLEPOINT = Price(96, 0.031)
FAR_GAMMA_TAIL = Price(26, 0.0034)
FAR_BETA_TAIL = Price(110, 0.085)
BETA_INVERSE = Price(9.9, 1.5)
INVERSE = Price(11, 0.69)
DIFFERENCES = Price(76, 0.0085)
SMALL_PRODUCT = Price(8, 0.0031)
GAMMA_COMPLEMENT = Price(0, 2)
ROOT_STEP = Price(26, 0.14)
MONOMIALS = Price(30, 0.004)
POLYNOMIAL_FIT = Price(200, 3.8e-05)
EIGENVECTORS = Price(19, 0.0003)
# Models
MODEL = Price(100, 0)
REGION = Price(50, 31)
CUTS = Price(0, 3)
SHARES = Price(29, 0.00014)
FACTORISATION = Price(50, 3.8e-05)
COMPONENTS = Price(48, 0.00024)
COMPONENT_DERIVATIVES = Price(130, 0.0029)
HESSIAN_BLOCK = Price(10, 0.0026)
CONTRAST = Price(210, 0.0037)
EM_STEP = Price(330, 0.025)
ROWS = Price(29, 0.00026)
CENSORED_ROWS = Price(64, 0.0082)
LIKELIHOOD = Price(12, 6.9e-05)
PRIOR = Price(39, 0.0052)
GAUSSIAN_PRIOR = Price(10, 0.003)
DISTRIBUTION = Price(50, 0.037)
MOMENT = Price(14, 0.0028)
SHIFTED_ROWS = Price(37, 0.0069)
COUNT_TAIL = Price(56, 0.0029)
EXPRESSION = Price(4.3, 0.002)
INTEGRAL = Price(620, 0.006)
EFFECTS = Price(450, 0.007)
POOL = Price(30, 0.02)
# Engines
TETHER = Price(12, 0.019)
REFIT = Price(110, 0.0021)
LINEAR_PROGRAM = Price(3800, 0.97)
HULL = Price(400, 0.8)
PROFILE_STEP = Price(390, 0.1)
NEWTON_STEP = Price(120, 0.08)
SAMPLED_POINTS = Price(10, 0.019)
PROPOSAL = Price(77, 0.00077)
SUMMARY = Price(800, 0.056)
LEAVE_OUT = Price(100, 0.006)
COMPARISON = Price(300, 0.1)
RESULT = Price(1100, 10)
GROUPS = Price(600, 0)
EXACT_RESULT = Price(150, 0)
SAMPLED_RESULT = Price(900, 500)
