"""A request for each kind of model, and what to ask of its stored fit."""

import json

import numpy as np

from tests.support import ok

_rng, N = np.random.default_rng(1), 300
X, G = _rng.normal(size=N), _rng.choice(list("abc"), N)
ETA = 0.3 + 0.5 * X + 0.4 * (G == "b")
LIVES = np.exp(ETA) * _rng.weibull(1.5, N)
KEPT = _rng.random(N) < 0.7
TAILS = {"at": [2], "quantiles": [0.9]}
PREDICTORS = {"predictors": {"year": X + 2000, "g": G}}
NEW = {"predictors": {"year": [2000, 2001], "g": ["a", "c"]}}


def regression(family, y, asked=TAILS, **fields):
    return {"family": family, "observations": y, **PREDICTORS, **fields}, NEW | asked


def plain(family, y, asked=TAILS, **fields):
    return {"family": family, "observations": y, **fields}, asked


EXACT = {
    "least_squares": regression("normal", ETA + _rng.normal(size=N), offset=X / 9),
    "lognormal": regression("lognormal", LIVES, interactions=[["year", "g"]]),
    "poisson": plain("poisson", [3, 5, 4], exposure=[1, 2, 1]),
    "no_successes": plain("binomial", [0, 0], {"trials": 5}, trials=10),
    "labels": plain("categorical", G, {}, categories=["c", "a", "b", "unseen"]),
    "nothing_free": plain("normal", X, fixed={"mu": 0, "sigma": 1}),
}
APPROXIMATE = {
    "logistic": regression("bernoulli", 1 * (ETA + _rng.logistic(size=N) > 0), {}),
    "weibull": regression("weibull", np.minimum(LIVES, 2), right_censored=LIVES > 2),
    "on_a_bound": regression("negative_binomial", _rng.binomial(5, 0.5, N), {"at": [2]}),
    "softmax": (
        {"family": "categorical", "observations": G, "predictors": np.c_[X]},
        {"predictors": [[1]]},
    ),
    "zeros": regression(
        "poisson",
        _rng.poisson(3 * np.exp(ETA)) * KEPT,
        {},
        zeros="inflated",
        equations={"p_zero": ["year"]},
    ),
    "mixture": plain("normal", X + 6 * KEPT, {"at": [2]}, components=2, shared=["sigma"]),
}
MODEL_FIELDS = ("family", "zeros", "equations", "components", "shared", "fixed", "shift")


def numbers(node):
    """Those of a reply's part, in the order of their keys."""
    if isinstance(node, dict):
        return np.concatenate([[], *(numbers(node[key]) for key in sorted(node))])
    if isinstance(node, list):
        return np.concatenate([[], *map(numbers, node)])
    return np.array([] if isinstance(node, str) else [node], dtype=float)


def some_rows(request, rows, without=()):
    def cut(value):
        if isinstance(value, dict):
            return {name: cut(item) for name, item in value.items()}
        return value[rows] if isinstance(value, np.ndarray) else value

    return {name: cut(value) for name, value in request.items() if name not in without}


def stored(method, request):
    return ok(f"/v1/{method}", request | {"store": True})["fit"]


def through_go(fit):
    """As a map comes back from Go or JavaScript: keys in another order, and 1.0 as 1."""
    whole = lambda text: int(float(text)) if float(text).is_integer() else float(text)  # noqa: E731
    reverse = lambda pairs: dict(sorted(pairs, reverse=True))  # noqa: E731
    return json.loads(json.dumps(fit), parse_float=whole, object_pairs_hook=reverse)
