"""Members of every family. A family that has none here fails a test."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import Distribution, arguments_of
from estimand.core.families.base.sample import Sample

LOCATED = [(-3.0, 0.5), (2e4, 300.0)]
SHAPED = [(0.3, 2.0), (1.7, 1e-3), (4.5, 700.0), (60.0, 1.0)]

# Parameters in order, then trials.
MEMBERS = {
    "bernoulli": [(0.3,), (0.98,)],
    "binomial": [(0.3, 12), (0.9, 400), (0.02, 1e5)],
    "poisson": [(0.4,), (17.0,), (2e4,)],
    "geometric": [(0.7,), (0.004,)],
    "negative_binomial": [(3.0, 0.5), (40.0, 0.001), (0.8, 9.0), (9000.0, 0.2)],
    "beta_binomial": [(2.0, 5.0, 20), (0.3, 0.6, 9), (300.0, 80.0, 60), (0.7, 3.0, 2500)],
    "normal": LOCATED,
    "lognormal": [(0.4, 1.3), (-7.0, 0.05)],
    "student_t": [(0.7, 1.0, 2.0), (1.5, 0.0, 1.0), (4.0, -30.0, 0.1), (900.0, 0.0, 5.0)],
    "cauchy": LOCATED,
    "laplace": LOCATED,
    "logistic": LOCATED,
    "gumbel": LOCATED,
    "gev": [(1.0, 2.0, shape) for shape in (-0.4, -0.01, 0.0, 0.2, 0.7, 1.3)],
    "generalized_pareto": [(3.0, shape) for shape in (-0.4, 0.0, 0.001, 0.3, 1.0)],
    "exponential": [(0.01,), (40.0,)],
    "gamma": [*SHAPED, (0.05, 1.0)],
    "inverse_gamma": SHAPED,
    "inverse_gaussian": [(2.0, 0.3), (0.01, 0.04), (900.0, 2e5)],
    "weibull": SHAPED,
    "loglogistic": SHAPED,
    "pareto": SHAPED,
    "beta": [(2.0, 5.0), (0.4, 0.7), (300.0, 12.0)],
    "uniform": [(-2.0, 5.0), (1e3, 1e3 + 0.5)],
}


@dataclass(frozen=True)
class Case:
    name: str
    numbers: tuple[float, ...]

    def __str__(self):
        return f"{self.name}{self.numbers}"

    @property
    def plain(self):
        """The registry's own, where a subclass composes it."""
        return Case(self.name, self.numbers)

    @property
    def family(self):
        return FAMILIES[self.name]

    @property
    def values(self):
        names = [parameter.name for parameter in self.family.parameters]
        return dict(zip([*names, "trials"], self.numbers, strict=False))

    @property
    def ours(self):
        return Distribution(self.family, arguments_of(self.family, self.values))

    @property
    def reference(self):
        """The SciPy equivalent, exactly as the catalogue states it."""
        return eval(f"stats.{self.family.scipy}", {"stats": stats, "exp": np.exp}, self._names)

    @property
    def _names(self):
        values = self.values | {"exposure": 1.0}
        return values | {"trials": int(values.get("trials", 1))}

    @property
    def x(self):
        return self.reference.ppf([0.002, 0.1, 0.35, 0.6, 0.9, 0.995])

    @property
    def y(self):
        return self.family.transform.to_coordinate(self.x)[None]

    @property
    def columns(self):
        """The arguments as the model passes them, with the shape (points, 1)."""
        return [np.full((1, 1), argument) for argument in self.ours.arguments]

    def sample(self, problems, rows, seed=0):
        x = self.reference.rvs((problems, rows), random_state=np.random.default_rng(seed))
        trials = self.values.get("trials")
        y = self.family.transform.to_coordinate(x.astype(float))
        return Sample(y, np.ones_like(y), None if trials is None else np.full_like(y, trials))


CASES = [Case(name, numbers) for name, members in MEMBERS.items() for numbers in members]
every_case = pytest.mark.parametrize("case", CASES, ids=str)


@np.errstate(all="ignore")
def cases_where(condition):
    return pytest.mark.parametrize("case", [case for case in CASES if condition(case)], ids=str)
