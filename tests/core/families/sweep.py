"""Awkward samples of every family, and SciPy's verdict on each fit."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special, stats

from estimand.api.endpoints import answer
from estimand.core.families import FAMILIES
from estimand.core.limits import Limits
from tests.core.families.cases import MEMBERS

FAULTS = ("crash", "refused", "wrong_likelihood", "worse", "missed", "unidentified")
"""`missed` is a `no_estimate` where a regular maximum exists; `unidentified` is the reverse."""

# Each parameter's least and greatest value; a positive range is covered evenly on the log scale.
_PLACE, _SHAPE = (-1e3, 1e3), (0.1, 200)
RANGES = {
    "bernoulli": [(1e-3, 0.999)],
    "binomial": [(1e-5, 0.999)],
    "poisson": [(1e-3, 1e7)],
    "geometric": [(1e-6, 0.999)],
    "negative_binomial": [(0.05, 1e6), (1e-4, 30)],
    "beta_binomial": [(0.05, 1e3), (0.05, 1e3)],
    "normal": [_PLACE, (0.5, 2)],
    "lognormal": [(-5, 5), (1e-3, 10)],
    "student_t": [(0.4, 300), _PLACE, (0.5, 2)],
    "gev": [_PLACE, (0.5, 2), (-0.8, 1.5)],
    "generalized_pareto": [(0.5, 2), (-0.8, 2)],
    "exponential": [(0.5, 2)],
    "gamma": [(0.03, 1e5), (0.5, 2)],
    "inverse_gamma": [(0.05, 1e5), (0.5, 2)],
    "beta": [(0.05, 1e4), (0.4, 1e4)],
    "uniform": [(-1e3, -999), (-998, -990)],
    **{name: [_PLACE, (0.5, 2)] for name in ("cauchy", "laplace", "logistic", "gumbel")},
    **{name: [_SHAPE, (0.5, 2)] for name in ("weibull", "loglogistic", "pareto")},
}
# Any other family ranges over its members.
RANGES |= {
    name: [(min(values), max(values)) for values in zip(*members, strict=True)]
    for name, members in MEMBERS.items()
    if name not in RANGES
}

# Past these, SciPy's densities lose the digits that a comparison needs.
_FARTHEST = 14.0
_HAS_SPIKES = ("student_t", "gev", "generalized_pareto")


@cache
def _peer(name):
    peer, arguments = FAMILIES[name].scipy.split("(", 1)
    return getattr(stats, peer), compile(f"dict({arguments}", name, "eval")


@dataclass(frozen=True)
class Trial:
    """A sample whose row i lies in (low[i], high[i]], or is exact where those are equal."""

    name: str
    truth: np.ndarray
    trials: int
    low: np.ndarray
    high: np.ndarray
    unit: float

    @property
    def family(self):
        return FAMILIES[self.name]

    def request(self):
        low, high = self.low * self.unit, self.high * self.unit
        body = {"family": self.name, "observations": np.where(low > -np.inf, low, high).tolist()}
        if self.family.column == "trials":
            body["trials"] = self.trials
        if (low < high).any():
            binned = (low < high) & np.isfinite(high - low)
            body["left_censored"] = np.isinf(low).tolist()
            body["right_censored"] = np.isinf(high).tolist()
            body["interval_upper"] = np.where(binned, high, None).tolist()
        return body

    def log_likelihood(self, values, unit=1.0):
        """By SciPy, with the sample and `values` in this unit."""
        peer, given = _peer(self.name)[0], _peer_arguments(self.name, values, self.trials)
        exact = self.low == self.high
        low, high = self.low[~exact] * unit, self.high[~exact] * unit
        density = peer.logpmf if self.family.support.integer else peer.logpdf
        total = density(self.low[exact] * unit, **given).sum()
        if len(low):
            ends, counts = np.unique(np.stack([low, high]), axis=1, return_counts=True)
            below, above = peer.cdf(ends, **given), peer.sf(ends, **given)
            total += counts @ np.log(
                np.where(below[0] < 0.5, below[1] - below[0], above[0] - above[1])
            )
        return total if total < np.inf else -np.inf

    def values(self, point):
        return [
            _from_line(p.link.range, at)
            for p, at in zip(self.family.parameters, point, strict=True)
        ]

    def loss(self, point):
        for parameter, at in zip(self.family.parameters, point, strict=True):
            if at <= parameter.regular_above or (
                parameter.link.range[0] == 0 and abs(at) > _FARTHEST
            ):
                return 1e300
        return min(-self.log_likelihood(self.values(point)), 1e300)

    @property
    def is_unidentified(self):
        """Rows are known only between fewer cut points than there are parameters."""
        exact, support = self.low == self.high, self.family.support
        if exact.any() and not support.integer:
            return False
        cuts = np.unique([self.low - exact, self.high])
        return np.count_nonzero(np.isfinite(cuts) & (cuts >= support.lower)) < len(self.truth)

    @property
    def start(self):
        pairs = zip(self.family.parameters, self.truth, strict=True)
        return np.array([_to_line(p.link.range, value) for p, value in pairs])


def _to_line(limits, value):
    return value if limits[0] < 0 else special.logit(value) if limits[1] == 1 else np.log(value)


def _from_line(limits, at):
    return at if limits[0] < 0 else special.expit(at) if limits[1] == 1 else np.exp(at)


def _peer_arguments(name, values, trials):
    names = (parameter.name for parameter in FAMILIES[name].parameters)
    known = {"exp": np.exp, "exposure": 1.0, "trials": trials}
    return eval(_peer(name)[1], known, dict(zip(names, values, strict=True)))


def _between(rng, low, high):
    return np.exp(rng.uniform(*np.log([low, high]))) if low > 0 else rng.uniform(low, high)


def draw_trial(seed, number, most_rows=10_000):
    rng, name = np.random.default_rng([seed, number]), list(RANGES)[number % len(RANGES)]
    family, truth = FAMILIES[name], np.array([_between(rng, *ends) for ends in RANGES[name]])
    trials, n = round(_between(rng, 2, 1e3)), round(_between(rng, 5, most_rows))
    given = _peer_arguments(name, truth, trials)
    x = _peer(name)[0].rvs(size=n, random_state=rng, **given).astype(float)
    low, high, scheme = x, x, rng.choice(["none", "right", "mixed"], p=[0.5, 0.3, 0.2])
    ends = np.quantile(x, np.sort(rng.uniform(0.1, 0.95, 3)), method="inverted_cdf")
    if scheme != "none" and family.takes_censoring:
        stops = rng.choice(ends[1:], n)
        low, high = np.minimum(x, stops), np.where(x > stops, np.inf, x)
    if scheme == "mixed" and family.takes_censoring:
        hidden = rng.random(n) < 0.5
        left, binned = hidden & (x <= ends[0]), hidden & (x > ends[0]) & (x <= ends[1])
        low = np.where(left, -np.inf, np.where(binned, ends[0], low))
        high = np.where(left, ends[0], np.where(binned, ends[1], high))
    has_unit = not family.support.integer and name != "beta"
    return Trial(name, truth, trials, low, high, 10.0 ** rng.integers(-9, 10) if has_unit else 1.0)


def _descend(loss, start, size=0.1):
    simplex = start + np.vstack([np.zeros(len(start)), size * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 1e-6, "fatol": 1e-7, "maxfev": 600}
    return optimize.minimize(loss, start, method="Nelder-Mead", options=options)


def _is_regular(trial, found):
    """SciPy stopped well inside the range, where the likelihood falls in every direction."""
    if not found.success or found.fun >= 1e300:
        return False
    steps = np.vstack([np.eye(len(found.x)), -np.eye(len(found.x))])
    for parameter, at in zip(trial.family.parameters, found.x, strict=True):
        if at < parameter.regular_above + 0.01:
            return False
        if parameter.link.range[0] == 0 and abs(at) > _FARTHEST - 3:
            return False
    if any(trial.loss(found.x + 1e-2 * step) < found.fun + 1e-7 for step in steps):
        return False
    # On a ridge of equally good values, searches from two sides end in different places.
    ends = [_descend(trial.loss, found.x + 0.05 * step, -0.02).x for step in steps[::2]]
    return np.abs(np.array(ends) - found.x).max() < 1e-3


def has_maximum_on_a_grid(trial):
    """Whether the profile over a grid of the tail's shape has a regular peak."""
    place = 0 if trial.name == "student_t" else len(trial.truth) - 1
    grid = np.linspace(4, -1.5, 23) if trial.name == "student_t" else np.linspace(-0.98, 3, 41)
    peaks, rest = [], np.delete(trial.start, place)
    for shape in grid:

        def loss(others, shape=shape):
            return trial.loss(np.insert(others, place, shape))

        for _ in range(30):  # Widen the scale until the support holds every row.
            rest[-1] += loss(rest) >= 1e300
        peaks.append(_descend(loss, rest))
        rest = peaks[-1].x.copy()
    return any(
        _is_regular(trial, _descend(trial.loss, np.insert(peaks[i].x, place, grid[i]), 0.01))
        for i in range(1, len(grid) - 1)
        if peaks[i].fun < min(peaks[i - 1].fun, peaks[i + 1].fun)
    )


@np.errstate(all="ignore")
def judge(trial, by_grid=False):
    """`fitted`, `no_estimate`, `not_converged`, or one of `FAULTS`."""
    try:
        reply = answer(
            "/v1/mle", json.dumps(trial.request()).encode(), "application/json", Limits()
        )
    except Exception:
        return "crash"
    result = json.loads(reply.body)
    if reply.status != 200 and result["code"] != "no_estimate":
        return "not_converged" if result["code"] == "not_converged" else "refused"
    found = _descend(trial.loss, trial.start)
    if reply.status != 200:
        exists = _is_regular(trial, found) or (by_grid and has_maximum_on_a_grid(trial))
        return "missed" if exists else "no_estimate"
    ours, slack = result["log_likelihood"], 1e-5 + 1e-8 * abs(result["log_likelihood"])
    on_edge = any(warning["code"] == "boundary" for warning in result["warnings"])
    if trial.is_unidentified and not on_edge:
        return "unidentified"
    if trial.family.smooth and not on_edge:
        values = [result["parameters"][p.name]["estimate"] for p in trial.family.parameters]
        if not abs(trial.log_likelihood(values, trial.unit) - ours) < 10 * slack:
            return "wrong_likelihood"
    ours += np.count_nonzero(trial.low == trial.high) * np.log(trial.unit)
    is_worse = ours < -found.fun - slack
    if is_worse and trial.name in _HAS_SPIKES:
        is_worse = _is_regular(trial, found)
    return "worse" if is_worse else "fitted"


def judge_categorical(seed, number):
    rng = np.random.default_rng([seed, number, 1])
    shares = rng.dirichlet(np.full(rng.integers(2, 30), 0.3))
    x = rng.choice(len(shares), round(_between(rng, 5, 10_000)), p=shares)
    body = {
        "family": "categorical",
        "observations": x.tolist(),
        "categories": [*range(len(shares))],
    }
    reply = answer("/v1/mle", json.dumps(body).encode(), "application/json", Limits())
    if reply.status != 200:
        return "refused"
    best = -len(x) * stats.entropy(np.bincount(x))
    return "fitted" if abs(json.loads(reply.body)["log_likelihood"] - best) < 1e-6 else "worse"


def sweep(numbers, seed=0, most_rows=10_000, grids=50):
    """(number, family, verdict) for each trial. The first `grids` refusals get a grid search."""
    for number in numbers:
        trial = draw_trial(seed, number, most_rows)
        by_grid = grids > 0 and trial.name in _HAS_SPIKES
        verdict = judge(trial, by_grid)
        if by_grid and verdict == "no_estimate":
            grids, verdict = grids - 1, "no_estimate, confirmed on a grid"
        yield number, trial.name, verdict
        if number % len(RANGES) == 0:
            yield number, "categorical", judge_categorical(seed, number)
