"""The posteriors in NumPyro, in single precision, with warm-up and all chains under `jax.jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS

from benchmarks.peers.posteriors import (
    CHAINS,
    DRAWS,
    WARM_UP,
    hyperparameters,
    multilevel_predictor,
)

numpyro.enable_validation(False)

_PRIORS = {
    "normal": dist.Normal,
    "laplace": dist.Laplace,
    "lognormal": dist.LogNormal,
    "gamma": dist.Gamma,
    "inverse_gamma": dist.InverseGamma,
    "beta": dist.Beta,
    "half_cauchy": dist.HalfCauchy,
    "half_normal": dist.HalfNormal,
    "uniform": dist.Uniform,
}


def _likelihood(body, at, integrated):
    rows, x = len(body["observations"]), body.get("predictors")
    match body["family"]:
        case "weibull":
            return dist.Weibull(at["scale"], at["shape"])
        case "student_t":
            return dist.StudentT(at["df"], at["loc"], at["scale"])
        case "bernoulli":
            return dist.Bernoulli(logits=at["intercept"] + jnp.dot(x, at["coef"]))
        case "poisson" if body["zeros"]:
            counts = dist.Poisson(jnp.exp(at["intercept"] + jnp.dot(x, at["coef"])))
            log_odds = at["p_zero.intercept"] + jnp.dot(x, at["p_zero.coef"])
            return dist.ZeroInflatedDistribution(counts, gate_logits=log_odds)
        case "negative_binomial":
            mean = jnp.exp(at["intercept"] + jnp.dot(x, at["coef"]))
            return dist.NegativeBinomial2(mean, 1 / at["dispersion"])
        case "normal" if x is not None:
            return dist.Normal(at["intercept"] + jnp.dot(x, at["coef"]), at["sigma"])
        case "normal":
            mean, sd, errors = at["population_mean"], at["population_sd"], body["std_errors"]
            if integrated:
                return dist.Normal(mean, jnp.sqrt(sd**2 + errors**2))
            z = numpyro.sample("z", dist.Normal().expand([rows]))
            return dist.Normal(numpyro.deterministic("group", mean + sd * z), errors)
        case "binomial":
            mean, size = at["population_mean"], at["population_concentration"]
            alpha, beta, trials = mean * size, (1 - mean) * size, body["trials"]
            if integrated:
                return dist.BetaBinomial(alpha, beta, trials)
            p = numpyro.sample("group", dist.Beta(alpha, beta).expand([rows]))
            return dist.Binomial(trials, p)


def _multilevel(posterior, at):
    def normals(name, mean, sd, count):
        return numpyro.sample(f"z_{name}", dist.Normal(mean, sd).expand([count]))

    eta = multilevel_predictor(posterior, at, normals)
    match posterior.body["family"]:
        case "normal":
            return dist.Normal(eta, at["sigma"])
        case "bernoulli":
            return dist.Bernoulli(logits=eta)
        case "binomial":
            return dist.Binomial(posterior.body["trials"], logits=eta)
        case "poisson":
            return dist.Poisson(jnp.exp(eta))


def _mixture(body):
    prior, count = body["prior"], body["components"]
    weight = numpyro.sample("weight", dist.Dirichlet(jnp.full(count, prior["weight"]["alpha"])))
    mu = numpyro.sample("mu", dist.ImproperUniform(dist.constraints.ordered_vector, (), (count,)))
    numpyro.factor("mu_prior", dist.Normal(*hyperparameters(prior["mu"])).log_prob(mu).sum())
    spread = dist.LogNormal(*hyperparameters(prior["sigma"])).expand([count])
    each = dist.Normal(mu[:, None], numpyro.sample("sigma", spread)[:, None])
    terms = each.log_prob(body["observations"]) + jnp.log(weight)[:, None]
    numpyro.factor("y", jax.nn.logsumexp(terms, axis=0).sum())


def sampler(posterior, lockstep):
    """A function from a seed to arrays (chains, draws, …) by name. Its first call compiles."""
    body = posterior.body

    def model():
        if "components" in body:
            _mixture(body)
            return
        at = {}
        for name, spec in body["prior"].items():
            prior = _PRIORS[spec["family"]](*hyperparameters(spec))
            shape = body["predictors"].shape[1:] if name.endswith("coef") else ()
            at[name] = numpyro.sample(name, prior.expand(shape))
        law = (
            _multilevel(posterior, at)
            if "random" in body
            else _likelihood(body, at, posterior.integrated)
        )
        numpyro.sample("y", law, obs=body["observations"])

    def chain(key):
        kernel = NUTS(model, dense_mass=posterior.dense)
        mcmc = MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    @jax.jit
    def chains(seed):
        keys = jax.random.split(jax.random.key(seed), CHAINS)
        return jax.vmap(chain)(keys) if lockstep else jax.lax.map(chain, keys)

    return lambda seed: {k: np.asarray(v) for k, v in chains(seed).items() if k[0] != "z"}
