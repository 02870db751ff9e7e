"""The peers' ways to each maximum-likelihood fit. Each gives estimates under our names."""

from contextlib import redirect_stdout
from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn import linear_model
from statsmodels.miscmodels.tmodel import TLinearModel

from benchmarks.peers.data import coefficient_names


def weibull(x):
    shape, _, scale = stats.weibull_min.fit(x, floc=0)
    return {"shape": shape, "scale": scale}


def student_t(x):
    return dict(zip(("df", "loc", "scale"), stats.t.fit(x), strict=True))


def gev(x):
    c, loc, scale = stats.genextreme.fit(x)
    return {"loc": loc, "scale": scale, "shape": -c}


def gamma(x):
    shape, _, scale = stats.gamma.fit(x, floc=0)
    return {"shape": shape, "scale": scale}


def _student_t_model(x):
    with redirect_stdout(None):  # The model prints as it starts, whatever `disp` says.
        loc, df, scale = TLinearModel(x, np.ones((len(x), 1))).fit(method="bfgs", disp=0).params
    return {"df": df, "loc": loc, "scale": abs(scale)}


def _negative_binomial(x, method):
    model = sm.NegativeBinomial(x, np.ones((len(x), 1)), check_rank=False)
    log_mean, dispersion = model.fit(method=method, disp=0).params
    return {"mu": np.exp(log_mean), "dispersion": dispersion}


def for_sample(body):
    """Calls by name, for one of `data.sample`'s bodies."""
    family, x = body["family"], body["observations"]
    if "right_censored" in body:
        x = stats.CensoredData.right_censored(x, body["right_censored"])
    routes = {
        "weibull": {"SciPy": weibull},
        "student_t": {"SciPy": student_t, "statsmodels bfgs": _student_t_model},
        "gev": {"SciPy": gev},
        "negative_binomial": {
            f"statsmodels {method}": partial(_negative_binomial, method=method)
            for method in ("bfgs", "lbfgs", "newton")
        },
    }[family]
    return {name: partial(route, x) for name, route in routes.items()}


def _named(coefficients):
    return dict(zip(coefficient_names(len(coefficients) - 1), coefficients, strict=True))


def with_constant(x):
    return np.column_stack([np.ones(len(x)), x])


def statsmodels_fit(family, y, design, method):
    """With standard errors, and without the checks of the design that can be switched off."""
    if family == "normal":
        fit = sm.OLS(y, design, hasconst=True).fit(method=method)
    else:
        model = {"bernoulli": sm.Logit, "poisson": sm.Poisson}[family]
        fit = model(y, design, check_rank=False).fit(method=method, maxiter=500, disp=0)
    if not np.isfinite(fit.bse).all():
        raise ArithmeticError("statsmodels found no standard errors")
    return _named(fit.params)


def by_statsmodels(body):
    family, y, design = body["family"], body["observations"], with_constant(body["predictors"])
    return {
        f"statsmodels {method}": partial(statsmodels_fit, family, y, design, method)
        for method in (("qr", "pinv") if family == "normal" else ("newton", "lbfgs"))
    }


def by_scikit_learn(body):
    """Newton's method, which gives no standard errors."""
    newton = {"solver": "newton-cholesky"}
    estimator = {
        "normal": linear_model.TweedieRegressor(power=0, alpha=0, **newton),
        "bernoulli": linear_model.LogisticRegression(C=np.inf, **newton),
        "poisson": linear_model.PoissonRegressor(alpha=0, **newton),
    }[body["family"]]
    return {"scikit-learn newton-cholesky": partial(_estimates, estimator, body)}


def by_normal_equations(body):
    """Least squares alone: no standard errors, and no guard against an ill-conditioned design."""
    estimator = linear_model.Ridge(alpha=0, solver="cholesky")
    return {"scikit-learn Ridge, cholesky": partial(_estimates, estimator, body)}


def _estimates(estimator, body):
    estimator.fit(body["predictors"], body["observations"])
    return _named(np.append(estimator.intercept_, estimator.coef_))
