"""Groups that are fitted side by side: the same answers, few fits, and a bound on their work."""

import numpy as np
import pytest
import statsmodels.api as sm

from estimand.core.inference.groups import answering, stacking
from estimand.core.limits import Limits
from tests.core.inference.groups.test_separate import (
    COUNTS,
    GROUPS,
    POSITIVE,
    SOME_CENSORED,
    X,
    assert_each_is_its_own,
    flat,
    table,
)
from tests.support import call, ok

AMPLE = Limits(max_work=10**9)
YEARS = 2000 + np.arange(len(X)) % 11
AT = {"at": [1, 3], "quantiles": [0.8]}
NEW_ROWS = AT | {"predictors": {"x": [0.0, 1.5]}}


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that is solved."""
    sizes, solved = [], answering._solved

    def counted(partition, groups, *rest, **named):
        sizes.append(len(groups))
        return solved(partition, groups, *rest, **named)

    monkeypatch.setattr(answering, "_solved", counted)
    return sizes


def one_by_one(monkeypatch, path, body):
    with monkeypatch.context() as patch:
        patch.setattr(stacking, "most_stacked_rows", lambda _: -1)
        return ok(path, body, AMPLE)["groups"]


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("mle", table("weibull", predict=AT)),
        ("map", table("negative_binomial", predict=AT)),
        ("mle", table("normal", predictors={"x": X, "year": YEARS}, weights=1 + COUNTS)),
        ("mle", table("normal", predictors={"x": X}, std_errors=POSITIVE, offset=X**2)),
        ("mle", table("poisson", predictors={"x": X}, predict=NEW_ROWS)),
        ("mle", table("gamma", predictors={"x": X, "year": YEARS}, fixed={"coef[x]": 0.1})),
        ("mle", table("lognormal", predictors={"x": X}, right_censored=X > 0.8)),
        ("mle", table("categorical", predictors={"x": X})),
        (
            "mle",
            table(
                "normal", predictors={"x": X}, equations={"sigma": ["x"]}, interval_method="wald"
            ),
        ),
        ("bayes", table("binomial", predict=AT | {"trials": [3, 10, 40]})),
        ("bayes", table("categorical", predict={})),
        ("bayes", table("lognormal", predictors={"x": X}, predict=NEW_ROWS)),
    ],
)
def test_each_has_the_answer_of_its_own_request(method, body, batches):
    assert_each_is_its_own(method, body)
    assert max(batches) == 3


def test_each_widens_the_default_prior_for_itself(monkeypatch):
    body = table("poisson", predictors={"x": X}, groups=GROUPS)
    together = ok("/v1/groups/map", body)["groups"]
    assert len({group["prior"]["coef"]["scale"] for group in together.values()}) == 5
    alone = one_by_one(monkeypatch, "/v1/groups/map", body)
    assert flat(together) == pytest.approx(flat(alone), rel=1e-4, abs=1e-7)


def test_groups_that_a_shared_basis_would_spoil():
    """Successive periods, with a constant predictor in one and an exact fit in another."""
    rng, time = np.random.default_rng(0), 1e9 + np.arange(4000.0).reshape(400, 10)
    time[3] = time[3, 0]
    y = rng.normal(size=time.shape) + 0.2 * np.arange(10)
    y[7] = 3 * np.arange(10)
    body = {"family": "normal", "observations": y.ravel(), "predictors": {"time": time.ravel()}}
    groups = ok("/v1/groups/mle", body | {"groups": np.arange(400).repeat(10)})["groups"]
    assert "collinear" in groups["3"]["error"]["detail"]
    assert groups["7"]["parameters"]["sigma"]["estimate"] == 0
    for g in (0, 8, 399):
        expected = sm.OLS(y[g], sm.add_constant(np.arange(10))).fit()
        found = groups[str(g)]["parameters"]["coef[time]"]
        assert found["interval"] == pytest.approx(expected.conf_int()[1], rel=1e-8)


def test_a_separated_group_keeps_its_reason(batches):
    x, y = np.tile(np.arange(6.0), 3), [0, 1, 0, 1, 1, 0] + [0, 0, 0, 1, 1, 1] + [1] * 6
    body = {"family": "bernoulli", "observations": y, "predictors": {"x": x}}
    fine, split, same = ok("/v1/groups/mle", body | {"groups": np.arange(18) // 6})[
        "groups"
    ].values()
    assert fine["n"] == 6
    assert "separated by coef[x]" in split["error"]["detail"]
    assert "never occurs" in same["error"]["detail"]
    assert batches == [3]


@pytest.mark.parametrize(
    "body",
    [
        table("gamma", derived={"middle": "quantile(0.5)"}, predict={}),
        table("weibull", right_censored=SOME_CENSORED | (X > 1)),
        table("poisson", predictors={"x": X}),
    ],
)
def test_sampled_groups(body, monkeypatch):
    body = body | {"groups": GROUPS}
    together = ok("/v1/groups/bayes", body, AMPLE)["groups"]
    for label, alone in one_by_one(monkeypatch, "/v1/groups/bayes", body).items():
        assert flat(together[label]["prior"]) == pytest.approx(flat(alone["prior"]), rel=1e-4)
        for name, expected in alone["parameters"].items():
            found = together[label]["parameters"][name]
            # A median's Monte Carlo error is under 1% of a 95% interval, and an end's under 2%.
            width = np.ptp(expected["interval"])
            assert found["median"] == pytest.approx(expected["median"], abs=0.02 * width)
            assert found["interval"] == pytest.approx(expected["interval"], abs=0.05 * width)


def test_each_improper_posterior_keeps_its_reason(batches):
    rows = {"one": [2.0], "same": [3.0] * 4, "tied": [1.0] * 7 + [9.0], "fine": [1, 4, 2, 8, 5, 7]}
    body = {
        "family": "cauchy",
        "observations": np.concatenate([*rows.values()]),
        "groups": [label for label, own in rows.items() for _ in own],
    }
    groups = ok("/v1/groups/bayes", body)["groups"]
    assert batches == [4]
    assert groups["fine"]["n"] == 6
    for label in ("one", "same", "tied"):
        status, alone = call("/v1/bayes", {"family": "cauchy", "observations": rows[label]})
        assert (status, groups[label]["error"]["detail"]) == (422, alone["detail"])


def many(count, **fields):
    x = np.random.default_rng(0).gamma(3, 1, 10 * count)
    return {"family": "gamma", "observations": x, "groups": np.arange(len(x)) // 10} | fields


@pytest.mark.parametrize(
    ("path", "body", "most_batches"),
    [
        ("bayes", many(5000), 1),
        ("mle", many(5000, robust=True), 3),
        ("bayes", many(50_000, family="normal", compare={"baseline": "0"}), 0),
        ("bayes", many(10_000, family="normal", pooling="partial", predict={}), 0),
    ],
)
def test_too_much_work_is_refused_as_soon_as_it_shows(path, body, most_batches, batches):
    status, reply = call(f"/v1/groups/{path}", body, Limits(max_group_work=4_500_000))
    assert status == 413
    assert "ESTIMAND_MAX_GROUP_WORK" in reply["detail"]
    assert len(batches) <= most_batches


def test_the_bound_holds_within_one_stack():
    ok("/v1/groups/mle", many(100), Limits(max_group_work=100_000))
    status, reply = call("/v1/groups/mle", many(100), Limits(max_group_work=4_000))
    assert (status, reply["code"]) == (413, "too_large")
