"""`components` from end to end. Expected values come from SciPy's optimiser, or from quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from estimand.core.model.labelling import Labelling
from estimand.core.model.model import build_model
from estimand.core.problem import Data, Problem
from tests.support import call, codes, ok

RNG = np.random.default_rng(6)
FIRST = RNG.random(200) < 0.35
HUMPS = np.where(FIRST, RNG.normal(0, 1, 200), RNG.normal(6, 1.5, 200))
DOSE = RNG.normal(2000, 4, 200)
NORMALS = {"family": "normal", "components": 2, "observations": HUMPS}
NAMES = ["weight[1]", "mu[1]", "mu[2]", "sigma[1]", "sigma[2]"]
TRUTH = [0.35, 0, 6, 1, 1.5]


def estimates(reply, names, summary="estimate"):
    return [reply["parameters"][name][summary] for name in names]


def mixed(method, x, w, m1, m2, s1, s2):
    law = getattr(stats.norm, method)
    return w * law(x, m1, s1) + (1 - w) * law(x, m2, s2)


def assert_maximum(reply, names, log_likelihood, start):
    with np.errstate(all="ignore"):
        found = optimize.minimize(lambda at: -log_likelihood(*at), start, method="SLSQP", tol=1e-13)
    assert_allclose(reply["log_likelihood"], -found.fun, atol=1e-5)
    assert_allclose(estimates(reply, names), found.x, atol=1e-3)


@pytest.mark.parametrize("x", [HUMPS, HUMPS.round(), np.add.outer(HUMPS, HUMPS[:30] / 9).ravel()])
def test_the_maximum_of_exact_tied_and_many_rows(x):
    reply = ok("/v1/mle", NORMALS | {"observations": x})
    assert_maximum(reply, NAMES, lambda *at: np.log(mixed("pdf", x, *at)).sum(), TRUTH)


def test_rows_in_ranges():
    low = np.floor(HUMPS)
    reply = ok("/v1/mle", NORMALS | {"observations": low, "interval_upper": low + 1})

    def log_likelihood(*at):
        return np.log(mixed("cdf", low + 1, *at) - mixed("cdf", low, *at)).sum()

    assert_maximum(reply, NAMES, log_likelihood, TRUTH)


def test_intercepts_of_their_own_with_a_shared_slope_and_sigma():
    y = HUMPS + 0.5 * (DOSE - 2000)
    body = NORMALS | {
        "observations": y,
        "predictors": {"dose": DOSE - 1999},
        "shared": ["variance"],
    }

    def log_likelihood(w, a, b, slope, sigma):
        return np.log(mixed("pdf", y - slope * (DOSE - 1999), w, a, b, sigma, sigma)).sum()

    names = ["weight[1]", "intercept[1]", "intercept[2]", "coef[dose]", "sigma"]
    near = ok("/v1/mle", body)
    assert_maximum(near, names, log_likelihood, [0.35, 0, 6, 0.5, 1.3])
    far = ok("/v1/mle", body | {"predictors": {"dose": DOSE + 1e7}})
    assert_allclose(far["log_likelihood"], near["log_likelihood"], atol=1e-6)


def test_components_are_numbered_by_median_not_by_mean():
    x = np.exp(np.append(stats.norm.ppf(np.arange(0.5, 300) / 300) * 3, RNG.normal(1, 0.1, 200)))
    reply = ok("/v1/mle", {"family": "lognormal", "components": 2, "observations": x})
    assert_allclose(estimates(reply, NAMES[1:]), [0, 1, 3, 0.1], atol=0.1)


def test_a_few_close_rows_are_no_component_but_many_are():
    wide = stats.norm.ppf(np.arange(0.5, 150) / 150)
    few = call("/v1/mle", NORMALS | {"observations": np.append(wide, [0.5, 0.50001, 0.5001])})[1]
    assert few.get("code") == "no_estimate" or min(estimates(few, NAMES[3:])) > 0.1
    many = ok("/v1/mle", NORMALS | {"observations": np.append(wide, 0.5 + wide[::5] / 1000)})
    assert_allclose(estimates(many, ["mu[2]", "sigma[2]"]), [0.5, 0.001], rtol=0.05)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_too_many_components_are_named(family, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=100) if family == "normal" else rng.poisson(5, 100)
    body = {"family": family, "components": 2, "observations": x, "interval_method": "wald"}
    reply = call("/v1/mle", body)[1]
    assert "`components`" in reply["detail"] if "code" in reply else "boundary" in codes(reply)


def test_a_rate_of_zero_is_a_boundary():
    counts = np.append(np.zeros(60), stats.poisson(6).ppf(np.arange(1.5, 40) / 40))
    reply = ok("/v1/mle", {"family": "poisson", "components": 2, "observations": counts})
    assert (estimates(reply, ["rate[1]"]), codes(reply)) == ([pytest.approx(0)], ["boundary"])


def test_groups_are_fitted_as_if_alone():
    groups = np.arange(200) % 3 == 0
    together = ok("/v1/groups/mle", NORMALS | {"groups": groups})["groups"]["true"]
    alone = ok("/v1/mle", NORMALS | {"observations": HUMPS[groups]})
    assert_allclose(estimates(together, NAMES), estimates(alone, NAMES), atol=1e-6)


def test_the_posterior_is_ordered_and_its_evidence_counts_each_labelling_once():
    """Against a sum over all 2¹⁰ allocations, under conjugate priors and with no order imposed."""
    x = np.array([0, 1, 1, 2, 3, 3, 5, 7, 8, 11])
    member = (np.arange(2**10)[:, None] >> np.arange(10)) & 1
    sizes, totals = (np.array([member @ c, (1 - member) @ c]) for c in (np.ones(10), x))
    logs = special.betaln(*(2 + sizes)) - special.betaln(2, 2) - special.gammaln(x + 1).sum()
    each = special.gammaln(2 + totals) - (2 + totals) * np.log(0.5 + sizes) + 2 * np.log(0.5)
    logs += each.sum(axis=0)
    prior = {"rate": {"family": "gamma", "shape": 2, "rate": 0.5}}
    body = {"family": "poisson", "components": 2, "observations": x, "prior": prior, "draws": 500}
    reply = ok("/v1/bayes", body | {"seed": 0, "derived": {"both": "rate[1] + rate[2]"}})
    assert_allclose(reply["log_evidence"], special.logsumexp(logs), atol=0.03)
    both = special.softmax(logs) @ ((2 + totals) / (0.5 + sizes)).sum(axis=0)
    assert_allclose(reply["derived"]["both"]["mean"], both, atol=0.1)
    assert np.less(reply["draws"]["rate[1]"], reply["draws"]["rate[2]"]).all()


def test_default_priors_are_weak_in_any_units_and_on_ties():
    x = HUMPS.round()
    best = ok("/v1/mle", NORMALS | {"observations": x})
    reply = ok("/v1/bayes", NORMALS | {"observations": 1e4 * x})
    medians = np.array(estimates(reply, NAMES, "median")) / [1, 1e4, 1e4, 1e4, 1e4]
    gaps = (medians - estimates(best, NAMES)) / estimates(best, NAMES, "std_error")
    assert np.abs(gaps).max() < 0.3
    assert reply["log_evidence"] is None
    again = ok("/v1/bayes", NORMALS | {"observations": 1e4 * x, "prior": reply["prior"]})
    assert estimates(again, NAMES, "median") == estimates(reply, NAMES, "median")


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"family": "uniform"}, "/components"),
        ({"family": "bernoulli", "observations": [0, 1]}, "/components"),
        ({"shared": ["sd"]}, "/shared/0"),
        ({"shared": ["mu", "sigma"]}, "/shared"),
        ({"components": 1, "shared": ["sigma"]}, "/shared"),
        ({"std_errors": 1}, "/std_errors"),
        ({"predictors": {"dose": DOSE}, "intercept": False}, "/intercept"),
        ({"prior": {"weight[1]": {"family": "beta", "alpha": 1, "beta": 1}}}, "/prior/weight[1]"),
    ],
)
def test_refusals(change, pointer):
    assert call("/v1/map", NORMALS | change)[1]["errors"][0]["pointer"] == pointer


@pytest.mark.parametrize(
    "prior", [{"mu": {"family": "flat"}}, {"weight": {"family": "dirichlet", "alpha": 0}}]
)
def test_an_improper_prior_leaves_the_posterior_improper(prior):
    assert "improper" in call("/v1/bayes", NORMALS | {"prior": prior})[1]["detail"]


def test_poor_fit_names_components_only_for_humps():
    def advises(**fields):
        (warning,) = ok("/v1/mle", {"family": "normal", **fields})["warnings"]
        return '"components": 2' in warning["message"]

    upper = [-2, 0, 2, 4, 6, 8, None]
    assert advises(observations=HUMPS)
    assert advises(histogram={"upper": upper, "counts": [20, 4000, 4000, 300, 900, 900, 20]})
    assert not advises(observations=np.exp(HUMPS[~FIRST]))


def test_a_posterior_with_a_component_to_spare_is_sampled():
    """Either hump may be the one that is split. The medians are from 132,000 Gibbs sweeps."""
    rng = np.random.default_rng(6)
    rows = np.r_[rng.normal(0, 1, 120), rng.normal(6, 1.5, 80)]
    prior = {
        "mu": {"family": "normal", "mu": 3, "sigma": 15},
        "sigma": {"family": "lognormal", "mu": 0, "sigma": 2},
    }
    body = {"family": "normal", "components": 3, "observations": rows, "prior": prior, "seed": 2}
    found = ok("/v1/bayes", body | {"min_ess": 2_400})["parameters"]  # for three times the work
    medians = {"weight[2]": 0.209, "weight[3]": 0.312, "mu[3]": 6.504, "sigma[2]": 1.055}
    assert {name: found[name]["median"] for name in medians} == pytest.approx(medians, abs=0.02)
    assert found["mu[2]"]["interval"] == pytest.approx([-0.027, 6.516], abs=0.06)


def test_zeros_beside_enough_rows_to_bin_leave_the_mixture_as_it_is():
    amounts = {"family": "lognormal", "components": 2, "interval_method": "wald"}
    values = np.exp(np.tile(HUMPS, 6))
    alone = ok("/v1/mle", amounts | {"observations": values})
    with_zeros = {"observations": np.append(values, np.zeros(400)), "zeros": "hurdle"}
    reply = ok("/v1/mle", amounts | with_zeros)
    assert_allclose(estimates(reply, NAMES), estimates(alone, NAMES), atol=1e-5)
    assert estimates(reply, ["p_zero"]) == pytest.approx([0.25])


@pytest.mark.parametrize(
    ("family", "name", "low", "high"),
    [
        ("negative_binomial", "mu", stats.poisson(4), stats.poisson(40)),
        ("student_t", "loc", stats.norm(0, 1), stats.norm(12, 1)),
    ],
)
def test_a_posterior_whose_prior_is_infinite_at_a_bound(family, name, low, high):
    """The components do not overlap, so each one's centre is its own rows' mean."""
    rng = np.random.default_rng(7)
    parts = [law.rvs(80, random_state=rng) for law in (low, high)]
    body = {"family": family, "components": 2, "observations": np.concatenate(parts)}
    reply = ok("/v1/bayes", body)
    for number, part in enumerate(parts, 1):
        found = reply["parameters"][f"{name}[{number}]"]
        assert found["mean"] == pytest.approx(part.mean(), abs=0.4 * stats.sem(part))
        assert found["sd"] == pytest.approx(stats.sem(part), rel=0.3)


def test_many_mixtures_of_counts_are_in_order_where_their_medians_are():
    data = Data(observations=np.arange(30.0))
    problem = Problem(family="negative_binomial", data=data, components=2)
    model = build_model(problem, with_prior=False)
    rng, names = np.random.default_rng(0), [each.name for each in model.layout.parameters]
    values = {"weight[1]": 0.5, "weight[2]": 0.5}
    medians = []
    for k, typical in ((1, 8), (2, 14)):
        mean, dispersion = typical * rng.lognormal(0, 0.4, 500), rng.uniform(0.1, 2, 500)
        values |= {f"mu[{k}]": np.log(mean), f"dispersion[{k}]": dispersion}
        medians.append(stats.nbinom.median(1 / dispersion, 1 / (1 + dispersion * mean)))
    coordinates = np.column_stack(np.broadcast_arrays(*(values[name] for name in names)))
    with np.errstate(all="ignore"):
        found = Labelling(model).is_ordered(model.frame.points(coordinates))
    differ = medians[0] != medians[1]
    assert (found == (medians[0] < medians[1]))[differ].all()


def test_a_regression_reaches_the_mode_that_made_its_rows():
    """Most counts are 0, so least squares on their logarithms gives slopes that are far too low."""
    rng = np.random.default_rng(17)
    columns, truth = rng.lognormal(0, 0.7, (80, 2)), [0.4, 0, 2, 0.8, -1.2]
    counts = rng.poisson(np.exp(columns @ truth[3:] + 2 * (rng.random(80) < 0.6)))

    def loss(at):
        first, second = stats.poisson.logpmf(counts, np.exp(at[1:3, None] + columns @ at[3:]))
        return -np.logaddexp(first + np.log(at[0]), second + np.log1p(-at[0])).sum()

    bounds = [(0.01, 0.99), *[(-5, 5)] * 4]
    body = {"family": "poisson", "components": 2, "observations": counts, "predictors": columns}
    reply = ok("/v1/mle", body | {"interval_method": "wald"})
    assert reply["log_likelihood"] >= -optimize.minimize(loss, truth, bounds=bounds).fun - 1e-4
