"""Without pooling, a group's answer is that of its own request."""

import numpy as np
import pytest
from scipy import stats

from estimand.core.limits import Limits
from tests.support import call, ok

SIZES = {"a": 25, "b": 30, "c": 7, "d": 140, "e": 18}
_rng = np.random.default_rng(11)
GROUPS = _rng.permutation(np.repeat(list(SIZES), list(SIZES.values())))
N = len(GROUPS)
REAL, POSITIVE, COUNTS = _rng.standard_t(6, N) + 3, _rng.gamma(3, 2, N), _rng.poisson(3, N)
X = _rng.normal(size=N)
SOME_CENSORED = (_rng.random(N) < 0.3) & np.isin(GROUPS, ["a", "d"])
COLUMNS = {
    "bernoulli": {"observations": COUNTS % 2},
    "binomial": {"observations": COUNTS, "trials": COUNTS + _rng.integers(0, 9, N)},
    "categorical": {"observations": COUNTS % 3, "categories": ["0", "1", "2"]},
    "poisson": {"observations": COUNTS, "exposure": POSITIVE},
    "geometric": {"observations": COUNTS},
    "negative_binomial": {"observations": _rng.negative_binomial(2, 0.3, N)},
    "beta_binomial": {"observations": _rng.binomial(30, _rng.beta(2, 4, N)), "trials": 30},
    "beta": {"observations": _rng.beta(2, 5, N)},
    "generalized_pareto": {"observations": _rng.pareto(3, N)},
    **{
        family: {"observations": REAL}
        for family in ("normal", "student_t", "cauchy", "laplace", "logistic", "gumbel", "uniform")
    },
    **{
        family: {"observations": POSITIVE}
        for family in (
            *("lognormal", "gev", "exponential", "gamma", "inverse_gamma"),
            *("weibull", "loglogistic", "pareto"),
        )
    },
}


def table(family, **more):
    return {"family": family} | COLUMNS[family] | more


def rows_of(value, label):
    if isinstance(value, dict):
        return {key: rows_of(item, label) for key, item in value.items()}
    return value[label == GROUPS] if isinstance(value, np.ndarray) else value


def flat(node, path=""):
    """Numbers by their paths. Text and nulls become part of the path."""
    if isinstance(node, list):
        node = dict(enumerate(node))
    if not isinstance(node, dict):
        return {path: node} if type(node) in (float, int) else {f"{path}={node}": 0}
    parts = (flat(item, f"{path}/{key}") for key, item in node.items() if key != "diagnostics")
    return {key: value for part in parts for key, value in part.items()}


def assert_each_is_its_own(method, body, group_priors=None):
    together = ok(f"/v1/groups/{method}", body | {"groups": GROUPS, "group_priors": group_priors})
    assert set(together["groups"]) == set(SIZES)
    for label, found in together["groups"].items():
        own = rows_of(body, label)
        if label in (group_priors or {}):
            own["prior"] = group_priors[label]
        status, alone = call(f"/v1/{method}", own)
        if status == 200:
            assert flat(found) == pytest.approx(flat(alone), rel=1e-4, abs=1e-7)
        else:
            assert found["error"]["code"] == alone["code"] == "no_estimate"


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize("family", COLUMNS)
def test_point_estimates(family, method):
    assert_each_is_its_own(method, table(family))


@pytest.mark.parametrize(
    "body",
    [
        table("weibull", right_censored=SOME_CENSORED, derived={"b10": "quantile(0.1)"}),
        table("normal", left_censored=SOME_CENSORED),
        table("exponential", right_censored=SOME_CENSORED, weights=POSITIVE),
        table("normal", std_errors=POSITIVE),
        table("lognormal", truncation={"lower": 0.1}, interval_method="wald"),
        table("lognormal", truncation={"lower": np.where(GROUPS == "a", 0.1, 0)}),
        table("gamma", fixed={"shape": 2}, predict={"at": [4], "quantiles": [0.9]}),
        table("poisson", predictors={"x": X}),
        table("poisson", robust=True),
        table("normal", predictors={"x": X}, clusters=np.arange(N) % 20),
        table("weibull", curves=True),
    ],
)
def test_options_of_the_likelihood(body):
    assert_each_is_its_own("mle", body)


@pytest.mark.parametrize(
    "body",
    [
        *map(table, ("bernoulli", "binomial", "categorical", "poisson", "normal", "lognormal")),
        table("exponential", right_censored=SOME_CENSORED, max_sd={"rate": 0.03}),
        table("normal", predictors={"x": X}, quantiles=[0.1]),
    ],
)
def test_exact_posteriors(body):
    assert_each_is_its_own("bayes", body)


@pytest.mark.parametrize("method", ["map", "bayes"])
def test_group_priors_replace_the_prior(method):
    def gamma(shape):
        return {"rate": {"family": "gamma", "shape": shape, "rate": 2}}

    own = {"a": gamma(40), "b": gamma(3), "e": gamma(40)}
    assert_each_is_its_own(method, table("poisson", prior=gamma(1.5)), own)


def test_only_groups_that_are_not_conjugate_are_sampled():
    own = {"b": {"rate": {"family": "lognormal", "mu": 0, "sigma": 1}}}
    body = table("exponential", left_censored=SOME_CENSORED & (GROUPS == "a"))
    groups = ok("/v1/groups/bayes", body | {"groups": GROUPS, "group_priors": own})["groups"]
    assert {label for label in groups if groups[label]["method"] == "monte_carlo"} == {"a", "b"}
    alone = ok("/v1/bayes", rows_of(body, "b") | {"prior": own["b"]})["parameters"]["rate"]
    found = groups["b"]["parameters"]["rate"]
    assert found["mean"] == pytest.approx(alone["mean"], abs=6 * found["mcse"])


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("bayes", table("weibull")),
        ("bayes", table("poisson", draws=5, seed=3, derived={"idle": "cdf(0)"})),
        ("mle", table("gamma", interval_method="bootstrap", bootstrap=200)),
    ],
)
def test_a_random_answer_does_not_depend_on_the_other_groups(method, body):
    def fit(rows, labels):
        return ok(f"/v1/groups/{method}", rows | {"groups": labels})["groups"]

    among, own = fit(body, GROUPS)["b"], rows_of(body, "b")
    assert flat(fit(own, ["b"] * 30)["b"]) == pytest.approx(flat(among), rel=1e-9)
    assert flat(fit(own, ["z"] * 30)["z"]) != pytest.approx(flat(among), rel=1e-9)


def test_draws_are_fresh_until_their_seed_is_sent_back():
    body = table("bernoulli", groups=GROUPS, draws=2)
    first, second = (ok("/v1/groups/bayes", body) for _ in range(2))
    assert first["groups"]["a"]["draws"] != second["groups"]["a"]["draws"]
    seed = first["groups"]["c"]["diagnostics"]["seed"]
    assert ok("/v1/groups/bayes", body | {"seed": seed}) == first


@pytest.mark.parametrize("method", ["map", "bayes"])
def test_default_priors_take_their_scale_from_the_whole_table(method):
    body = table("poisson", predictors={"x": X}, groups=GROUPS, curves=True)
    sd = np.sqrt(np.cov(X, aweights=body["exposure"], bias=True))
    for found in ok(f"/v1/groups/{method}", body)["groups"].values():
        curve = found["curves"]["parameters"]["coef[x]"]
        expected = stats.norm.pdf(curve["x"], scale=found["prior"]["coef"]["scale"] / sd)
        assert curve["prior"] == pytest.approx(expected, rel=0.01)
        assert found.get("log_evidence") is None


@pytest.mark.parametrize("method", ["mle", "map", "bayes"])
@pytest.mark.parametrize("family", ["normal", "weibull"])
def test_a_group_fails_alone(family, method):
    body = {
        "family": family,
        "observations": [1.2, 3.4, 2.2, 2.9, 5, 5, 5, None, None, 7, 8],
        "weights": [1] * 9 + [0, 0],
        "groups": ["fine"] * 4 + ["constant"] * 3 + ["missing"] * 2 + ["weightless", "unused"],
        "drop_missing": True,
    }
    reply = ok(f"/v1/groups/{method}", body)
    assert reply["groups"]["fine"]["n"] == 4
    assert reply["n_dropped"] == 2
    for label in ("missing", "weightless", "unused", *["constant"] * (family == "normal")):
        assert reply["groups"][label]["error"]["code"] == "no_estimate"


def test_thousands_of_groups_that_have_only_a_prior():
    priors = {f"arm {i}": {"p": {"family": "beta", "alpha": i, "beta": 9}} for i in range(1, 2001)}
    body = {"family": "bernoulli", "observations": [1, 1], "groups": ["arm 3", "new"]}
    groups = ok("/v1/groups/bayes", body | {"group_priors": priors})["groups"]
    assert len(groups) == 2001
    assert groups["arm 3"]["posterior"]["p"] == {"family": "beta", "alpha": 4, "beta": 9}
    assert groups["arm 700"]["prior"] == groups["arm 700"]["posterior"] == priors["arm 700"]
    assert groups["arm 700"]["parameters"]["p"]["median"] == pytest.approx(
        stats.beta.median(700, 9)
    )


def test_stored_posteriors_keep_their_categories():
    stored = {"old": {"p": {"family": "dirichlet", "alpha": {"x": 2, "y": 3, "z": 4}}}}
    body = {"family": "categorical", "observations": ["x", "y"], "groups": ["old", "new"]}
    groups = ok("/v1/groups/bayes", body | {"group_priors": stored})["groups"]
    assert groups["old"]["posterior"]["p"]["alpha"] == {"x": 3, "y": 3, "z": 4}
    assert groups["new"]["posterior"]["p"]["alpha"] == {"x": 1, "y": 2, "z": 1}


@pytest.mark.parametrize(
    ("method", "family", "kept"),
    [
        ("mle", "weibull", ["estimate", "interval"]),
        ("map", "weibull", ["std_error"]),
        ("bayes", "exponential", ["hdi", "mean"]),
        ("bayes", "weibull", ["median", "ess_bulk"]),
    ],
)
def test_include_keeps_only_what_it_names(method, family, kept):
    body = table(family, groups=GROUPS, derived={"middle": "quantile(0.5)"})
    whole, few = (ok(f"/v1/groups/{method}", body | {"include": i}) for i in (None, kept))
    whole, few = whole["groups"]["a"], few["groups"]["a"]
    for part in ("parameters", "derived"):
        assert few[part] == {n: {key: each[key] for key in kept} for n, each in whole[part].items()}
    assert not {"covariance", "prior"} & few.keys()


BAD_PRIOR = {"family": "gamma", "shape": -1, "rate": 1}


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"observations": [1, 2, -3]}, "/observations/2"),
        ({"groups": ["a", None, "b"]}, "/groups/1"),
        ({"groups": ["a", "b"]}, "/groups"),
        ({"include": ["mean", "mode"]}, "/include/1"),
        ({"derived": {"x": "speed"}}, "/derived/x"),
        ({"prior": {"rate": BAD_PRIOR}}, "/prior/rate/shape"),
        ({"group_priors": {"a/b": {"rate": BAD_PRIOR}}}, "/group_priors/a~1b/rate/shape"),
        ({"group_priors": {"b": {"p": {"family": "flat"}}}}, "/group_priors/b/p"),
        ({"family": "weibull", "method": "conjugate"}, "/method"),
    ],
)
def test_a_fault_in_the_request_is_one_error(change, pointer):
    body = {"family": "poisson", "observations": [1, 2, 3], "groups": ["a", "b", "b"]}
    status, reply = call("/v1/groups/bayes", body | change)
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)


@pytest.mark.parametrize("method", ["mle", "map", "bayes"])
def test_no_rows_are_no_groups(method):
    body = {"family": "poisson", "observations": [], "groups": []}
    assert ok(f"/v1/groups/{method}", body)["groups"] == {}


@pytest.mark.parametrize(
    ("limits", "change", "setting"),
    [
        (Limits(max_groups=5), {"group_priors": {"f": {}}}, "MAX_GROUPS"),
        (Limits(max_answer_values=1000), {"draws": 300}, "MAX_ANSWER_VALUES"),
        (Limits(max_answer_values=1000), {"draws": 300, "pooling": "partial"}, "MAX_ANSWER_VALUES"),
    ],
)
def test_limits_count_all_the_groups(limits, change, setting):
    body = table("poisson", groups=GROUPS)
    ok("/v1/groups/bayes", body, limits)
    status, reply = call("/v1/groups/bayes", body | change, limits)
    assert status == 413
    assert setting in reply["detail"]


def test_a_group_that_lacks_the_first_groups_commonest_label():
    request = {
        "family": "categorical",
        "observations": list("aaabbbcc"),
        "groups": list("xxxxyyyy"),
    }
    found = ok("/v1/groups/mle", request)["groups"]["y"]["parameters"]
    assert (found["p[a]"]["estimate"], found["p[a]"]["std_error"]) == (0, None)
    assert found["p[b]"]["std_error"] == pytest.approx(0.25)


@pytest.mark.parametrize("method", ["mle", "map", "bayes"])
def test_a_group_that_lacks_a_level_gets_the_answer_of_its_own_request(method):
    y, t = [1, 2, 3, 5, 4, 2, 4, 3, 7, 6, 9], list("bbcccaabbcc")
    request = {"family": "normal", "observations": y, "predictors": {"t": t}}
    found = ok(f"/v1/groups/{method}", request | {"groups": list("xxxxxyyyyyy")})["groups"]["x"]
    assert found == ok(
        f"/v1/{method}", request | {"observations": y[:5], "predictors": {"t": t[:5]}}
    )
    assert found["levels"] == {"t": ["b", "c"]}
