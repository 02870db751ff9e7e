import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from estimand.core.errors import InvalidRequest, TooLarge
from estimand.core.expressions.derived import quantity_of
from estimand.core.model.model import build_model
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT
from estimand.core.problem import Data, Problem
from tests.support import call, ok

COIN = {"family": "bernoulli", "observations": [1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0]}
LIVES = [3.1, 7.4, 1.2, 9.9, 5.5, 4.8, 12.6, 2.7, 6.3, 8.1]
fuzz = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def read(family, text, **fixed):
    model = build_model(Problem(family=family, data=Data(observations=np.ones(2)), fixed=fixed))
    return quantity_of(model, "q", text, ("derived", "q"))


def value(text, body=COIN):
    return ok("/v1/mle", body | {"derived": {"q": text}})["derived"]["q"]["estimate"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 - 2 - 3", -4),
        ("24 / 4 / 2", 3),
        ("2 ** 3 ** 2", 512),
        ("-2 ** 2", -4),
        ("2 ** -1 * 3", 1.5),
        ("1 + 2 * 3 > 6", 1),
        ("0.4 < p < 0.41", 0),
        ("0.4 < p <= .42", 1),
        ("(p != 1) + (p == 1)", 1),
        ("1.5e1 * +p", 6.25),
        ("p / (1 - p)", 5 / 7),
        ("abs(log(p))", math.log(2.4)),
        ("9 ** 9 ** 9", None),
    ],
)
def test_arithmetic(text, expected):
    assert value(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "link", "linear"),
    [
        ("p", LOGIT, True),
        ("1 - p", LOGIT, True),
        ("mean()", LOGIT, True),
        ("logit(p)", IDENTITY, True),
        ("p / (1 - p)", LOG, True),
        ("exp(2 * logit(p) - 1)", LOG, True),
        ("p ** 2", LOGIT, False),
        ("sd()", LOG, False),
        ("p - 0.5", IDENTITY, False),
    ],
)
def test_the_link_gives_the_range_and_linear_stays_linear(text, link, linear):
    quantity = read("bernoulli", text)
    assert quantity.links[0] is link
    assert (quantity.function is None) == linear


def test_far_tails_keep_their_digits():
    far = read("normal", "sf(50)").coordinates(np.zeros((1, 2))).item()
    assert far == pytest.approx(stats.norm.logsf(50), rel=1e-12)
    assert read("bernoulli", "log(1 - p)").values(np.array([[60.0]])).item() == pytest.approx(-60)


def test_only_jumps_are_stepped():
    assert read("poisson", "quantile(0.9)").stepped
    assert read("normal", "2 * (mu > 0)").stepped
    assert not read("poisson", "cdf(3)").stepped


def test_distribution_functions_match_scipy():
    texts = ["mean()", "sd()", "quantile(0.1)", "cdf(4)", "sf(2 * mean())", "limited_mean(6)"]
    derived = {str(i): text for i, text in enumerate(texts)}
    reply = ok("/v1/mle", {"family": "weibull", "observations": LIVES, "derived": derived})
    shape, scale = (reply["parameters"][name]["estimate"] for name in ("shape", "scale"))
    law = stats.weibull_min(shape, scale=scale)
    expected = [law.mean(), law.std(), law.ppf(0.1), law.cdf(4), law.sf(2 * law.mean())]
    expected.append(integrate.quad(law.sf, 0, 6)[0])
    assert [q["estimate"] for q in reply["derived"].values()] == pytest.approx(expected, rel=1e-9)


def test_fixed_parameters_and_aliases():
    body = {"family": "normal", "observations": LIVES, "fixed": {"variance": 9}}
    assert value("mu / sigma + variance", body) == pytest.approx(np.mean(LIVES) / 3 + 9)
    assert value("quantile(0.9)", body) == pytest.approx(stats.norm.ppf(0.9, np.mean(LIVES), 3))


def test_a_contrast_of_coefficients_has_the_t_interval():
    a, b = LIVES[:5], LIVES[5:]
    body = {"family": "normal", "observations": LIVES, "intercept": False}
    body |= {"predictors": {"g": list("aaaaabbbbb")}, "derived": {"d": 'coef[g=b] - coef["g=a"]'}}
    found = ok("/v1/mle", body)["derived"]["d"]["interval"]
    assert found == pytest.approx(list(stats.ttest_ind(b, a).confidence_interval()))


@pytest.mark.parametrize(
    ("label", "text"),
    [
        ("round green", "p[round green]"),
        ("round green", "p[ round green ]"),
        ("a]b", "p[a]b]"),
        ("[0, 5)", "p[[0, 5)]"),
        ("a+b", "p['a+b']"),
        ('say "hi"', r'p["say \"hi\""]'),
        ("größe", "p[größe]"),
        (" padded", 'p[" padded"]'),
    ],
)
def test_labels_may_hold_any_characters(label, text):
    body = {"family": "categorical", "observations": [label, label, label, "z"]}
    assert value(f"{text} - p[z]", body) == pytest.approx(0.5)


def test_softmax_and_interaction_names():
    rng = np.random.default_rng(0)
    body = {
        "family": "categorical",
        "observations": rng.choice(list("abc"), 90),
        "predictors": {"age": rng.normal(size=90), "sex": ["f", "m"] * 45},
        "interactions": [["age", "sex"]],
        "derived": {"x": "coef[b,age:sex=m]", "y": 'coef["c", "age"]'},
    }
    reply = ok("/v1/mle", body)
    for name, parameter in (("x", "coef[b,age:sex=m]"), ("y", "coef[c,age]")):
        assert reply["derived"][name]["interval"] == pytest.approx(
            reply["parameters"][parameter]["interval"]
        )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("p.__class__", "at character 2: expected an operator"),
        ("p ^ 2", "write **"),
        ("", "found the end"),
        ("(p", "or )"),
        ("2 * q", "at character 5: unknown parameter 'q'"),
        ("p[a", "never closed"),
        ("open(1)", "unknown function"),
        ("exp(1, 2)", "one argument"),
        ("mean(1)", "no argument"),
        ("mean", "is a function"),
        ("quantile(90)", "between 0 and 1"),
        ("p + log(-1)", "at character 5: this has no value"),
    ],
)
def test_errors_say_what_and_where(text, said):
    status, reply = call("/v1/bayes", COIN | {"derived": {"bad": text}})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/derived/bad")
    assert said in reply["errors"][0]["message"]


def test_a_regression_has_no_single_mean():
    body = COIN | {"predictors": {"x": list(range(12))}, "derived": {"m": "mean()"}}
    assert "use `predict`" in call("/v1/mle", body)[1]["detail"]


@pytest.mark.parametrize("text", ["p" + " " * 1000, "(" * 400 + "p" + ")" * 400, "p" + "+p" * 400])
def test_limits(text):
    assert call("/v1/mle", COIN | {"derived": {"q": text}})[0] == 413


PIECES = ["mu", "sigma", "exp(", "cdf(", "mean()", "quantile(", "1e308", "0", ".5", "**", "<"]


@fuzz
@given(
    st.text(st.characters(max_codepoint=0x2FF))
    | st.lists(st.sampled_from([*PIECES, *"+-*/()[],\"' \\"])).map("".join)
)
def test_any_text_is_read_or_refused(text):
    try:
        quantity = read("normal", text)
    except (InvalidRequest, TooLarge):
        return
    with np.errstate(all="ignore"):
        assert quantity.values(np.ones((3, 2))).shape == (3, 1)


def _grown(parts):
    joined = st.tuples(parts, st.sampled_from(["+", "-", "*", "/", "**"]), parts)
    names = st.sampled_from(["exp", "log", "sqrt", "abs", "logit", "expit", "-", "1 - "])
    return joined.map(lambda t: "({} {} {})".format(*t)) | st.builds(
        "({}({}))".format, names, parts
    )


LEAVES = st.sampled_from(["mu", "sigma", "variance", "expit(mu)", "2.0", "0.5", "1.0", "3.0"])


@fuzz
@given(st.recursive(LEAVES, _grown, max_leaves=5))
def test_rewriting_keeps_the_value_and_the_range_holds_it(text):
    mu, sigma = np.array([-0.7, 0.3]), np.array([0.6, 1.4])
    names = {"mu": mu, "sigma": sigma, "variance": sigma**2, "abs": np.abs}
    names |= {name: getattr(np, name) for name in ("exp", "log", "sqrt")}
    names |= {"logit": special.logit, "expit": special.expit}
    with np.errstate(all="raise"):
        try:
            expected = np.broadcast_to(eval(text, names), 2)
        except ArithmeticError:
            return
    if np.iscomplexobj(expected) or not (np.abs(expected) < 1e9).all():
        return
    with np.errstate(all="ignore"):
        try:
            quantity = read("normal", text)
        except InvalidRequest:
            # Only a constant without a value is refused, and 1 ** NaN hides one from NumPy.
            assert "**" in text
            return
        found = quantity.values(np.column_stack([mu, np.log(sigma)]))[:, 0]
    assert found == pytest.approx(expected, rel=1e-7, abs=1e-7)
    low, high = quantity.links[0].range
    assert ((low <= expected) & (expected <= high)).all()
