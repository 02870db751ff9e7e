"""Seeded data, as the bodies of requests whose columns are arrays."""

import subprocess

import numpy as np
import orjson

from tests.harness import encode


def post(path, body):
    return encode("POST", path, orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY))


def sample(name, rows):
    rng = np.random.default_rng(1)
    if name == "censored_weibull":
        lives, ends = 10 * rng.weibull(1.7, rows), rng.uniform(0, 30, rows)
        observed = np.minimum(lives, ends)
        return {"family": "weibull", "observations": observed, "right_censored": lives > ends}
    draw = {
        "weibull": lambda: 10 * rng.weibull(1.7, rows),
        "student_t": lambda: 3 + 2 * rng.standard_t(5, rows),
        "gev": lambda: 10 + 2 * (rng.exponential(size=rows) ** -0.1 - 1) / 0.1,
        "gamma": lambda: rng.gamma(2.5, 4, rows),
        "negative_binomial": lambda: rng.negative_binomial(2, 0.25, rows),
    }[name]
    return {"family": name, "observations": draw()}


def two_normals(rows):
    """Humps that overlap about as much as those of the waits between Old Faithful's eruptions."""
    rng = np.random.default_rng(4)
    first = rng.random(rows) < 0.35
    x = np.where(first, rng.normal(0, 1, rows), rng.normal(5, 1.4, rows))
    return {"family": "normal", "observations": x, "components": 2}


def regression(family, rows, slopes, correlation=0.0, signal=1.0):
    """Standard normal predictors, each pair with this correlation; x·β has sd `signal`."""
    rng = np.random.default_rng(2)
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, slopes))
    x = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    effect = x @ rng.normal(size=slopes)
    eta = 0.3 + signal * effect / effect.std()
    draw = {
        "normal": lambda: rng.normal(eta),
        "bernoulli": lambda: (rng.logistic(eta) > 0).astype(int),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
    }[family]
    return {"family": family, "observations": draw(), "predictors": x}


def inflated_regression(family, rows, slopes):
    """Counts of which about a third are made 0, at log odds that all the predictors move too."""
    body, rng = regression(family, rows, slopes, signal=0.5), np.random.default_rng(4)
    effect = body["predictors"] @ rng.normal(size=slopes)
    kept = rng.logistic(0.8 * effect / effect.std() - 0.8) < 0
    names = [f"x{j + 1}" for j in range(slopes)]
    counts = body["observations"] * kept
    return body | {"observations": counts, "zeros": "inflated", "equations": {"p_zero": names}}


def multilevel(family, levels, rows_each, crossed=0):
    """One predictor, and the factor g; `crossed` is the number of levels of a second one, h."""
    rng, rows = np.random.default_rng(5), levels * rows_each
    g, x = np.arange(rows) // rows_each, rng.normal(size=(rows, 1))
    eta = -0.3 + rng.normal(0, 0.8, levels)[g] + 0.4 * x[:, 0]
    random = {"g": {"labels": g, "slopes": []}}
    if crossed:
        random["h"] = {"labels": np.arange(rows) % crossed, "slopes": []}
        eta += rng.normal(0, 0.8, crossed)[random["h"]["labels"]]
    y = rng.poisson(np.exp(eta + 1)) if family == "poisson" else 1 * (rng.logistic(eta) > 0)
    return {"family": family, "observations": y, "predictors": x, "random": random}


def _from_lme4(name):
    """The columns of a data set that comes with lme4, with its factors as codes from 1."""
    script = f'data({name}, package = "lme4"); write.table(data.matrix({name}), row.names = FALSE)'
    printed = subprocess.run(["Rscript", "-e", script], check=True, capture_output=True, text=True)
    return np.genfromtxt(printed.stdout.splitlines(), names=True, dtype=None)


def sleepstudy():
    """Reaction times over days of short sleep (Belenky and others, 2003)."""
    rows = _from_lme4("sleepstudy")
    return {
        "family": "normal",
        "observations": rows["Reaction"].copy(),
        "predictors": rows["Days"][:, None].astype(float),
        "random": {"g": {"labels": rows["Subject"] - 1, "slopes": ["x1"]}},
    }


def cbpp():
    """New cases of pleuropneumonia in herds, over four periods (Lesnoff and others, 2004)."""
    rows = _from_lme4("cbpp")
    return {
        "family": "binomial",
        "observations": rows["incidence"].copy(),
        "trials": rows["size"].copy(),
        "predictors": 1.0 * (rows["period"][:, None] == [2, 3, 4]),
        "random": {"g": {"labels": rows["herd"] - 1, "slopes": []}},
    }


def coefficient_names(slopes):
    return ["intercept", *(f"coef[x{j + 1}]" for j in range(slopes))]


def binomial_groups(count):
    rng = np.random.default_rng(3)
    trials = rng.integers(10, 53, count)
    return {
        "family": "binomial",
        "observations": rng.binomial(trials, rng.beta(2.4, 14, count)),
        "trials": trials,
        "groups": np.arange(count),
        "pooling": "partial",
    }


def eight_schools():
    """Coaching effects, from Rubin (1981), "Estimation in parallel randomized experiments"."""
    return {
        "family": "normal",
        "observations": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
        "std_errors": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
        "groups": np.arange(8),
        "pooling": "partial",
    }
