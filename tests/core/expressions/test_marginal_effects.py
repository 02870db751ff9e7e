import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import integrate, optimize, special, stats

from tests.support import call, ok

RNG = np.random.default_rng(11)
N = 300
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(50, 10, N),
        "t": RNG.integers(0, 2, N),
        "arm": RNG.choice(["a", "b", "c"], N),
    }
)
ETA = 0.04 * (FRAME.x - 50) + 0.6 * FRAME.t - 0.5 * (FRAME.arm == "c")
FRAME["binary"] = 1 * (RNG.random(N) < special.expit(ETA))
FRAME["count"] = RNG.negative_binomial(4, 4 / (4 + np.exp(1 + ETA)))
FRAME["real"] = 5 + ETA + RNG.normal(size=N)
FRAME["label"] = np.digitize(ETA + RNG.logistic(size=N), [-0.5, 1])
WALD = {"interval_method": "wald"}


def request(family, outcome, names=("x", "t"), frame=FRAME, **fields):
    data = {"observations": frame[outcome], "predictors": {name: frame[name] for name in names}}
    return {"family": family, **data, "marginal_effects": list(names)} | fields


def values(reply, part="difference", summary="estimate"):
    return [own[part][summary] for own in reply["marginal_effects"].values() if part in own]


def delta_method(reply, function):
    """A function of the parameters by name, and its error from the reply's own covariance."""
    names, covariance = reply["covariance"]["names"], np.array(reply["covariance"]["matrix"])
    top = np.array([reply["parameters"][name]["estimate"] for name in names])
    sizes = np.sqrt(covariance.diagonal())

    def at(point):
        return function(dict(zip(names, point, strict=True)))

    gradient = np.array([at(top + h) - at(top - h) for h in np.diag(1e-3 * sizes)]) / (2e-3 * sizes)
    return at(top), np.sqrt(gradient @ covariance @ gradient)


def assert_effects(reply, mean, frame=FRAME, weights=None, tolerance=1e-4):
    """Against `mean`(parameters, rows), averaged by brute force."""

    def average(p, **changed):
        return np.average(mean(p, frame.assign(**changed)), weights=weights)

    wanted = {
        ("x", "difference"): lambda p: (
            (average(p, x=frame.x + 0.005) - average(p, x=frame.x - 0.005)) * 100
        ),
        ("t", "difference"): lambda p: average(p, t=1) - average(p, t=0),
        ("t", "ratio"): lambda p: average(p, t=1) / average(p, t=0),
    }
    for (name, part), function in wanted.items():
        found = reply["marginal_effects"][name][part]
        pair = found["estimate"], found["std_error"]
        assert pair == pytest.approx(delta_method(reply, function), rel=tolerance), (name, part)


def linear(p, rows, prefix=""):
    terms = (p.get(f"{prefix}coef[{name}]", 0) * rows[name] for name in ("x", "t"))
    return np.asarray(p.get(f"{prefix}intercept", 0) + sum(terms))


@pytest.mark.parametrize(
    ("peer", "family", "outcome", "fields"),
    [
        (smf.logit, "bernoulli", "binary", {}),
        (smf.probit, "bernoulli", "binary", {"link": "probit"}),
        (smf.poisson, "poisson", "count", {}),
        (smf.negativebinomial, "negative_binomial", "count", {}),
    ],
)
def test_they_match_statsmodels(peer, family, outcome, fields):
    fitted = peer(f"{outcome} ~ x + t", FRAME).fit(disp=0, method="newton")
    reply = ok("/v1/mle", request(family, outcome, **WALD, **fields))
    wanted = fitted.get_margeff(dummy=True)
    assert values(reply) == pytest.approx(wanted.margeff, rel=1e-6)
    assert values(reply, summary="std_error") == pytest.approx(wanted.margeff_se, rel=1e-5)
    assert values(reply, summary="p_value") == pytest.approx(wanted.pvalues, rel=1e-3)
    assert "ratio" not in reply["marginal_effects"]["x"]
    assert "p_value" not in reply["marginal_effects"]["t"]["ratio"]


def test_labels_have_an_effect_on_each_probability():
    fitted = sm.MNLogit(FRAME.label, sm.add_constant(FRAME[["x"]])).fit(disp=0).get_margeff()
    reply = ok("/v1/mle", request("categorical", "label", ["x"], categories=[0, 1, 2]))
    assert list(reply["marginal_effects"]) == ["p[0].x", "p[1].x", "p[2].x"]
    assert values(reply) == pytest.approx(fitted.margeff[0], rel=1e-5)
    assert values(reply, summary="std_error") == pytest.approx(fitted.margeff_se[0], rel=1e-4)


def test_least_squares_keeps_its_exact_intervals():
    reply = ok("/v1/mle", request("normal", "real", ["x", "arm"], interactions=[["x", "arm"]]))
    fitted = smf.ols("real ~ x * arm", FRAME).fit()
    wanted = fitted.t_test([0, 0, 1, 0, 0, FRAME.x.mean()])
    found = reply["marginal_effects"]["arm=c"]
    assert found["difference"]["interval"] == pytest.approx(wanted.conf_int()[0])
    assert found["difference"]["interval_method"] == "exact"
    means = [fitted.predict(FRAME.assign(arm=level)).mean() for level in "ac"]
    assert found["ratio"]["estimate"] == pytest.approx(means[1] / means[0])


def test_through_interactions_weights_exposure_offsets_and_fixed_coefficients():
    weights, exposure, offset = RNG.integers(1, 4, N), RNG.uniform(1, 3, N), RNG.normal(0, 0.1, N)
    fields = {"weights": weights, "exposure": exposure, "offset": offset, "fixed": {"coef[t]": 0.4}}
    fields |= {"interactions": [["x", "t"], ["x", "x"]]}
    reply = ok("/v1/mle", request("poisson", "count", **fields))

    def mean(p, rows):
        products = p["coef[x:t]"] * rows.x * rows.t + p["coef[x:x]"] * rows.x**2
        return exposure * np.exp(linear(p, rows) + 0.4 * rows.t + products + offset)

    assert_effects(reply, mean, weights=weights)


def test_trials_count_as_their_own_rows_would():
    cells = FRAME.groupby(["t", "arm"]).binary.agg(["sum", "size"]).reset_index()
    names, fields = ["t", "arm"], {"interactions": [["t", "arm"]]}
    rows = ok("/v1/mle", request("bernoulli", "binary", names, **fields))
    summed = ok("/v1/mle", request("binomial", "sum", names, cells, trials=cells["size"], **fields))
    risks = cells["sum"] / cells["size"]
    wanted = np.average(risks[3:].to_numpy() - risks[:3], weights=FRAME.groupby("arm").size())
    assert values(rows)[0] == pytest.approx(wanted)
    for part in ("difference", "ratio"):
        assert np.allclose(values(summed, part, "interval"), values(rows, part, "interval"), 1e-3)


def test_the_profile_is_the_likelihoods_own():
    frame = FRAME[:40]
    reply = ok("/v1/mle", request("bernoulli", "binary", frame=frame, interval_method="profile"))
    peer = smf.logit("binary ~ I((x - 50) / 10) + t", frame)
    fitted, z = peer.fit(disp=0), peer.exog[:, 1]

    def effect(b):
        return np.mean(special.expit(b[0] + b[1] * z + b[2]) - special.expit(b[0] + b[1] * z))

    for end in reply["marginal_effects"]["t"]["difference"]["interval"]:
        held = {"type": "eq", "fun": lambda b, end=end: effect(b) - end}
        top = optimize.minimize(
            lambda b: -peer.loglike(b), fitted.params, constraints=held, tol=1e-11
        )
        assert 2 * (fitted.llf + top.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


@pytest.mark.parametrize("fields", [{"robust": True}, {"interval_method": "bootstrap"}, {}])
def test_each_interval_is_that_of_the_same_function_in_derived(fields):
    derived = {"rise": "exp(intercept + coef[t]) - exp(intercept)"}
    reply = ok("/v1/mle", request("poisson", "count", ["t"], derived=derived, **fields))
    found, wanted = reply["marginal_effects"]["t"]["difference"], reply["derived"]["rise"]
    for name in ("interval", "std_error", "p_value"):
        assert found[name] == pytest.approx(wanted[name], rel=1e-4)
    assert found["interval_method"] == wanted["interval_method"]


@pytest.mark.parametrize("copies", [1, 10])
def test_each_draw_is_the_average_at_that_draw(copies):
    frame = pd.concat([FRAME] * copies).assign(x=RNG.normal(50, 10, N * copies))
    fields = {"draws": 400, "seed": 1, "quantiles": [0.5], "max_sd": {"ratio[t]": 1}}
    reply = ok("/v1/bayes", request("bernoulli", "binary", frame=frame, **fields))
    p = {name: np.array(draws)[:, None] for name, draws in reply["draws"].items()}
    low, high = (
        special.expit(p["intercept"] + p["coef[x]"] * frame.x.to_numpy() + t * p["coef[t]"]).mean(1)
        for t in (0, 1)
    )
    for part, wanted in (("difference", high - low), ("ratio", high / low)):
        found = reply["marginal_effects"]["t"][part]
        assert np.abs(p[f"{part}[t]"][:, 0] - wanted).max() < 0.01 * found["sd"]
        assert found["mean"] == pytest.approx(wanted.mean(), abs=0.2 * found["sd"])
    assert reply["marginal_effects"]["t"]["ratio"]["precise"]
    assert "derived" not in reply


@pytest.mark.parametrize(("method", "summary"), [("mle", "estimate"), ("bayes", "median")])
def test_each_group_averages_over_its_own_rows(method, summary):
    fields = {"interactions": [["x", "t"]]}
    grouped = request("normal", "real", groups=FRAME.arm, include=[summary], **fields)
    found = ok(f"/v1/groups/{method}", grouped)["groups"]["b"]
    alone = ok("/v1/mle", request("normal", "real", frame=FRAME[FRAME.arm == "b"], **fields))
    assert values(found, summary=summary) == pytest.approx(values(alone), abs=0.015)
    assert list(found["marginal_effects"]["t"]["ratio"]) == [summary]


def test_every_equation_of_the_mean_counts():
    frame = FRAME.assign(count=FRAME["count"] * FRAME.binary)
    fields = {"zeros": "inflated", "equations": {"p_zero": ["t", "x"], "main": ["x"]}}
    reply = ok("/v1/mle", request("poisson", "count", frame=frame, **fields))
    assert_effects(
        reply, lambda p, r: np.exp(linear(p, r)) * special.expit(-linear(p, r, "p_zero."))
    )

    frame = FRAME.assign(amount=np.exp(FRAME.real / 2))
    reply = ok("/v1/mle", request("lognormal", "amount", frame=frame, equations={"sigma": ["t"]}))
    assert_effects(
        reply, lambda p, r: np.exp(linear(p, r) + np.exp(2 * linear(p, r, "sigma.")) / 2)
    )


def test_a_mean_that_is_infinite_for_other_shapes_still_depends_on_the_shape():
    frame = FRAME.assign(amount=np.exp(FRAME.real / 2))
    reply = ok("/v1/mle", request("loglogistic", "amount", frame=frame))
    assert_effects(reply, lambda p, rows: stats.fisk.mean(p["shape"]) * np.exp(linear(p, rows)))


def test_random_effects_are_integrated_out():
    rng, site = np.random.default_rng(2), np.arange(N) % 30
    effects = rng.multivariate_normal([0, 0], [[0.6, 0.2], [0.2, 0.5]], 30)[site]
    eta = ETA + effects[:, 0] + effects[:, 1] * FRAME.t
    frame = FRAME.assign(count=rng.poisson(np.exp(1 + eta)), binary=rng.logistic(size=N) < 2 * eta)
    random = {"site": {"labels": site, "slopes": ["t"]}}
    reply = ok("/v1/mle", request("poisson", "count", frame=frame, random=random, **WALD))

    def lognormal_mean(p, rows):
        a, b = p["site.sd[intercept]"], p["site.sd[t]"] * rows.t
        return np.exp(linear(p, rows) + (a**2 + b**2 + 2 * a * b * p["site.cor[intercept,t]"]) / 2)

    assert_effects(reply, lognormal_mean)

    random = {"site": {"labels": site}}
    reply = ok("/v1/mle", request("bernoulli", "binary", frame=frame, random=random, **WALD))
    z = np.linspace(-9, 9, 181)[:, None]

    def risk(p, rows):
        given = special.expit(linear(p, rows) + p["site.sd[intercept]"] * z)
        return integrate.simpson(given * stats.norm.pdf(z), dx=0.1, axis=0)

    assert_effects(reply, risk)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"marginal_effects": ["z"]}, "/marginal_effects/0: unknown predictor"),
        ({"marginal_effects": ["x", "x"]}, "/marginal_effects"),
        ({"predictors": None}, "only applies to regression"),
        ({"derived": {"difference[x]": "1"}}, "would appear twice"),
    ],
)
def test_what_has_no_meaning_is_refused(fields, words):
    status, problem = call("/v1/estimate", request("poisson", "count") | fields)
    assert status == 422
    assert words in problem["detail"]


@pytest.mark.parametrize(("method", "summary"), [("mle", "estimate"), ("bayes", "median")])
def test_fixed_coefficients_give_a_known_effect(method, summary):
    fixed = {"intercept": 0, "coef[t]": 1}
    reply = ok(f"/v1/{method}", request("poisson", "count", ["t"], fixed=fixed))
    assert values(reply, "difference", summary) == pytest.approx([np.e - 1])
    assert values(reply, "ratio", summary) == pytest.approx([np.e])
