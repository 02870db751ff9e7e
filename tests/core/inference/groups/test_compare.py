import numpy as np
import pytest
from scipy import stats

from tests.core.inference.groups.test_pooling import solved
from tests.support import call, ok

PATH = "/v1/groups/bayes"
LEVELS = (np.arange(4000) + 0.5) / 4000


def arms(wins, trials, **more):
    body = {"family": "binomial", "observations": wins, "trials": trials}
    return body | {"groups": np.arange(len(wins))} | more


def posteriors(wins, trials):
    return [stats.beta(1 + w, 1 + n - w) for w, n in np.broadcast(wins, trials)]


def column(reply, name):
    return np.array([each[name] for each in reply["comparison"].values()], dtype=float)


def by_quadrature(laws, largest=True):
    """Each one's chance of being the best, and its expected loss."""
    chances, best = [], 0.0
    for law in laws:
        x = law.ppf(LEVELS)
        others = (other.cdf(x) if largest else other.sf(x) for other in laws if other is not law)
        wins = np.prod(list(others), axis=0)
        chances.append(wins.mean())
        best += (wins * x).mean()
    return np.array(chances), np.abs(best - np.array([law.mean() for law in laws]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("goal", ["max", "min"])
def test_conjugate_groups_match_quadrature(goal, seed):
    wins, trials = [30, 41, 2, 350, 0], [400, 430, 20, 4000, 9]
    reply = ok(PATH, arms(wins, trials, seed=seed, compare={"goal": goal, "baseline": "0"}))
    laws = posteriors(wins, trials)
    chances, losses = by_quadrature(laws, goal == "max")
    assert column(reply, "probability_best") == pytest.approx(chances, abs=0.001)
    assert column(reply, "expected_loss") == pytest.approx(losses, rel=0.005)
    found, x = reply["comparison"]["1"], laws[0].ppf(LEVELS)
    above = laws[1].sf(x).mean()
    better = above if goal == "max" else 1 - above
    assert found["probability_beats_baseline"] == pytest.approx(better, abs=0.001)
    for name, moved in (("difference", lambda d: x + d), ("lift", lambda r: x * (1 + r))):
        reached = [laws[1].cdf(moved(end)).mean() for end in found[name]["interval"]]
        assert reached == pytest.approx([0.025, 0.975], abs=0.003)
    inverse = [laws[0].expect(lambda p, k=k: p**-k) for k in (1, 2)]
    ratio = laws[1].mean() * inverse[0]
    assert found["lift"]["mean"] == pytest.approx(ratio - 1)
    assert found["lift"]["sd"] ** 2 == pytest.approx(laws[1].moment(2) * inverse[1] - ratio**2)
    assert found["difference"]["sd"] == pytest.approx(np.hypot(laws[0].std(), laws[1].std()))
    assert "lift" not in reply["comparison"]["0"]


def test_a_lift_has_the_sign_of_its_difference():
    summary = {"n": [500, 500, 500], "mean": [-10, -5, -15], "sd": [4, 4, 4]}
    body = {"family": "normal", "summary": summary, "groups": list("abc")}
    found = ok(PATH, body | {"compare": {"baseline": "a"}})["comparison"]
    assert [found[g]["lift"]["median"] for g in "bc"] == pytest.approx([0.5, -0.5], abs=0.005)
    assert str(found["c"]["difference"]["mcse"]) == "0.0"


def test_an_expression_of_one_parameter():
    body = arms([3, 9, 5], 40, compare={"quantity": "-logit(p) ** 3", "goal": "min"})
    chances, _ = by_quadrature(posteriors([3, 9, 5], 40))
    assert column(ok(PATH, body), "probability_best") == pytest.approx(chances, abs=0.001)


def test_an_expression_of_two_parameters():
    n, means, sds = np.array([12, 20]), np.array([5.0, 5.6]), np.array([2.0, 1.3])
    body = {"family": "normal", "summary": {"n": n, "mean": means, "sd": sds}, "groups": ["a", "b"]}
    reply = ok(PATH, body | {"compare": {"quantity": "mu + sigma"}})
    # (mu + sigma − mean) / (sd / √n) has the distribution of a noncentral t.
    laws = [stats.nct(k - 1, k**0.5, m, s / k**0.5) for k, m, s in zip(n, means, sds, strict=True)]
    chance = laws[1].cdf(laws[0].ppf(LEVELS[4::9])).mean()
    assert column(reply, "probability_best") == pytest.approx([chance, 1 - chance], abs=0.003)


def test_a_tiny_prior_without_rows():
    priors = {"1": {"p": {"family": "beta", "alpha": 0.02, "beta": 0.05}}}
    reply = ok(PATH, arms([4], 10, group_priors=priors, compare={}))
    chance = stats.beta(0.02, 0.05).cdf(stats.beta(5, 7).ppf(LEVELS)).mean()
    assert reply["comparison"]["0"]["probability_best"] == pytest.approx(chance, abs=0.001)


@pytest.mark.parametrize("method", ["auto", "monte_carlo"])
def test_errors_are_the_spread_over_seeds(method):
    body = arms([30, 36], 400, method=method, compare={"baseline": "0"}, include=["mean"])
    found = [ok(PATH, body | {"seed": seed})["comparison"]["1"] for seed in range(25)]
    chances, losses = by_quadrature(posteriors([30, 36], 400))
    for name, truth in (("probability_best", chances[1]), ("expected_loss", losses[1])):
        error = np.sqrt(np.mean([(each[name] - truth) ** 2 for each in found]))
        assert 0.5 < error / np.mean([each[f"{name}_mcse"] for each in found]) < 2


def test_ties_are_shared():
    reply = ok(PATH, arms([4, 6, 5], 10, compare={"quantity": "p > 0.5", "baseline": "0"}))
    a, b, c = (law.sf(0.5) for law in posteriors([4, 6, 5], 10))
    alone, with_one, with_both = (1 - b) * (1 - c), b + c - 2 * b * c, b * c
    first = a * (alone + with_one / 2 + with_both / 3) + (1 - a) * alone / 3
    assert reply["comparison"]["0"]["probability_best"] == pytest.approx(first, abs=0.002)
    beats = reply["comparison"]["1"]["probability_beats_baseline"]
    assert beats == pytest.approx(0.5 + (b - a) / 2, abs=0.002)


@pytest.mark.parametrize(("pooling", "within"), [("none", 0.002), ("partial", 0.012)])
def test_equal_constants_are_all_best(pooling, within):
    reply = ok(PATH, arms([4, 6, 5, 1], 10, pooling=pooling, compare={"quantity": "p > 2"}))
    assert column(reply, "probability_best") == pytest.approx([0.25] * 4, abs=within)
    assert not column(reply, "expected_loss").any()


@pytest.mark.parametrize(("wins", "missing"), [(0, {"mean", "sd"}), (1, {"sd"}), (2, set())])
def test_moments_of_a_lift_that_do_not_exist_are_null(wins, missing):
    lift = ok(PATH, arms([wins, 6], 50, compare={"baseline": "0"}))["comparison"]["1"]["lift"]
    assert {name for name in ("mean", "sd", "median") if lift[name] is None} == missing


def test_a_loss_without_a_mean_is_null():
    """One failure leaves the mean lifetime inverse_gamma with shape 1."""
    body = {"family": "exponential", "observations": [3, *range(1, 9)], "groups": [0] + [1] * 8}
    longest, shortest = (ok(PATH, body | {"compare": {"goal": g}}) for g in ("max", "min"))
    assert np.isnan(column(longest, "expected_loss")).tolist() == [False, True]
    assert np.isnan(column(shortest, "expected_loss")).tolist() == [True, False]


def test_failed_groups_are_left_out():
    body = {"family": "normal", "observations": [1, 2, 4, 9, 2, 3, 5], "groups": list("aaabccc")}
    reply = ok(PATH, body | {"compare": {"baseline": "b"}})
    assert list(reply["comparison"]) == ["a", "c"]
    assert column(reply, "probability_best").sum() == pytest.approx(1)
    assert "difference" not in reply["comparison"]["a"]


def test_a_single_group_is_the_best():
    found = ok(PATH, arms([3], 10, compare={"baseline": "0"}))["comparison"]["0"]
    assert (found["probability_best"], found["expected_loss"]) == (pytest.approx(1), 0)


def test_two_leaders_among_a_thousand():
    wins, trials = [30, 33] + [10] * 1000, [100, 100] + [100] * 1000
    reply = ok(PATH, arms(wins, trials, include=[], compare={}))
    first, second, rest = posteriors([30, 33, 10], 100)
    x = first.ppf(LEVELS)
    chance = (second.cdf(x) * rest.cdf(x) ** 1000).mean()
    assert reply["comparison"]["0"]["probability_best"] == pytest.approx(chance, abs=0.003)
    assert column(reply, "probability_best").sum() == pytest.approx(1)


@pytest.mark.parametrize("goal", ["max", "min"])
def test_groups_without_a_chance_keep_their_expected_loss(goal):
    wins, rng = np.arange(100, 900, 8), np.random.default_rng(0)
    reply = ok(PATH, arms(wins, 1000, include=[], compare={"goal": goal}))
    drawn = rng.beta(1 + wins, 1001 - wins, (20_000, 100))
    best = getattr(drawn, goal)(axis=1, keepdims=True)
    assert column(reply, "expected_loss") == pytest.approx(abs(best - drawn).mean(0), abs=5e-4)
    assert column(reply, "probability_best") == pytest.approx((best == drawn).mean(0), abs=0.012)


def test_pooled_groups_are_compared_jointly():
    body, grid, _ = solved("studies")
    found = ok(PATH, body | {"compare": {"baseline": "1"}})["comparison"]
    given = [grid.conditional(g, *grid.values) for g in range(6)]
    gap = stats.norm(given[5].mean() - given[1].mean(), np.hypot(given[5].std(), given[1].std()))
    beats, error = (found["5"][f"probability_beats_baseline{end}"] for end in ("", "_mcse"))
    assert beats == pytest.approx(grid.weights @ gap.sf(0), abs=4 * error)
    assert error < 0.005
    rng = np.random.default_rng(0)
    nodes = rng.choice(len(grid.weights), 200_000, p=grid.weights / grid.weights.sum())
    drawn = np.array([rng.normal(law.mean()[nodes], law.std()[nodes]) for law in given])
    chances = np.bincount(drawn.argmax(axis=0)) / 200_000
    assert [each["probability_best"] for each in found.values()] == pytest.approx(
        chances, abs=0.015
    )
    losses = (drawn.max(axis=0) - drawn).mean(axis=1)
    assert [each["expected_loss"] for each in found.values()] == pytest.approx(losses, rel=0.04)


def test_slopes_of_regressions():
    x, rng = np.tile(np.arange(10.0), 2), np.random.default_rng(1)
    y, groups = 0.5 * x + rng.normal(size=20), np.repeat([0, 1], 10)
    body = {"family": "normal", "observations": y, "predictors": {"x": x}, "groups": groups}
    fits = [stats.linregress(x[groups == g], y[groups == g]) for g in (0, 1)]
    chances, _ = by_quadrature([stats.t(8, fit.slope, fit.stderr) for fit in fits])
    reply = ok(PATH, body | {"compare": {"quantity": "coef[x]"}})
    assert column(reply, "probability_best") == pytest.approx(chances, abs=0.003)


@pytest.mark.parametrize("pooling", ["none", "partial"])
@pytest.mark.parametrize(
    ("compare", "pointer"),
    [
        ({"baseline": "control"}, "/compare/baseline"),
        ({"quantity": "rate"}, "/compare/quantity"),
        ({"quantity": "sqrt(p - 0.4)"}, "/compare/quantity"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(compare, pointer, pooling):
    status, reply = call(PATH, arms([4, 6], 10, pooling=pooling, compare=compare))
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)


def test_a_derived_quantity_is_compared_by_its_name():
    body = arms([30, 41], [400, 430], derived={"misses": "1 - p"}, compare={"quantity": "misses"})
    chances, _ = by_quadrature(posteriors([30, 41], [400, 430]), largest=False)
    assert column(ok(PATH, body), "probability_best") == pytest.approx(chances, abs=0.002)
