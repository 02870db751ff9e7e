"""One rule decides whether mean(), a predicted mean and an expected loss exist."""

import numpy as np
import pytest
from scipy import stats

from tests.support import ok


def lognormal_rows(n, sigma=1.0):
    scores = stats.norm.ppf((np.arange(n) + 0.5) / n)
    return np.exp(sigma * scores / scores.std(ddof=1))


def means(rows, **more):
    """Of the first of two groups with these rows."""
    body = {
        "family": "lognormal",
        "observations": np.tile(rows, 2),
        "groups": np.repeat(["a", "b"], len(rows)),
        "derived": {"m": "mean()"},
        "predict": {},
        "compare": {"baseline": "b"},
    }
    reply = ok("/v1/groups/bayes", body | more)
    group, compared = reply["groups"]["a"], reply["comparison"]["a"]
    own = group["derived"]["m"]["mean"], group["predictions"][0]["mean"]
    return *own, compared["expected_loss"], compared["difference"]["mean"], compared["lift"]["mean"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["auto", "monte_carlo"])
@pytest.mark.parametrize(("n", "exists"), [(5, False), (14, False), (30, False), (60, True)])
def test_a_lognormals_means_exist_together(n, exists, method, seed):
    found = means(lognormal_rows(n), method=method, seed=seed)
    assert [each is not None for each in found] == [exists] * 5


def test_a_lognormals_means_agree_with_quadrature():
    variance = stats.invgamma(99.5, scale=99.5)
    expected = variance.expect(lambda v: np.exp(v / 2 + v / 400), ub=5)
    derived, predicted, *_ = means(lognormal_rows(200))
    assert predicted == pytest.approx(expected, rel=1e-6)
    assert derived == pytest.approx(expected, rel=0.005)


def test_a_prior_with_a_light_tail_gives_few_rows_a_mean():
    prior = {"sigma": {"family": "half_normal", "scale": 0.3}}
    assert None not in means(lognormal_rows(8, 0.3), prior=prior)


def test_each_group_is_judged_under_its_own_prior():
    rows, joint = lognormal_rows(6), {"family": "normal_inverse_gamma", "mu": 0, "precision": 1}
    body = {
        "family": "lognormal",
        "observations": np.tile(rows, 2),
        "groups": list("aaaaaabbbbbb"),
        "group_priors": {"b": {"joint": joint | {"shape": 200, "scale": 200}}},
        "derived": {"m": "mean()"},
    }
    groups = ok("/v1/groups/bayes", body)["groups"]
    assert [groups[g]["derived"]["m"]["mean"] is None for g in "ab"] == [True, False]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("df", [1, 2, 4])
def test_a_function_of_a_student_t_mean_has_its_moments(df, seed):
    body = {"family": "normal", "observations": np.arange(df + 1), "derived": {"twice": "2 * mu"}}
    found = ok("/v1/bayes", body | {"seed": seed})["derived"]["twice"]
    assert (found["mean"] is not None, found["sd"] is not None) == (df > 1, df > 2)
