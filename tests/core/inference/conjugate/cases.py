"""One example of each pair, with its likelihood and prior as SciPy has them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import stats

from estimand.core.model.model import build_model
from estimand.core.problem import Data, Predictors, Problem


@dataclass(frozen=True)
class Case:
    family: str
    prior: dict
    columns: Callable
    """(rng, rows) to the request's columns."""
    settings: dict = field(default_factory=dict)

    def body(self, columns, **changes):
        columns = dict(columns)
        if "x" in columns:
            columns["predictors"] = {name: columns.pop(name) for name in ("x", "z")}
        return {"family": self.family, "prior": self.prior} | self.settings | columns | changes

    def draw(self, seed, rows):
        return self.columns(np.random.default_rng(seed), rows)


def model_of(body):
    """The model of a request whose columns are arrays."""
    body = dict(body)
    asked = {key: body.pop(key) for key in ("family", "prior", "fixed") if key in body}
    data = {
        k: np.asarray(v, dtype=float) if isinstance(v, np.ndarray) else v for k, v in body.items()
    }
    if "predictors" in data:
        data["predictors"] = Predictors(data["predictors"])
    return build_model(Problem(data=Data(**data), **asked))


def take(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def assert_close(found, expected, rel=1e-9, absolute=1e-11):
    """Two replies, or parts of them, agree number by number."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_close(found[key], expected[key], rel, absolute)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, rel, absolute)
    elif isinstance(expected, float) and not np.isfinite(expected):
        assert not np.isfinite(found), "both are sent as null"
    elif isinstance(expected, float | int):
        assert found == pytest.approx(expected, rel=rel, abs=absolute)
    else:
        assert found == expected


def drawn(distribution, **others):
    def columns(rng, rows):
        parts = {"observations": distribution, **others}
        return {name: part.rvs(rows, random_state=rng) * 1.0 for name, part in parts.items()}

    return columns


BETA = {"p": {"family": "beta", "alpha": 2.5, "beta": 4}}
GAMMA = {"family": "gamma", "shape": 3, "rate": 2}
NORMAL = {"family": "normal", "mu": 1, "sigma": 2}
VARIANCE = {"variance": {"family": "inverse_gamma", "shape": 3, "scale": 2}}
NIG = {"family": "normal_inverse_gamma", "mu": 1, "precision": 0.5, "shape": 3, "scale": 2}
NAMES = ["intercept", "coef[x]", "coef[z]"]
MATRIX = [[2, 0.3, 0], [0.3, 1, -0.2], [0, -0.2, 0.5]]
LINEAR_NIG = NIG | {"names": NAMES, "mu": [1, 0, -1], "precision": MATRIX}
MVN = {"family": "multivariate_normal", "names": NAMES, "mu": [1, 0, -1], "covariance": MATRIX}

REALS, POSITIVES, SIZES = stats.norm(2, 1.5), stats.lognorm(0.7, scale=2), stats.uniform(0.5, 2)
COLUMNS = {"x": stats.norm(3, 2), "z": stats.expon()}

CASES = {
    "bernoulli": Case("bernoulli", BETA, drawn(stats.bernoulli(0.4))),
    "binomial": Case("binomial", BETA, drawn(stats.binom(5, 0.5), trials=stats.randint(5, 12))),
    "geometric": Case("geometric", BETA, drawn(stats.nbinom(1, 0.3))),
    "categorical": Case(
        "categorical",
        {"p": {"family": "dirichlet", "alpha": {"0": 0.5, "1": 2, "2": 3}}},
        drawn(stats.randint(0, 3)),
        {"categories": ["0", "1", "2"]},
    ),
    "poisson": Case("poisson", {"rate": GAMMA}, drawn(stats.poisson(3), exposure=SIZES)),
    "exponential": Case(
        "exponential", {"rate": GAMMA}, drawn(POSITIVES, right_censored=stats.bernoulli(0.3))
    ),
    "gamma": Case(
        "gamma",
        {"scale": {"family": "inverse_gamma", "shape": 3, "scale": 2}},
        drawn(POSITIVES),
        {"fixed": {"shape": 2.5}},
    ),
    "pareto": Case(
        "pareto", {"shape": GAMMA}, drawn(stats.pareto(2, scale=3)), {"fixed": {"scale": 3}}
    ),
    "uniform": Case(
        "uniform",
        {"upper": {"family": "pareto", "shape": 3, "scale": 1.5}},
        drawn(SIZES),
        {"fixed": {"lower": 0}},
    ),
    "mean": Case("normal", {"mu": NORMAL}, drawn(REALS), {"fixed": {"sigma": 1.5}}),
    "std_errors": Case("normal", {"mu": NORMAL}, drawn(REALS, std_errors=SIZES)),
    "variance": Case("normal", VARIANCE, drawn(REALS), {"fixed": {"mu": 1.5}}),
    "normal": Case("normal", {"joint": NIG}, drawn(REALS)),
    "log_mean": Case("lognormal", {"mu": NORMAL}, drawn(POSITIVES), {"fixed": {"sigma": 0.5}}),
    "log_variance": Case("lognormal", VARIANCE, drawn(POSITIVES), {"fixed": {"mu": 0.5}}),
    "lognormal": Case("lognormal", {"joint": NIG}, drawn(POSITIVES)),
    "linear": Case("normal", {"joint": LINEAR_NIG}, drawn(REALS, **COLUMNS, offset=SIZES)),
    "log_linear": Case("lognormal", {"joint": LINEAR_NIG}, drawn(POSITIVES, **COLUMNS)),
    "known_sigma": Case("normal", {"joint": MVN}, drawn(REALS, **COLUMNS), {"fixed": {"sigma": 2}}),
    "independent": Case(
        "normal", {"intercept": NORMAL, "coef": NORMAL}, drawn(REALS, **COLUMNS, std_errors=SIZES)
    ),
    "one_fixed": Case(
        "normal",
        {"intercept": NORMAL, "coef": NORMAL},
        drawn(REALS, **COLUMNS),
        {"fixed": {"sigma": 2, "coef[x]": 0.25}},
    ),
    "all_fixed": Case(
        "normal",
        VARIANCE,
        drawn(REALS, **COLUMNS),
        {"fixed": {"intercept": 1, "coef[x]": 0.25, "coef[z]": -1}},
    ),
}
WITHOUT_PREDICTORS = [name for name, case in CASES.items() if "x" not in case.draw(0, 1)]
