"""The posteriors in PyMC, compiled by Numba and sampled by nutpie."""

import numpy as np
import nutpie
import pyarrow
import pymc as pm

from benchmarks.peers.posteriors import (
    CHAINS,
    DRAWS,
    WARM_UP,
    hyperparameters,
    multilevel_predictor,
)

_PRIORS = {
    "normal": pm.Normal,
    "laplace": pm.Laplace,
    "lognormal": pm.LogNormal,
    "gamma": pm.Gamma,
    "inverse_gamma": pm.InverseGamma,
    "beta": pm.Beta,
    "half_cauchy": pm.HalfCauchy,
    "half_normal": pm.HalfNormal,
    "uniform": pm.Uniform,
}


def _mixture(body):
    prior, count = body["prior"], body["components"]
    weight = pm.Dirichlet("weight", np.full(count, prior["weight"]["alpha"]))
    in_order = {"transform": pm.distributions.transforms.ordered, "initval": np.arange(count) * 1.0}
    mu = pm.Normal("mu", *hyperparameters(prior["mu"]), shape=count, **in_order)
    sigma = pm.LogNormal("sigma", *hyperparameters(prior["sigma"]), shape=count)
    pm.NormalMixture("y", weight, mu, sigma, observed=body["observations"])


def _multilevel(posterior, at):
    def normals(name, mean, sd, count):
        return pm.Normal(f"z_{name}", mean, sd, shape=count)

    eta, y = multilevel_predictor(posterior, at, normals), posterior.body["observations"]
    match posterior.body["family"]:
        case "normal":
            pm.Normal("y", eta, at["sigma"], observed=y)
        case "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        case "binomial":
            pm.Binomial("y", posterior.body["trials"], logit_p=eta, observed=y)
        case "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)


def _model(posterior):
    body, integrated = posterior.body, posterior.integrated
    if "components" in body:
        _mixture(body)
        return
    y, x = body["observations"], body.get("predictors")
    at = {
        name: _PRIORS[spec["family"]](
            name, *hyperparameters(spec), shape=x.shape[1] if name.endswith("coef") else ()
        )
        for name, spec in body["prior"].items()
    }
    if "random" in body:
        _multilevel(posterior, at)
        return
    match body["family"]:
        case "weibull":
            pm.Weibull("y", at["shape"], at["scale"], observed=y)
        case "student_t":
            pm.StudentT("y", at["df"], mu=at["loc"], sigma=at["scale"], observed=y)
        case "bernoulli":
            pm.Bernoulli("y", logit_p=at["intercept"] + x @ at["coef"], observed=y)
        case "poisson" if body["zeros"]:
            mean = pm.math.exp(at["intercept"] + x @ at["coef"])
            p_zero = pm.math.sigmoid(at["p_zero.intercept"] + x @ at["p_zero.coef"])
            pm.ZeroInflatedPoisson("y", psi=1 - p_zero, mu=mean, observed=y)
        case "negative_binomial":
            mean = pm.math.exp(at["intercept"] + x @ at["coef"])
            pm.NegativeBinomial("y", mu=mean, alpha=1 / at["dispersion"], observed=y)
        case "normal" if x is not None:
            pm.Normal("y", at["intercept"] + x @ at["coef"], at["sigma"], observed=y)
        case "normal":
            mean, sd, errors = at["population_mean"], at["population_sd"], body["std_errors"]
            if integrated:
                pm.Normal("y", mean, pm.math.sqrt(sd**2 + errors**2), observed=y)
            else:
                group = pm.Deterministic("group", mean + sd * pm.Normal("z", shape=len(y)))
                pm.Normal("y", group, errors, observed=y)
        case "binomial":
            mean, size = at["population_mean"], at["population_concentration"]
            alpha, beta, trials = mean * size, (1 - mean) * size, body["trials"]
            if integrated:
                pm.BetaBinomial("y", n=trials, alpha=alpha, beta=beta, observed=y)
            else:
                pm.Binomial("y", trials, pm.Beta("group", alpha, beta, shape=len(y)), observed=y)


def _kept(chains, name):
    columns = [pyarrow.array(chain.column(name))[-DRAWS:] for chain in chains]
    if hasattr(columns[0], "flatten"):
        return np.stack([column.flatten() for column in columns]).reshape(CHAINS, DRAWS, -1)
    return np.stack(columns)


def sampler(posterior):
    """A function from a seed to arrays (chains, draws, …) by name."""
    with pm.Model() as model:
        _model(posterior)
    compiled = nutpie.compile_pymc_model(model)
    names = [name for name in (*posterior.body["prior"], "group") if name in model.named_vars]

    def sample(seed):
        # The raw trace spares nutpie the time that building an InferenceData takes.
        trace = nutpie.sample(
            compiled,
            chains=CHAINS,
            tune=WARM_UP,
            draws=DRAWS,
            cores=1,
            seed=seed,
            progress_bar=False,
            return_raw_trace=True,
        )
        chains, _ = trace.get_arrow_trace()
        return {name: _kept(chains, name) for name in names}

    return sample
