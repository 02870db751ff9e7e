"""Requests that look valid, so that they reach the methods, and hold extreme numbers."""

import hypothesis
from hypothesis import strategies as st

from estimand.core.families import FAMILIES

EXTREMES = [5e-324, 1e-300, 1e-100, 1e-17, 1e-9, 0.5, 1 - 1e-16, 1, 2, 1e9, 1e9 + 1, 1e17, 1e100]
POSITIVE = st.floats(0.01, 50) | st.sampled_from(EXTREMES)
REAL = st.floats(-50, 50) | POSITIVE | POSITIVE.map(lambda x: -x) | st.just(0)
COUNT = st.integers(0, 12) | st.sampled_from([1000, 10**9, 10**15, 1e100])
PROBABILITY = st.floats(0.01, 0.99) | st.sampled_from([1e-300, 1e-12, 0.5, 1 - 1e-16])
LABEL = st.sampled_from(["a", "b", "c", 1, ""])
PATHS = ["mle", "map", "bayes"] * 3 + ["estimate", "select"]
PATHS += ["groups/mle", "groups/map", "groups/bayes"]
TEMPLATES = ["{}", "1 / {}", "log({})", "exp({})", "{} > 1", "{} ** 9 ** 9", "sqrt(-{})", "0 * {}"]
FUNCTIONS = ["mean()", "sd()", "quantile(0.99)", "cdf(1e9)", "sf(0)", "limited_mean(3)"]


def _values(lower, upper):
    if (lower, upper) == (0, 1):
        return PROBABILITY
    return POSITIVE if lower >= 0 else REAL


def _observations(family):
    if family.name == "categorical":
        return LABEL
    if family.name == "bernoulli":
        return st.integers(0, 1)
    if family.support.integer:
        return COUNT
    return _values(family.support.lower, family.support.upper)


@st.composite
def _prior(draw):
    continuous = [family for family in FAMILIES.values() if not family.support.integer]
    family = draw(st.sampled_from(continuous))
    prior = {each.name: draw(_values(*each.link.range)) for each in family.parameters}
    bounds = draw(st.sampled_from([(), (), (), ("lower",), ("upper",)]))
    return {"family": family.name, **prior, **{bound: draw(REAL) for bound in bounds}}


@st.composite
def requests(draw):
    """A path and a body."""
    path = draw(st.sampled_from(PATHS))
    family = draw(st.sampled_from(list(FAMILIES.values())))
    rows = draw(st.sampled_from([8, 12, 5, 3, 2, 1, 0]))

    def column(values):
        return st.lists(values, min_size=rows, max_size=rows)

    body = {"family": family.name, "observations": draw(column(_observations(family)))}
    if family.column == "trials" and family.name not in ("bernoulli", "categorical"):
        body["trials"] = [successes + draw(COUNT) for successes in body["observations"]]
    if path.startswith("groups"):
        body["groups"] = draw(column(st.sampled_from("ab")))
    options = _options(path, family, column)
    for name in draw(st.lists(st.sampled_from(sorted(options)), max_size=3, unique=True)):
        body[name] = draw(options[name])
    if "predictors" in body and "predict" in body:
        body["predict"]["predictors"] = {"x": [draw(REAL)]}
    if path == "select":
        body["families"] = [body.pop("family"), draw(st.sampled_from(list(FAMILIES)))]
    return f"/v1/{path}", body


def _options(path, family, column):
    one = st.fixed_dictionaries
    names = st.sampled_from([parameter.name for parameter in family.parameters] or ["p"])
    expression = st.builds(str.format, st.sampled_from(TEMPLATES), names)
    expression |= st.sampled_from(FUNCTIONS) | st.text("p1()*-+/.e<[]\"' ,", max_size=8)
    at, quantiles = st.lists(REAL, max_size=2), st.lists(PROBABILITY, max_size=2)
    options = {
        "weights": column(POSITIVE | st.just(0)),
        "right_censored": column(st.booleans()),
        "left_censored": column(st.booleans()),
        "interval_upper": column(st.none() | st.just(1e100) | st.just(60)),
        "truncation": one({}, optional={"lower": st.just(0) | REAL, "upper": st.just(1e100)}),
        "level": PROBABILITY,
        "curves": st.just(True),
    }
    if family.column in ("exposure", "std_errors"):
        options[family.column] = column(POSITIVE)
    if path == "select":
        return options | {"bootstrap": st.just(20)}
    options |= {
        "fixed": st.dictionaries(names, POSITIVE, min_size=1, max_size=2),
        "derived": one({"q": expression}),
        "predict": one({"at": at, "quantiles": quantiles}),
    }
    if family.regressed:
        options["predictors"] = one({"x": column(REAL)})
    if path.endswith("mle"):
        methods = st.sampled_from(["wald", "profile", "bootstrap"])
        return options | {"interval_method": methods, "robust": st.just(True)}
    options["prior"] = st.dictionaries(names, _prior(), min_size=1, max_size=2)
    if path.endswith("bayes"):
        options |= {"quantiles": quantiles, "draws": st.just(3), "loo": st.just(True)}
        options["method"] = st.just("monte_carlo")
    if path == "groups/bayes":
        options |= {"pooling": st.just("partial"), "compare": st.just({"baseline": "a"})}
    return options


def for_each_request(use, count, seed):
    """Call `use` on `count` pairs of a path and a body. None is shrunk or kept."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(requests())
    def run(request):
        use(request)

    run()
