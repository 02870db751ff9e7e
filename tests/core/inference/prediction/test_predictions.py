import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, special, stats

from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import Distribution
from estimand.core.inference.prediction.predictive import PredictiveMixture
from estimand.core.limits import Limits
from tests.support import call, ok

RNG = np.random.default_rng(3)
X = RNG.normal(size=(60, 2))
ETA = 0.4 + X @ [0.8, -0.5]
LEVELS = ETA + RNG.normal(size=60)
COUNTS = RNG.poisson(np.exp(ETA))
WINS = (RNG.random(60) < special.expit(ETA)).astype(int)
LIVES = 10 * RNG.weibull(2, 25)
NEW = np.array([[0.0, 0.0], [2.0, -1.5]])
DESIGN, NEW_DESIGN = sm.add_constant(X), np.column_stack([np.ones(2), NEW])
TAILS = np.array([0.025, 0.975])


def predicted(method, /, family, observations, predict, **fields):
    body = {"family": family, "observations": observations, "predict": predict, **fields}
    rows = ok(f"/v1/{method}", body)["predictions"]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def regressed(method, family, observations, predict=None, **fields):
    predict = {"predictors": NEW} | (predict or {})
    return predicted(method, family, observations, predict, predictors=X, **fields)


@pytest.mark.parametrize("method", ["mle", "bayes"])
def test_least_squares_matches_statsmodels(method):
    expected = sm.OLS(LEVELS, DESIGN).fit().get_prediction(NEW_DESIGN)
    found = regressed(method, "normal", LEVELS)
    assert found["mean_interval"] == pytest.approx(expected.conf_int())
    assert found["interval"] == pytest.approx(expected.conf_int(obs=True))
    logged = regressed(method, "lognormal", np.exp(LEVELS))
    assert logged["interval"] == pytest.approx(np.exp(expected.conf_int(obs=True)))


@pytest.mark.parametrize("link", ["Logit", "Probit", "CLogLog"])
def test_binary_means_match_statsmodels(link):
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    fit = sm.GLM(WINS, DESIGN, family).fit(method="newton", tol=1e-12)
    found = regressed("mle", "bernoulli", WINS, link=link.lower(), interval_method="wald")
    assert found["mean"] == pytest.approx(fit.predict(NEW_DESIGN))
    assert found["mean_interval"] == pytest.approx(fit.get_prediction(NEW_DESIGN).conf_int(), 1e-5)


@pytest.mark.parametrize("exposure", [1, 30, 1000])
def test_a_new_count_allows_for_the_error_in_its_mean(exposure):
    fit = sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit()
    found = regressed("mle", "poisson", COUNTS, {"exposure": exposure})
    z = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    for row, interval in zip(NEW_DESIGN, found["interval"], strict=True):
        means = exposure * np.exp(row @ fit.params + z * np.sqrt(row @ fit.cov_params() @ row))
        for end, q in zip(interval, TAILS, strict=True):
            below, at = (stats.poisson.cdf(x, means).mean() for x in (end - 1, end))
            assert below - 2e-4 < q < at + 2e-4


@pytest.mark.parametrize("count", [6, 25])
def test_a_new_lifetime_has_lawlesss_exact_limits(count):
    """Given the shape c, P(X > x) = (1 + xᶜ / Σ xᵢᶜ)⁻ⁿ; and c has a known conditional density."""
    lives, shapes = LIVES[:count] / 10, np.linspace(0.01, 15, 3000)
    totals = (lives ** shapes[:, None]).sum(axis=1)
    density = shapes ** (count - 2) * np.prod(lives) ** shapes / totals**count
    ends = predicted("mle", "weibull", lives, {})["interval"][0]
    below = [1 - np.average((1 + end**shapes / totals) ** -count, weights=density) for end in ends]
    assert below == pytest.approx(TAILS, abs=2e-3)


def test_map_predicts_as_least_squares_does_from_few_rows():
    rows = 9
    fit = sm.OLS(LEVELS[:rows], DESIGN[:rows]).fit()
    expected = fit.get_prediction(NEW_DESIGN).conf_int(obs=True)
    found = predicted("map", "normal", LEVELS[:rows], {"predictors": NEW}, predictors=X[:rows])
    assert found["interval"] == pytest.approx(expected, rel=5e-3)


def test_no_failure_leaves_a_new_lifetime_unbounded():
    found = predicted("mle", "exponential", [3, 4], {}, right_censored=[1, 1])
    assert found["interval"][0, 1] is None


def test_predictions_share_the_intervals_of_derived_quantities():
    derived = {"cdf": "cdf(4)", "quantile": "quantile(0.1)", "mean": "mean()"}
    body = {"family": "weibull", "observations": LIVES, "derived": derived}
    reply = ok("/v1/mle", body | {"predict": {"at": [4], "quantiles": [0.1]}})
    (row,) = reply["predictions"]
    found = [row["cdf_intervals"][0], row["quantile_intervals"][0], row["mean_interval"]]
    assert np.array(found) == pytest.approx(
        np.array([d["interval"] for d in reply["derived"].values()])
    )


def test_a_boundary_does_not_make_the_future_certain():
    found = predicted("mle", "binomial", [8], {"trials": 100, "at": [100]}, trials=8)
    least = 0.025 ** (1 / 8)
    assert (found["mean"], found["density"]) == (100, 1)
    assert found["mean_interval"][0] == pytest.approx([100 * least, 100])
    assert found["interval"][0].tolist() == [stats.binom.ppf(0.025, 100, least), 100]


def test_a_uniform_interval_holds_the_exact_one():
    x = RNG.random(10)
    low, high = predicted("mle", "uniform", x, {})["interval"][0]
    # A new value is past the range by t ranges with probability (1 + t)^(1 − n) / (n + 1).
    reach = ((0.025 * 11) ** (-1 / 9) - 1) * np.ptp(x)
    assert x.min() - 4 * reach < low < x.min() - reach
    assert x.max() + reach < high < x.max() + 4 * reach


@pytest.mark.parametrize("method", ["mle", "map"])
def test_tails_outside_the_support(method):
    assert predicted(method, "gamma", LIVES, {"at": [-1]})["cdf_intervals"].tolist() == [[[0, 0]]]
    x = stats.genextreme.ppf((np.arange(30) + 0.5) / 30, 0.3)
    found = predicted(method, "gev", x, {"at": [1.6 * x.max()]})
    assert found["cdf"] == 1
    assert 0.9 < found["cdf_intervals"][0, 0, 0] < 1


def test_softmax_probabilities_and_their_intervals():
    labels = RNG.integers(0, 3, 60)
    fit = sm.MNLogit(labels, DESIGN).fit(disp=0, tol=1e-12)
    found = regressed("mle", "categorical", labels, interval_method="wald")
    shares = fit.predict(NEW_DESIGN)[1]
    assert list(found["probabilities"][1].values()) == pytest.approx(shares)
    gradient = np.kron(-shares[1:] / (1 - shares[0]), NEW_DESIGN[1])
    reach = stats.norm.ppf(TAILS) * np.sqrt(gradient @ fit.cov_params() @ gradient)
    expected = special.expit(special.logit(shares[0]) + reach)
    assert found["probability_intervals"][1]["0"] == pytest.approx(expected, rel=1e-5)


def test_conjugate_tails_and_quantiles_have_noncentral_t_intervals():
    n, mean, sd = 25, LIVES.mean(), LIVES.std(ddof=1)
    found = predicted("bayes", "normal", LIVES, {"at": [15], "quantiles": [0.9]})
    factors = stats.nct.ppf(TAILS, n - 1, stats.norm.ppf(0.9) * np.sqrt(n)) / np.sqrt(n)
    assert found["quantile_intervals"][0, 0] == pytest.approx(mean + factors * sd, rel=1e-7)
    shifts = stats.norm.ppf(found["cdf_intervals"][0, 0]) * np.sqrt(n)
    assert stats.nct.sf((15 - mean) / sd * np.sqrt(n), n - 1, shifts) == pytest.approx(TAILS, 1e-6)


def test_a_lognormal_mean_has_an_exact_interval_and_no_expectation():
    found = predicted("bayes", "lognormal", LIVES, {})
    y = np.log(LIVES)
    variance = stats.invgamma(12, scale=12 * y.var(ddof=1))

    def below(end):
        def given(v):
            return stats.norm.cdf(np.log(end), y.mean() + v / 2, np.sqrt(v / 25)) * variance.pdf(v)

        return integrate.quad(given, 0, np.inf)[0]

    assert found["mean"][0] is None
    assert [below(end) for end in found["mean_interval"][0]] == pytest.approx(TAILS, rel=1e-6)


@pytest.mark.parametrize(
    ("family", "observations", "predict", "fields"),
    [
        ("poisson", COUNTS, {"exposure": [1, 9]}, {}),
        ("binomial", [3, 7], {"trials": [5, 40]}, {"trials": 12}),
        ("exponential", LIVES, {}, {}),
        ("normal", LEVELS, {"predictors": NEW}, {"predictors": X}),
        ("normal", LEVELS, {"predictors": NEW.repeat(40, axis=0)}, {"predictors": X}),
    ],
)
def test_sampled_predictions_agree_with_exact_ones(family, observations, predict, fields):
    predict = predict | {"at": [1, 3], "quantiles": [0.3]}
    exact = predicted("bayes", family, observations, predict, **fields)
    sampled = predicted(
        "bayes", family, observations, predict, method="monte_carlo", min_ess=20_000, **fields
    )
    for name, expected in exact.items():
        assert sampled[name] == pytest.approx(expected, rel=0.02, abs=0.02), name


def test_a_predictive_mean_is_null_or_sound():
    assert predicted("bayes", "cauchy", LEVELS, {})["mean"][0] is None
    lives = 10 * np.random.default_rng(0).weibull(2, 30)
    assert predicted("bayes", "weibull", lives, {})["mean"] == pytest.approx(lives.mean(), 0.05)


@pytest.mark.parametrize("name", ["normal", "cauchy", "weibull", "gamma", "negative_binomial"])
def test_mixture_quantiles_survive_gaps_and_far_tails(name):
    family, weights = FAMILIES[name], np.array([0.3, 0.6, 0.1])
    arguments = [np.array([[-3.0, 4.0, 12.0]]), np.array([[0.1, 0.5, 0.2]])]
    q = np.array([1e-7, 0.025, 0.31, 0.5, 0.95, 1 - 1e-7])
    with np.errstate(all="ignore"):
        (found,) = PredictiveMixture(family, arguments, weights).quantile(q)
    reached, before = (
        Distribution(family, arguments).cdf(x[:, None]) @ weights for x in (found, found - 1)
    )
    if family.support.integer:
        assert ((before < q) & (q <= reached)).all()
    else:
        assert stats.norm.ppf(reached) == pytest.approx(stats.norm.ppf(q), abs=1e-4)


@pytest.mark.parametrize("method", ["mle", "map", "bayes"])
def test_known_errors(method):
    shared = predicted(method, "normal", [1, 3], {}, std_errors=2)
    assert shared["interval"][0] == pytest.approx(stats.norm.ppf(TAILS, 2, np.sqrt(6)))
    differing = predicted(method, "normal", [0, 5], {}, std_errors=[1, 2])
    assert differing["mean_interval"][0] == pytest.approx(stats.norm.ppf(TAILS, 1, 0.8**0.5))
    assert "interval" not in differing


def test_fixed_coefficients_and_offsets_count():
    fixed = {"intercept": 0.5, "coef[x1]": 1, "coef[x2]": -1}
    found = regressed("mle", "poisson", COUNTS, {"offset": [0, -2]}, fixed=fixed)
    assert found["mean"] == pytest.approx(np.exp([0.5, 2]))
    assert found["interval"][1] == pytest.approx(stats.poisson.ppf(TAILS, np.exp(2)))


def test_a_row_does_not_depend_on_its_company():
    rows = np.vstack([RNG.normal(size=(5000, 2)), NEW])
    many = regressed("map", "gamma", np.exp(LEVELS), {"predictors": rows})
    for name, alone in regressed("map", "gamma", np.exp(LEVELS)).items():
        assert many[name][-2:] == pytest.approx(alone)


def test_the_profile_interval_of_a_mean():
    found = regressed("mle", "poisson", COUNTS, interval_method="profile")

    def deviance(log_mean):
        offset = np.full(60, log_mean)
        return sm.GLM(COUNTS, X - NEW[1], sm.families.Poisson(), offset).fit().deviance

    least = optimize.minimize_scalar(deviance, (1, 3)).fun
    drops = [deviance(end) - least for end in np.log(found["mean_interval"][1])]
    assert drops == pytest.approx([stats.chi2.ppf(0.95, 1)] * 2, rel=1e-5)


SEPARATED = {
    "family": "binomial",
    "observations": [0, 0, 2, 2],
    "trials": 2,
    "predictors": {"x": [1, 2, 3, 4], "g": list("abab")},
}
GOOD = {"x": [1, 2], "g": ["a", "b"]}


@pytest.mark.parametrize(
    ("predict", "pointer"),
    [
        ({}, "predictors"),
        ({"predictors": GOOD | {"g": ["a", "c"]}}, "predictors/g/1"),
        ({"predictors": GOOD | {"x": [1, None]}}, "predictors/x/1"),
        ({"predictors": GOOD | {"x": ["a", "b"]}}, "predictors/x"),
        ({"predictors": GOOD | {"g": ["a"]}}, "predictors/g"),
        ({"predictors": GOOD | {"z": [1, 2]}}, "predictors/z"),
        ({"predictors": {"x": [1]}}, "predictors/g"),
        ({"predictors": [[1, 2]]}, "predictors"),
        ({"predictors": GOOD, "trials": [1, 2.5]}, "trials/1"),
        ({"predictors": GOOD, "trials": [1, 2, 3]}, "trials"),
        ({"predictors": GOOD, "exposure": 2}, "exposure"),
    ],
)
def test_bad_rows_are_refused_before_the_fit(predict, pointer):
    status, reply = call("/v1/mle", SEPARATED | {"predict": predict})
    assert (status, reply["errors"][0]["pointer"]) == (422, f"/predict/{pointer}")


@pytest.mark.parametrize("setting", ["max_prediction_cells", "max_answer_values"])
@pytest.mark.parametrize("method", ["mle", "bayes"])
def test_limits(method, setting):
    body = SEPARATED | {"predict": {"predictors": GOOD, "at": list(range(50))}}
    status, reply = call(f"/v1/{method}", body, Limits(**{setting: 100}))
    assert status == 413
    assert setting in reply["detail"].lower()


@pytest.mark.parametrize("method", ["mle", "map"])
def test_amounts_with_zeros_are_not_taken_for_normal(method):
    """With only mu free, the log of a new amount is normal with variance sigma² (1 + 1 / n)."""
    fields = {"zeros": "hurdle", "fixed": {"sigma": 0.5, "p_zero": 0.3}}
    found = predicted(method, "lognormal", [0, 0, *LIVES], {"quantiles": [0.5]}, **fields)
    amounts = stats.lognorm(0.5 * np.sqrt(1 + 1 / len(LIVES)), scale=stats.gmean(LIVES))
    assert found["interval"][0] == pytest.approx([0, amounts.isf(0.025 / 0.7)], rel=1e-4)


def test_one_vast_draw_of_a_dispersion_does_not_decide_where_a_search_starts():
    dispersions = np.append(np.full(999, 0.2), 1e9)
    arguments = [np.full((1, 1000), np.log(8)), dispersions[None]]
    mixture = PredictiveMixture(FAMILIES["negative_binomial"], arguments, np.full(1000, 1e-3))
    assert mixture.typical()[1] == pytest.approx([0.2], rel=0.2)
    counts = np.arange(100)
    cdf = stats.nbinom.cdf(counts[:, None], 1 / dispersions, 1 / (1 + 8 * dispersions)).mean(axis=1)
    assert mixture.quantile(np.array([0.9])).item() == counts[cdf >= 0.9][0]
