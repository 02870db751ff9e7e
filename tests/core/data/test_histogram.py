import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import call, ok

UPPER = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5]
COUNTS = [4, 61, 190, 320, 330, 81, 0, 2, 0]
PLAIN = {"upper": [*UPPER, None], "counts": COUNTS}
TEXT = [*map(str, UPPER), "+Inf"]


def estimates(reply):
    return [own["estimate"] for own in reply["parameters"].values()]


def fit(histogram, family="lognormal", **more):
    return ok("/v1/mle", {"family": family, "histogram": histogram, **more})


def shares(law, upper=UPPER):
    return np.diff([0, *law.cdf(upper), 1])


def test_the_maximum_is_the_multinomial_one():
    def loss(point):
        return -np.dot(COUNTS, np.log(shares(stats.lognorm(point[1], scale=np.exp(point[0])))))

    best = optimize.minimize(loss, [-2, 1], method="Nelder-Mead", tol=1e-10)
    reply = fit(PLAIN)
    assert estimates(reply)[:2] == pytest.approx(best.x, rel=1e-6)
    assert reply["log_likelihood"] == pytest.approx(-best.fun)
    assert reply["n"] == sum(COUNTS)


def test_prometheus_labels_in_any_order_give_the_same():
    order, totals = np.argsort(TEXT), np.cumsum(COUNTS)
    scraped = {"upper": [TEXT[i] for i in order], "counts": totals[order], "cumulative": True}
    assert estimates(fit(scraped)) == pytest.approx(estimates(fit(PLAIN)))


def test_rates_give_the_same_estimates_and_a_warning():
    rates = np.cumsum(COUNTS) / 7 * (1 - 1e-15 * np.arange(9))
    reply = fit({"upper": TEXT, "counts": rates, "cumulative": True})
    assert estimates(reply) == pytest.approx(estimates(fit(PLAIN)))
    assert "fractional_counts" in [warning["code"] for warning in reply["warnings"]]


def test_buckets_of_counts_hold_their_upper_bound():
    upper, counts = [0, 1, 2.5, 5], [10, 30, 28, 40, 3]
    best = optimize.minimize_scalar(
        lambda rate: -np.dot(counts, np.log(shares(stats.poisson(rate), upper))), (1, 3)
    )
    reply = fit({"upper": [*upper, "+Inf"], "counts": counts}, "poisson")
    assert estimates(reply)[0] == pytest.approx(best.x, rel=1e-6)
    assert reply["log_likelihood"] == pytest.approx(-best.fun)


def test_a_bucket_at_zero_is_the_atom():
    reply = fit({"upper": [0, *UPPER, None], "counts": [500, *COUNTS]}, zeros="hurdle")
    assert reply["parameters"]["p_zero"]["estimate"] == pytest.approx(500 / (500 + sum(COUNTS)))
    assert estimates(reply)[:2] == pytest.approx(estimates(fit(PLAIN))[:2], rel=1e-5)


def test_groups_and_predictors_tell_histograms_apart():
    doubled = [2 * bound for bound in UPPER]
    both = {"upper": [*UPPER, None, *doubled, None], "counts": [*np.cumsum(COUNTS)] * 2}
    body = {"family": "lognormal", "histogram": {**both, "cumulative": True}}
    labels = ["a"] * 9 + ["b"] * 9
    groups = ok("/v1/groups/mle", {**body, "groups": labels})["groups"]
    assert estimates(groups["b"])[0] - estimates(groups["a"])[0] == pytest.approx(np.log(2))
    reply = ok("/v1/mle", {**body, "predictors": {"route": labels}})
    assert reply["parameters"]["coef[route=b]"]["estimate"] == pytest.approx(np.log(2))


def test_goodness_of_fit_is_pearsons_on_pooled_buckets():
    (best,) = ok("/v1/select", {"families": ["lognormal"], "histogram": PLAIN})["continuous"]
    mu, sigma = estimates(best)[:2]
    expected = sum(COUNTS) * shares(stats.lognorm(sigma, scale=np.exp(mu)))
    cells = [0, 2, 3, 4, 5, 6]  # the first bucket and the last two expect fewer than 5
    assert expected[0] < 5
    pooled = (np.add.reduceat(each, cells) for each in (COUNTS, expected))
    reference, found = stats.chisquare(*pooled, ddof=2), best["goodness_of_fit"]
    assert found["chi_square"] == pytest.approx(reference.statistic)
    assert found["p_value"] == pytest.approx(reference.pvalue)
    assert found["degrees_of_freedom"] == 3


@pytest.mark.parametrize(
    ("histogram", "pointer"),
    [
        ({"upper": [1, 2, 2], "counts": [3, 2, 1]}, "/histogram/upper/2"),
        ({"upper": [1, None, 3], "counts": [3, 2, 1]}, "/histogram/upper/1"),
        ({"upper": [1, "soon", 3], "counts": [3, 2, 1]}, "/histogram/upper/1"),
        ({"upper": [0, 1, 3], "counts": [3, 2, 1]}, "/histogram/upper/0"),
        ({"upper": [None], "counts": [3]}, "/histogram/upper/0"),
        ({"upper": [1, 2], "counts": [3, -2]}, "/histogram/counts/1"),
        ({"upper": [1, 2], "counts": [3]}, "/histogram/counts"),
        ({"upper": [1, 2], "counts": [3, 2], "cumulative": True}, "/histogram/counts/1"),
        ({"upper": TEXT, "counts": np.cumsum(COUNTS)}, "/histogram/cumulative"),
    ],
)
def test_a_fault_points_to_its_bucket(histogram, pointer):
    status, reply = call("/v1/mle", {"family": "lognormal", "histogram": histogram})
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
