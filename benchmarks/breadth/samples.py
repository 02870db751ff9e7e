"""Seeded rows for each family, model and kind of data, and what reading them once should cost."""

import time
import timeit
import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import orjson
from scipy import special, stats

from benchmarks.breadth.cases import LAWS, second_parameter
from benchmarks.coverage import TRIALS
from estimand.core.families import FAMILIES

PASSES = 20
ZERO_SHARE = 0.3


@dataclass(frozen=True)
class Sample:
    columns: dict
    """The request's fields that hold rows."""
    model: dict
    """Those that a stored fit would keep."""
    middle: float
    need: float


def dumps(document):
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def _least_seconds(work):
    return min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=3))


def _is_discrete(law):
    return hasattr(law.dist, "pmf")


def _moved_up(family, x):
    """A second component of the same kind, well above the first."""
    law = LAWS[family]
    if FAMILIES[family].column == "trials":
        return TRIALS - x
    if family == "beta":
        return 1 - x / 4
    if _is_discrete(law):
        return x + round(4 * law.std())
    low, high = law.ppf([0.1, 0.9])
    return x * (high / low) ** 1.5 if law.support()[0] == 0 else x + 2.5 * (high - low)


def _values(family, model, rows, rng):
    law = LAWS[family]
    x = law.rvs(rows, random_state=rng)
    if model in ("inflated", "hurdle"):
        return np.where(rng.random(rows) < ZERO_SHARE, 0, x)
    if model == "mixture":
        return np.where(rng.random(rows) < 0.4, _moved_up(family, x), x)
    return x + law.median() if model == "shift" else x


def _as_seen(kind, draw, rows, rng):
    """The rows of `draw(rows)`, as this kind of data shows them."""
    x = draw(rows)
    if kind == "censored":
        ends = np.maximum(draw(rows), draw(rows))
        return {"observations": np.minimum(x, ends), "right_censored": x > ends}
    if kind == "binned":
        # A third of the rows are only known to lie between two quartiles, or beyond the outer ones.
        edges = np.unique(np.quantile(draw(10_000), [0.25, 0.5, 0.75], method="lower"))
        vague, place = rng.random(rows) < 1 / 3, np.searchsorted(edges, x)
        left, right = vague & (place == 0), vague & (place == len(edges))
        upper = edges[np.minimum(place, len(edges) - 1)]
        return {
            "observations": np.where(vague, edges[np.maximum(place - 1, 0)], x),
            "left_censored": left,
            "right_censored": right,
            "interval_upper": np.where(vague & ~left & ~right, upper, np.nan),
        }
    if kind == "truncated":
        lower = float(np.quantile(draw(10_000), 0.2, method="lower"))
        while (unseen := x < lower).any():
            x[unseen] = draw(unseen.sum())
        return {"observations": x, "truncation": {"lower": lower}}
    if kind == "weighted":
        return {"observations": x, "weights": rng.integers(1, 5, rows)}
    return {"observations": x}


def _predictors(x, model, rng):
    """Columns that go with the ranks of x, so that no model is exactly right."""
    rows = len(x)
    score = special.ndtri(stats.rankdata(x) / (rows + 1))
    predictors = {
        "dose": 0.4 * score + rng.normal(size=rows),
        "age": rng.uniform(20, 80, rows),
        "site": rng.choice(["east", "north", "west"], rows).tolist(),
    }
    if model != "random":
        return {"predictors": predictors}
    places = stats.rankdata(0.6 * score + rng.normal(size=rows), "ordinal") - 1
    labels = places * round(rows**0.5) // rows
    return {"predictors": predictors, "random": {"clinic": {"labels": labels}}}


def _model_fields(family, model):
    match model:
        case "inflated" | "hurdle":
            return {"zeros": model}
        case "mixture":
            return {"components": 2}
        case "shift":
            return {"shift": True}
        case "equations":
            return {"equations": {second_parameter(family): ["dose"]}}
    return {}


@lru_cache(maxsize=2)
def draw_sample(family, model, kind, rows, seed):
    rng = np.random.default_rng([seed, rows, zlib.crc32(f"{family} {model} {kind}".encode())])
    columns = _as_seen(kind, lambda size: _values(family, model, size, rng), rows, rng)
    x, law = columns["observations"], LAWS[family]
    if model in ("regression", "equations", "random"):
        columns |= _predictors(x, model, rng)
    if FAMILIES[family].column == "trials":
        columns["trials"] = TRIALS
    text, density = dumps(columns), law.logpmf if _is_discrete(law) else law.logpdf
    need = _least_seconds(lambda: orjson.loads(text)) + PASSES * _least_seconds(lambda: density(x))
    middle = float(np.quantile(x, 0.6, method="lower"))
    return Sample(columns, _model_fields(family, model), middle, need)
