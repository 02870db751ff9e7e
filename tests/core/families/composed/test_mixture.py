"""The registry's checks, over mixtures and references built from SciPy's distributions."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from estimand.core.families import FAMILIES
from estimand.core.families.composed.mixture import mixture_of
from tests.core.families import test_shortcuts as shortcuts
from tests.core.families.cases import Case
from tests.core.families.composed.registry_checks import every_check

WEIGHTS = np.array([0.3, 0.7])
PAIRS = {
    "normal": [(-3.0, 0.5), (4.0, 2.0)],
    "lognormal": [(-1.0, 0.3), (1.0, 0.8)],
    "student_t": [(4.0, -3.0, 1.0), (9.0, 2.0, 0.5)],
    "gamma": [(2.0, 3.0), (9.0, 1.0)],
    "weibull": [(1.5, 1.0), (4.0, 9.0)],
    "beta": [(2.0, 9.0), (7.0, 3.0)],
    "poisson": [(0.8,), (9.0,)],
    "binomial": [(0.2, 30), (0.7, 30)],
    "negative_binomial": [(2.0, 0.5), (30.0, 0.1)],
}


@dataclass(frozen=True)
class Reference:
    parts: list
    is_count: bool

    def _average(self, method, *x):
        return sum(
            w * getattr(part, method)(*x) for w, part in zip(WEIGHTS, self.parts, strict=True)
        )

    def _log_average(self, method, x):
        terms = np.array([getattr(part, method)(x) for part in self.parts])
        return special.logsumexp(terms.T, b=WEIGHTS, axis=-1).T

    def __getattr__(self, method):
        average = self._log_average if method.startswith("log") else self._average
        return lambda *x: average(method, *x)

    def ppf(self, q):
        if self.is_count:
            return self.cdf(np.arange(500)).searchsorted(q) * 1.0
        ends = np.sort([part.ppf(q) for part in self.parts], axis=0).T
        roots = zip(q, ends, strict=True)
        return np.array(
            [optimize.brentq(lambda x, p=p: self.cdf(x) - p, *e, xtol=1e-15) for p, e in roots]
        )

    def std(self):
        return np.sqrt(self.moment(2) - self.mean() ** 2)

    def support(self):
        return self.parts[0].support()


@dataclass(frozen=True)
class MixtureCase(Case):
    def __str__(self):
        return self.name

    @property
    def parts(self):
        return [Case(self.name, numbers) for numbers in self.numbers]

    @property
    def family(self):
        return mixture_of(FAMILIES[self.name], 2, (), is_regression=False)

    @property
    def values(self):
        found = {"trials": self.parts[0].values.get("trials", 1)}
        for k, (weight, part) in enumerate(zip(WEIGHTS, self.parts, strict=True), 1):
            found |= {f"{name}[{k}]": v for name, v in (part.values | {"weight": weight}).items()}
        return found

    @property
    def reference(self):
        return Reference([part.reference for part in self.parts], self.family.support.integer)


every_case = pytest.mark.parametrize("case", [MixtureCase(*p) for p in PAIRS.items()], ids=str)


@every_case
@every_check
def test_as_the_registry(case, check):
    check(case)


@every_case
@pytest.mark.parametrize("kind", ["density", "tail", "mass"])
@np.errstate(all="ignore")
def test_derivatives(case, kind):
    family, at = case.family, case.columns
    low, y = case.y[:, :3], case.y[:, 3:]
    function, found = {
        "density": (lambda *a: family.log_density(y, *a), family.derivatives(y, at, 2)),
        "tail": (lambda *a: family.log_sf(y, *a), family.tail_derivatives(y, at, 2, True)),
        "mass": (lambda *a: family.log_mass(low, y, *a), family.mass_derivatives(low, y, at, 2)),
    }[kind]
    shortcuts.assert_derivatives(family, function, found, at)


def test_the_mass_between_two_humps_keeps_its_digits():
    case = MixtureCase("normal", [(-30.0, 1.0), (30.0, 1.0)])
    expected = special.log_ndtr(-29.0)
    found = case.family.log_mass(np.array(-1.0), np.array(1.0), *case.ours.arguments)
    assert_allclose(found, expected, rtol=1e-12)
