"""The registry's checks, over families with zeros and references built from SciPy's."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

from estimand.core.families import FAMILIES
from estimand.core.families.composed.zeros import WithZeros
from tests.core.families import test_shortcuts as shortcuts
from tests.core.families.cases import MEMBERS, Case
from tests.core.families.composed.registry_checks import every_check

P_ZERO = 0.27


@dataclass(frozen=True)
class Reference:
    """A mixture of 0 and a SciPy distribution, less the mass that a hurdle `cuts` off that."""

    base: object
    cuts: float

    @property
    def factor(self):
        return (1 - P_ZERO) / (1 - self.cuts)

    def pmf(self, x):
        return self.factor * self.base.pmf(x) + (x == 0) * (P_ZERO - self.factor * self.cuts)

    def logpmf(self, x):
        return np.where(x == 0, np.log(self.pmf(x)), np.log(self.factor) + self.base.logpmf(x))

    def logpdf(self, x):
        return np.where(x == 0, np.log(P_ZERO), np.log(self.factor) + self.base.logpdf(x))

    def sf(self, x):
        return np.where(x < 0, 1, self.factor * self.base.sf(x))

    def cdf(self, x):
        return 1 - self.sf(x)

    def ppf(self, q):
        q = np.asarray(q)
        return np.where(q <= P_ZERO, 0, self.base.ppf(self.cuts + (q - P_ZERO) / self.factor))

    def mean(self):
        return self.factor * self.base.mean()

    def std(self):
        return np.sqrt(self.factor * (self.base.var() + self.base.mean() ** 2) - self.mean() ** 2)

    def support(self):
        return 0, self.base.support()[1]


@dataclass(frozen=True)
class ZerosCase(Case):
    hurdle: bool

    def __str__(self):
        return f"{self.name}-{'hurdle' if self.hurdle else 'inflated'}"

    @property
    def family(self):
        return WithZeros(self.plain.family, self.hurdle)

    @property
    def values(self):
        return self.plain.values | {"p_zero": P_ZERO}

    @property
    def reference(self):
        base = self.plain.reference
        return Reference(base, base.cdf(0) if self.hurdle else 0.0)


CASES = [
    ZerosCase(name, MEMBERS[name][0], hurdle)
    for name, family in FAMILIES.items()
    if family.takes_zeros
    for hurdle in (True, False)[: 1 + family.support.integer]
]
every_case = pytest.mark.parametrize("case", CASES, ids=str)


def test_which_families_take_zeros():
    names = {case.name for case in CASES}
    assert {"poisson", "binomial", "geometric", "lognormal", "beta", "pareto"} <= names
    assert names.isdisjoint({"bernoulli", "categorical", "normal", "uniform"})


@every_case
@every_check
def test_as_the_registry(case, check):
    check(case)


@every_case
@pytest.mark.parametrize("rows", [slice(None), [0, 0, 0], slice(3, None)], ids=str)
def test_derivatives(case, rows):
    family, y = case.family, case.y[:, rows]
    with np.errstate(all="ignore"):
        found = family.derivatives(y, case.columns, 2)
        if found is None:
            assert case.plain.family.derivatives(case.plain.y, case.plain.columns, 2) is None
            return
        shortcuts.assert_derivatives(
            family, lambda *at: family.log_density(y, *at), found, case.columns
        )


@every_case
@pytest.mark.parametrize("upper", [False, True])
def test_tail_derivatives(case, upper):
    family = case.family
    y = np.hstack([[[0.0]], case.y])
    # At 0 a generalized Pareto's tail has a corner in its threshold, which is never free.
    y = y[:, ((y < family.support.upper) & ((y > 0) | (case.name != "generalized_pareto")))[0]]
    with np.errstate(all="ignore"):
        found = family.tail_derivatives(y, case.columns, 2, upper)
        if found is None:
            assert family.hurdle
            assert family.support.integer
            return
        tail = family.log_sf if upper else family.log_cdf
        shortcuts.assert_derivatives(family, lambda *at: tail(y, *at), found, case.columns)


@every_case
def test_limited_mean(case):
    """E min(X, x) = ∫ S from 0 to x, by midpoints, which for counts are exact."""
    limit = case.x[3]
    count = max(int(limit), 1) if case.family.support.integer else 200_000
    expected = limit * case.reference.sf((np.arange(count) + 0.5) * limit / count).mean()
    assert_allclose(case.ours.limited_mean(limit), expected, rtol=1e-5)
