"""Effective sample sizes and their cost, on each side. Each is measured once and then shared."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context

import arviz
import numpy as np
import orjson
from scipy import special

from benchmarks.peers import data
from benchmarks.peers.machine import WITHOUT_AVX512, our_server
from benchmarks.peers.peer_runs import RUNS, settings, timed_runs
from benchmarks.peers.posteriors import EVERY
from benchmarks.peers.run import answered, once
from estimand.api.operations import OPERATIONS
from estimand.api.validation import to_problem, validate
from estimand.core.inference.posterior.monte_carlo import sample_model
from estimand.core.limits import Limits
from estimand.core.model.model import build_model

LEVELS = np.array([0.05, 0.5, 0.95])
TIMED_REQUESTS = 21
_KNOTS = np.array([0.005, 0.025, 0.1, 0.3, 0.7, 0.9, 0.975, 0.995])


@dataclass(frozen=True)
class Chains:
    """A peer's runs: the medians of their times and ESS, and all their draws by name."""

    setting: str
    seconds: float
    ess: float
    draws: dict[str, np.ndarray]

    @property
    def rate(self):
        return self.ess / self.seconds

    def cdf(self, name, x):
        """Straight on the probit scale between wide quantiles, so that its slope is not noise."""
        knots = np.quantile(self.draws[name], _KNOTS)
        return special.ndtr(np.interp(x, knots, special.ndtri(_KNOTS)))


def _by_parameter(arrays):
    columns = {}
    for name, values in arrays.items():
        if values.ndim == 2:
            columns[name] = values.astype(float)
            continue
        for j in range(values.shape[2]):
            index = f"x{j + 1}" if name.endswith("coef") else j + (name != "group")
            key = f"{name}[{index}]"
            columns[key] = values[..., j].astype(float)
    return columns


def _least_ess(columns):
    return min(
        arviz.ess(each, method=kind) for each in columns.values() for kind in ("bulk", "tail")
    )


def _chains(peer, name, setting):
    if peer == "nutpie":
        runs = timed_runs(peer, name, setting)
    else:
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            runs = apart.submit(timed_runs, peer, name, setting).result()
    columns = [_by_parameter(run.result) for run in runs]
    return Chains(
        setting,
        statistics.median(run.seconds for run in runs),
        statistics.median(map(_least_ess, columns)),
        {key: np.concatenate([each[key].ravel() for each in columns]) for key in columns[0]},
    )


@cache
def peer_chains(peer, name):
    """At the best of its settings."""
    tried = [_chains(peer, name, setting) for setting in settings(peer, name)]
    return max(tried, key=lambda chains: chains.rate)


def marginals(reply):
    if "groups" not in reply:
        # The peers draw a normal's sigma, and have no name for its variance.
        return {k: v for k, v in reply["parameters"].items() if not k.startswith("variance")}
    groups = {
        f"group[{label}]": marginal
        for label, group in reply["groups"].items()
        for marginal in group["parameters"].values()
    }
    return reply["population"] | groups


@dataclass(frozen=True)
class Replies:
    """Our marginals by name, for each seed."""

    each: list[dict]

    def _over_seeds(self, name, summary):
        return np.array([reply[name][summary] for reply in self.each], dtype=float)

    @property
    def reported_ess(self):
        return statistics.median(
            min(min(marginal["ess_bulk"], marginal["ess_tail"]) for marginal in reply.values())
            for reply in self.each
        )

    def measured_ess(self, reference):
        """The least of Var θ / Var mean and p(1 − p) / Var F(quantile), over the parameters.

        The median stands in for a mean that does not exist.
        """
        sizes = []
        for name in self.each[0]:
            reached = reference.cdf(name, self._over_seeds(name, "quantiles"))
            low, median, high = LEVELS * (1 - LEVELS) / reached.var(axis=0, ddof=1)
            variance, means = self._over_seeds(name, "variance"), self._over_seeds(name, "mean")
            bulk = variance.mean() / means.var(ddof=1)
            sizes += [low, high, bulk if np.isfinite(bulk) else median]
        return min(sizes)

    def gap(self, chains):
        """The farthest of our quantiles from a peer's, in Monte Carlo standard errors."""
        noise = 1 / (RUNS * chains.ess) + 1 / (len(self.each) * self.reported_ess)
        errors = np.sqrt(LEVELS * (1 - LEVELS) * noise)
        shares = [
            (draws[:, None] <= self._over_seeds(name, "quantiles").mean(axis=0)).mean(axis=0)
            for name, draws in chains.draws.items()
        ]
        return (np.abs(np.array(shares) - LEVELS) / errors).max()


def _requests(name, seeds, **fields):
    posterior = EVERY[name]
    return [data.post(posterior.path, posterior.body | fields | {"seed": s}) for s in range(seeds)]


@cache
def our_replies(name, seeds):
    with our_server() as server, server.client() as client:
        requests = _requests(name, seeds, quantiles=LEVELS)
        return Replies([marginals(answered(client.send(request))) for request in requests])


@cache
def our_seconds(name, avx512=True):
    """The median over default requests that differ only in their seed."""
    with our_server(None if avx512 else WITHOUT_AVX512) as server, server.client() as client:
        requests = _requests(name, TIMED_REQUESTS)
        sent = [once(lambda request=request: client.send(request)) for request in requests]
    for each in sent:
        answered(each.result)
    return statistics.median(each.seconds for each in sent)


def our_chain_ess(name):
    """ArviZ's ESS where we sample by HMC, from the raw chains of the timed seeds; else None."""
    posterior, limits = EVERY[name], Limits()
    if posterior.path != "/v1/bayes":
        return None
    operation, sizes = OPERATIONS[posterior.path], []
    body = orjson.loads(orjson.dumps(posterior.body, option=orjson.OPT_SERIALIZE_NUMPY))
    model = build_model(to_problem(validate(operation.request, body, limits)))
    for seed in range(TIMED_REQUESTS):
        _, found = sample_model(model, [], np.random.default_rng(seed))
        if found.sampler != "hmc":
            return None
        chains = found.values.T.reshape(found.values.shape[1], found.draws.runs, -1)
        sizes.append(_least_ess(dict(enumerate(chains))))
    return statistics.median(sizes)


def agreeing_chains(run, peer, name):
    """A peer's chains, held to our quantiles: to 5 standard errors, as hundreds are compared."""
    chains = peer_chains(peer, name)
    ours = our_replies(name.removesuffix("_integrated"), run.seeds)
    run.check(f"{name}, {peer}", ours.gap(chains), tolerance=5)
    return chains
