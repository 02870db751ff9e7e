"""The values that a family can describe."""

from dataclasses import dataclass

import numpy as np

from estimand.core.numerics.arrays import Array, Mask


@dataclass(frozen=True, slots=True)
class Support:
    """The values that can be observed under some choice of parameters."""

    text: str
    lower: float = -np.inf
    upper: float = np.inf
    includes_lower: bool = False
    integer: bool = False
    atom: bool = False
    """0 has a probability of its own. Among amounts, a log density there is the log of that."""

    def contains(self, x: Array, trials: Array | None = None) -> Mask:
        if self.integer:
            upper = self.upper if trials is None else trials
            return (x >= self.lower) & (x <= upper) & (x == np.floor(x))
        return (x >= self.lower if self.includes_lower else x > self.lower) & (x < self.upper)


ANY_AMOUNT = 0.5
"""One that every family of amounts allows. It stands in for a zero that is to be ignored."""
REAL = Support("any real x")
POSITIVE = Support("x > 0", lower=0.0)
NON_NEGATIVE_REAL = Support("x ≥ 0", lower=0.0, includes_lower=True)
COUNT = Support("a whole number x ≥ 0", lower=0.0, integer=True)
SUCCESSES = Support("a whole number with 0 ≤ x ≤ trials", lower=0.0, integer=True)
