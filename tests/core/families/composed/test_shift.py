import numpy as np
import pytest
from scipy import optimize, stats

from estimand.core.families.composed.shift import with_shift
from tests.core.families import test_shortcuts as shortcuts
from tests.core.families.cases import Case
from tests.core.families.composed.registry_checks import every_check
from tests.support import call, ok

SHIFT = 7.0


class ShiftedCase(Case):
    @property
    def family(self):
        return with_shift(self.plain.family)

    @property
    def values(self):
        return self.plain.values | {"shift": SHIFT}

    @property
    def reference(self):
        base = self.plain.reference
        return base.dist(**base.kwds, loc=SHIFT)


SMOOTH = [
    ShiftedCase("weibull", (1.9, 30.0)),
    ShiftedCase("lognormal", (3.0, 0.6)),
    ShiftedCase("gamma", (3.0, 0.1)),
    ShiftedCase("inverse_gamma", (6.0, 90.0)),
    ShiftedCase("loglogistic", (4.5, 30.0)),
]
EXPONENTIAL = ShiftedCase("exponential", (0.05,))
every_case = pytest.mark.parametrize("case", [*SMOOTH, EXPONENTIAL], ids=str)


def rows(case, count=120):
    return case.reference.rvs(count, random_state=np.random.default_rng(1))


def fit(case, observations, path="/v1/mle", **more):
    return ok(path, {"family": case.name, "shift": True, "observations": observations, **more})


@every_case
@every_check
def test_as_the_registry(case, check):
    check(case)


@every_case
def test_derivatives(case):
    family, y, at = case.family, case.y[:, 1:], case.columns
    found = family.derivatives(y, at, 2)
    shortcuts.assert_derivatives(family, lambda *a: family.log_density(y, *a), found, at)
    below, above = (family.tail_derivatives(y, at, 2, upper) for upper in (False, True))
    shortcuts.assert_derivatives(family, lambda *a: family.log_cdf(y, *a), below, at)
    shortcuts.assert_derivatives(family, lambda *a: family.log_sf(y, *a), above, at)


@pytest.mark.parametrize("case", SMOOTH, ids=str)
def test_the_maximum_is_scipys_from_the_truth(case):
    x, truth = rows(case), case.reference
    shape = (value for name, value in truth.kwds.items() if name not in ("loc", "scale"))
    best = truth.dist.fit(x, *shape, loc=SHIFT, scale=truth.kwds["scale"])
    reply = fit(case, x, interval_method="wald")
    assert reply["parameters"]["shift"]["estimate"] == pytest.approx(best[1], abs=2e-3)
    assert reply["log_likelihood"] == pytest.approx(truth.dist.logpdf(x, *best).sum(), abs=1e-6)


def test_a_censored_regression_has_rows_below_the_shift():
    z = np.random.default_rng(2).normal(size=120)
    x = SHIFT + (rows(SMOOTH[0]) - SHIFT) * np.exp(z / 2)
    censored = (x > 50) | (np.arange(120) < 3)
    x = np.where(np.arange(120) < 3, 1.0, np.minimum(x, 50))

    def loss(point):
        law = stats.weibull_min(point[2], point[3], np.exp(point[0] + point[1] * z))
        return -np.where(censored, law.logsf(x), law.logpdf(x)).sum()

    best = optimize.minimize(loss, [3.4, 0.5, 1.9, 6], method="Nelder-Mead", tol=1e-6)
    reply = fit(SMOOTH[0], x, right_censored=censored, predictors={"z": z})
    found = [own["estimate"] for own in reply["parameters"].values()]
    assert found == pytest.approx(best.x, rel=1e-4)


def test_the_exponential_starts_at_its_least_row():
    x = rows(EXPONENTIAL, 20)
    found, excess = fit(EXPONENTIAL, x)["parameters"], (x - x.min()).sum()
    assert found["rate"]["interval"] == pytest.approx(stats.gamma.interval(0.95, 19, 0, 1 / excess))
    reach = stats.f.ppf(0.95, 2, 38) * excess / (20 * 19)
    assert found["shift"]["interval"] == pytest.approx([x.min() - reach, x.min()])


def test_a_known_shift_is_no_part_of_a_conjugate_pair():
    x = rows(EXPONENTIAL, 20)
    found = fit(EXPONENTIAL, x, "/v1/bayes", fixed={"shift": SHIFT})["parameters"]["rate"]
    assert found["mean"] == pytest.approx(1 / (x - SHIFT).mean(), rel=0.02)


@pytest.mark.parametrize("origin", [0, 1e7])
def test_the_posterior_of_the_shift_matches_quadrature(origin):
    """Given the shift, a lognormal's mu and sigma integrate out to Π 1/t × Sₗₒg⁻⁽ⁿ⁻¹⁾."""
    x = rows(SMOOTH[1], 40)
    grid = x.min() - np.linspace(1e-6, 400, 40_000)
    logs = np.log(x - grid[:, None])
    height = stats.norm.logpdf(grid, x.min(), 5 * x.std()) - logs.sum(1) - 39 * np.log(logs.std(1))
    weights = np.exp(height - height.max())
    mean = np.average(grid, weights=weights)
    sd = np.average((grid - mean) ** 2, weights=weights) ** 0.5
    found = fit(SMOOTH[1], x + origin, "/v1/bayes")["parameters"]["shift"]
    assert found["mean"] - origin == pytest.approx(mean, abs=0.07 * sd)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (stats.weibull_min(0.6).ppf(np.linspace(0.02, 0.98, 30)), "nears the least row"),
        (-stats.expon.ppf(np.linspace(0.02, 0.98, 30)), "moves away"),
    ],
)
def test_no_regular_maximum_is_named(x, cause):
    status, reply = call("/v1/mle", {"family": "weibull", "shift": True, "observations": x})
    assert (status, reply["code"]) == (422, "no_estimate")
    assert cause in reply["detail"]


@pytest.mark.parametrize("changes", [{"family": "normal"}, {"components": 2}, {"zeros": "hurdle"}])
def test_what_it_cannot_go_with_is_refused_by_name(changes):
    body = {"family": "gamma", "shift": True, "observations": [1, 2, 4], **changes}
    assert call("/v1/mle", body)[1]["errors"][0]["pointer"] == "/shift"


@pytest.mark.parametrize("fixed", [{}, {"shift": SHIFT}], ids=str)
@pytest.mark.parametrize("width", [1, 2, 3])
def test_an_exponential_regression_is_a_gamma_glm_above_the_shift(width, fixed):
    """The shift is at the least row; the coefficients have no corner, and are climbed as usual."""
    rng = np.random.default_rng(2)
    design = np.column_stack([np.ones(80), rng.normal(size=(80, width))])
    x = SHIFT + rng.exponential(np.exp(design @ np.linspace(2, 0.5, 1 + width)))
    excess = x - fixed.get("shift", x.min())
    expected = optimize.root(
        lambda beta: design.T @ (excess * np.exp(-design @ beta) - 1), np.ones(1 + width)
    ).x
    found = fit(EXPONENTIAL, x, predictors=design[:, 1:], fixed=fixed)["parameters"]
    estimates = [each["estimate"] for each in found.values()]
    assert estimates == pytest.approx([*expected, *([] if fixed else [x.min()])], rel=1e-6)
