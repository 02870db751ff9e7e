"""Each pair against quadrature of SciPy's densities, or against textbook algebra."""

import numpy as np
import pytest
from scipy import special, stats

from estimand.core.inference.conjugate import Conditions, match
from tests.core.inference.conjugate.cases import CASES, MATRIX, NAMES, model_of

NODES, WEIGHTS = special.roots_legendre(400)
INVERSE_GAMMA = stats.invgamma(3, scale=2)

# name: (the free parameter, its prior, its range, a row's distribution given it and the columns)
SCALAR = {
    "bernoulli": ("p", stats.beta(2.5, 4), (0, 1), lambda p, _: stats.bernoulli(p)),
    "binomial": ("p", stats.beta(2.5, 4), (0, 1), lambda p, c: stats.binom(c["trials"], p)),
    "geometric": ("p", stats.beta(2.5, 4), (0, 1), lambda p, _: stats.nbinom(1, p)),
    "poisson": (
        "rate",
        stats.gamma(3, scale=0.5),
        (0, 10),
        lambda rate, c: stats.poisson(rate * c["exposure"]),
    ),
    "exponential": ("rate", stats.gamma(3, scale=0.5), (0, 3), lambda r, _: stats.expon(0, 1 / r)),
    "gamma": ("scale", INVERSE_GAMMA, (0, 8), lambda s, _: stats.gamma(2.5, scale=s)),
    "pareto": ("shape", stats.gamma(3, scale=0.5), (0, 15), lambda a, _: stats.pareto(a, scale=3)),
    "uniform": ("upper", stats.pareto(3, scale=1.5), (None, 30), lambda u, _: stats.uniform(0, u)),
    "mean": ("mu", stats.norm(1, 2), (-5, 9), lambda mu, _: stats.norm(mu, 1.5)),
    "std_errors": ("mu", stats.norm(1, 2), (-5, 9), lambda mu, c: stats.norm(mu, c["std_errors"])),
    "variance": ("variance", INVERSE_GAMMA, (0, 90), lambda v, _: stats.norm(1.5, v**0.5)),
    "log_mean": ("mu", stats.norm(1, 2), (-3, 4), lambda mu, _: stats.lognorm(0.5, 0, np.exp(mu))),
    "log_variance": (
        "variance",
        INVERSE_GAMMA,
        (0, 30),
        lambda v, _: stats.lognorm(v**0.5, 0, np.exp(0.5)),
    ),
}
NEW_ROW = {"trials": 7.0, "exposure": 2.5, "std_errors": 0.7}


def log_density(distribution, x):
    return distribution.logpmf(x) if hasattr(distribution, "logpmf") else distribution.logpdf(x)


def by_quadrature(name):
    """The exact posterior; and a grid, the posterior mass on it, and the log evidence."""
    _, prior, (low, high), given = SCALAR[name]
    columns = CASES[name].draw(1, 16) | {"weights": np.resize([1.0, 2.5, 0.5], 16)}
    x = columns["observations"]
    low = x.max() if low is None else low
    grid = low + (high - low) * (NODES + 1) / 2
    rows = given(grid[:, None], columns)
    terms = np.where(columns.get("right_censored", 0), rows.logsf(x), log_density(rows, x))
    mass = np.exp(terms @ columns["weights"] + prior.logpdf(grid)) * WEIGHTS * (high - low) / 2
    return match(model_of(CASES[name].body(columns))), grid, mass / mass.sum(), np.log(mass.sum())


@pytest.mark.parametrize("name", SCALAR)
def test_a_scalar_pair_is_its_integral(name):
    posterior, grid, mass, log_evidence = by_quadrature(name)
    found = posterior.marginals(0.95)[0][SCALAR[name][0]]
    assert posterior.log_evidence[0] == pytest.approx(log_evidence, abs=1e-9)
    assert found.mean == pytest.approx(mass @ grid, rel=1e-9)
    assert found.variance == pytest.approx(mass @ (grid - mass @ grid) ** 2, rel=1e-8)


@pytest.mark.parametrize("name", SCALAR)
def test_a_scalar_predictive_is_its_integral(name):
    posterior, grid, mass, _ = by_quadrature(name)
    rows = SCALAR[name][3](grid, NEW_ROW)
    trials, std_error = 7.0 if name == "binomial" else None, 0.7 if name == "std_errors" else 1.0
    offset = np.log(2.5) if name == "poisson" else None
    predictive = posterior.predictive(Conditions(None, trials, offset, std_error))
    x, q = np.array([[-1], [0], [1], [1.5], [4], [9]]), np.array([[0.03], [0.5], [0.99]])
    # The uniform's integrand has a step, which the rule resolves only to its spacing.
    slack = 2e-4 if name == "uniform" else 1e-10
    densities = np.exp(log_density(rows, x))
    assert predictive.density(x)[:, 0] == pytest.approx(densities @ mass, abs=slack)
    assert predictive.cdf(x)[:, 0] == pytest.approx(rows.cdf(x) @ mass, abs=slack)
    quantiles = predictive.quantile(q)
    if hasattr(rows, "logpmf"):
        assert (rows.cdf(quantiles) @ mass >= q[:, 0]).all()
        assert (rows.cdf(quantiles - 1) @ mass < q[:, 0]).all()
    else:
        assert rows.cdf(quantiles) @ mass == pytest.approx(q[:, 0], abs=slack)
    if name in ("pareto", "log_variance"):
        assert predictive.mean() == np.inf
    else:
        assert predictive.mean() == pytest.approx(rows.mean() @ mass, rel=1e-8)


def design_of(columns):
    ones = np.ones(len(columns["observations"]))
    return np.column_stack([ones, *(columns[name] for name in ("x", "z") if name in columns)])


@pytest.mark.parametrize("name", ["normal", "lognormal", "linear", "log_linear"])
def test_normal_inverse_gamma_is_the_textbooks(name):
    case = CASES[name]
    columns, prior = case.draw(2, 9), case.prior["joint"]
    x, logged = design_of(columns), case.family == "lognormal"
    y = np.log(columns["observations"]) if logged else columns["observations"]
    y = y - columns.get("offset", 0)
    mu, precision = np.atleast_1d(prior["mu"]), np.atleast_2d(prior["precision"])
    updated = precision + x.T @ x
    centre = np.linalg.solve(updated, precision @ mu + x.T @ y)
    shape, scale = 3 + 9 / 2, 2 + (y @ y + mu @ precision @ mu - centre @ updated @ centre) / 2
    posterior = match(model_of(case.body(columns)))

    spec = posterior.specs()[0]["joint"]
    assert np.ravel(spec["mu"]) == pytest.approx(centre)
    assert np.ravel(spec["precision"]) == pytest.approx(updated.ravel())
    assert (spec["shape"], spec["scale"]) == pytest.approx((shape, scale))
    matrix = np.array(posterior.covariances()[0].matrix)
    assert matrix[:-1, :-1] == pytest.approx(np.linalg.inv(updated) * scale / (shape - 1))
    sigma = stats.gengamma(shape, -2, scale=scale**0.5)
    assert matrix[-1] == pytest.approx([0] * len(mu) + [sigma.var()])
    spread = 2 / 3 * (np.eye(9) + x @ np.linalg.solve(precision, x.T))
    evidence = stats.multivariate_t(x @ mu, spread, df=6).logpdf(y) - logged * y.sum()
    assert posterior.log_evidence[0] == pytest.approx(evidence, abs=1e-10)

    new = Conditions(x[:2], offset=np.array([0.5, 0])) if len(mu) > 1 else Conditions()
    rows = x[: 1 + (len(mu) > 1)]
    loc = rows @ centre + (0 if new.offset is None else new.offset)
    leverage = np.diag(rows @ np.linalg.solve(updated, rows.T))
    line, value = (stats.t(2 * shape, loc, (scale / shape * (leverage + e)) ** 0.5) for e in (0, 1))
    q, predictive = np.array([[0.1], [0.8]]), posterior.predictive(new)
    at = np.exp(value.ppf(q)) if logged else value.ppf(q)
    assert posterior.linear_predictor(new).quantile(q) == pytest.approx(line.ppf(q))
    assert predictive.quantile(q) == pytest.approx(at)
    assert predictive.cdf(at) == pytest.approx(q + 0 * at)
    assert predictive.density(at) == pytest.approx(value.pdf(value.ppf(q)) / (at if logged else 1))
    assert predictive.mean() == pytest.approx(loc + (np.inf if logged else 0))


@pytest.mark.parametrize(
    ("name", "free", "mu", "covariance"),
    [
        ("known_sigma", [0, 1, 2], [1, 0, -1], np.array(MATRIX)),
        ("independent", [0, 1, 2], [1, 1, 1], 4 * np.eye(3)),
        ("one_fixed", [0, 2], [1, 1], 4 * np.eye(2)),
    ],
)
def test_a_known_sigma_gives_the_conditional_normal(name, free, mu, covariance):
    columns = CASES[name].draw(3, 8)
    whole, known = design_of(columns), 0.25 * columns["x"] * (name == "one_fixed")
    x, y = whole[:, free], columns["observations"] - known
    spread = x @ covariance @ x.T + np.diag(columns.get("std_errors", np.full(8, 2.0)) ** 2)
    gain = np.linalg.solve(spread, x @ covariance).T
    centre, left = mu + gain @ (y - x @ mu), covariance - gain @ x @ covariance
    posterior = match(model_of(CASES[name].body(columns)))
    spec = posterior.specs()[0]["joint"]
    assert spec["names"] == [NAMES[place] for place in free]
    assert spec["mu"] == pytest.approx(centre)
    assert np.array(spec["covariance"]) == pytest.approx(left)
    evidence = stats.multivariate_normal(x @ mu, spread).logpdf(y)
    assert posterior.log_evidence[0] == pytest.approx(evidence, abs=1e-10)
    line = posterior.linear_predictor(Conditions(whole))
    assert line.mean() == pytest.approx(x @ centre + known)
    assert line.sd() ** 2 == pytest.approx(np.diag(x @ left @ x.T))


@pytest.mark.parametrize("rows", [9, 30_000])
def test_default_priors_give_least_squares(rows):
    columns = CASES["log_linear"].draw(4, rows)
    x, y = design_of(columns), np.log(columns["observations"])
    centre, (squares,), *_ = np.linalg.lstsq(x, y)
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (rows - 3))
    posterior = match(model_of(CASES["log_linear"].body(columns, prior={})))
    found = posterior.marginals(0.9)[0]
    expected = np.transpose(stats.t(rows - 3, centre, errors).interval(0.9))
    assert np.array([found[name].interval for name in NAMES]) == pytest.approx(expected)
    assert found["variance"].median == pytest.approx(squares / stats.chi2(rows - 3).median())
    assert np.isnan(posterior.log_evidence[0])


def test_a_singular_precision_counts_only_its_rank():
    case, direction = CASES["log_linear"], np.array([0.0, 1, 2])
    columns, prior = case.draw(5, 9), case.prior["joint"]
    prior = prior | {"precision": np.outer(direction, direction).tolist()}
    x = np.vstack([design_of(columns), direction])
    y = np.append(np.log(columns["observations"]), direction @ prior["mu"])
    centre, (squares,), *_ = np.linalg.lstsq(x, y)
    posterior = match(model_of(case.body(columns, prior={"joint": prior})))
    spec = posterior.specs()[0]["joint"]
    assert (spec["shape"], spec["scale"]) == pytest.approx((3 + (9 - 2) / 2, 2 + squares / 2))
    assert spec["mu"] == pytest.approx(centre)
    assert np.isnan(posterior.log_evidence[0])


@pytest.mark.parametrize("fixed", [{}, {"p[3]": 0.2}])
def test_dirichlet_is_scipys(fixed):
    x, left = np.array([0.0, 2, 2, 1, 2] + [3] * len(fixed)), 1 - sum(fixed.values())
    labels = ["0", "1", "2"] + ["3"] * len(fixed)
    body = CASES["categorical"].body({"observations": x}, fixed=fixed, categories=labels)
    posterior, reference = match(model_of(body)), stats.dirichlet([1.5, 3, 6])
    # The chance of each row in turn, as from an urn.
    chances = left * np.array([0.5 / 5.5, 3 / 6.5, 4 / 7.5, 2 / 8.5, 5 / 9.5])
    assert posterior.log_evidence[0] == pytest.approx(np.log([*chances, *fixed.values()]).sum())
    assert posterior.predictive(Conditions()).density(np.arange(len(labels))) == pytest.approx(
        [*left * reference.mean(), *fixed.values()]
    )
    assert np.array(posterior.covariances()[0].matrix) == pytest.approx(left**2 * reference.cov())
    found = posterior.marginals(0.95)[0]["p[1]"]
    assert found.interval == pytest.approx(stats.beta(3, 7.5, scale=left).interval(0.95))


@pytest.mark.parametrize("name", CASES)
def test_draws_in_the_frame_follow_the_marginals(name):
    model = model_of(CASES[name].body(CASES[name].draw(6, 12)))
    posterior = match(model)
    values = model.parameters.values(posterior.points(np.random.default_rng(7), 20_000))
    drawn = dict(zip(model.parameters.names, values.T, strict=True))
    assert list(drawn) == list(posterior.marginals(0.95)[0])
    for parameter, column in drawn.items():
        assert stats.kstest(column, posterior.law(parameter).cdf).pvalue > 1e-4
    covariance = posterior.covariances()[0]
    matrix = np.array(covariance.matrix)
    miss = np.cov([drawn[parameter] for parameter in covariance.names]) - matrix
    assert np.abs(miss / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))).max() < 0.08
    points = posterior.quantile_points(np.array([0.2]))
    assert (points is None) == (model.layout.size > 1)
    if points is not None:
        expected = posterior.law(covariance.names[0]).quantile(0.2)
        assert model.parameters.values(points)[:, 0] == pytest.approx(expected)


def test_the_priors_share_is_its_part_of_the_precision():
    columns = CASES["log_linear"].draw(8, 6)
    covariance = np.linalg.inv(MATRIX + design_of(columns).T @ design_of(columns))
    shares = np.diag(covariance @ MATRIX @ covariance) / np.diag(covariance)
    linear = match(model_of(CASES["log_linear"].body(columns)))
    assert linear.prior_shares()[0] == pytest.approx([*shares, 3 / (3 + 6 / 2)])
    for name, expected in [("bernoulli", 6.5 / 12.5), ("mean", 0.25 / (0.25 + 6 / 1.5**2))]:
        posterior = match(model_of(CASES[name].body(CASES[name].draw(8, 6))))
        assert posterior.prior_shares()[0] == pytest.approx([expected])
