"""Does a stored posterior, updated batch by batch, end where the fit to all the rows does?

    python -m benchmarks.updates [--runs N] [--plans 12x50 100x10] [--shift SDS] [FAMILY ...]

With `--shift`, the last half of the batches come from a model whose first slope has moved by so
many sds of the first half's posterior. The first batch is no larger than the others.
"""

import argparse
import time

import numpy as np
from scipy import special

from estimand.api.operations import OPERATIONS
from estimand.core.errors import Refusal
from estimand.core.limits import Limits

MOST_SHIFT, MOST_SD_ERROR = 0.2, 0.1


def censored(lifetimes, rng):
    limit = rng.exponential(4, len(lifetimes))
    return {"observations": np.minimum(lifetimes, limit), "right_censored": lifetimes > limit}


def labels(eta, rng):
    utilities = np.column_stack([0 * eta, eta, -eta / 2]) + rng.gumbel(size=(len(eta), 3))
    return {"observations": utilities.argmax(axis=1)}


def shares(eta, rng):
    return rng.beta(8 * special.expit(eta), 8 * special.expit(-eta)).clip(1e-9, 1 - 1e-9)


OUTCOMES = {
    "bernoulli": lambda eta, rng: 1.0 * (eta + rng.logistic(size=len(eta)) > 0),
    "probit": lambda eta, rng: 1.0 * (rng.normal(eta) > 0),
    "binomial": lambda eta, rng: {
        "observations": rng.binomial(5, special.expit(eta)),
        "trials": np.full(len(eta), 5),
    },
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, rng: rng.poisson(rng.gamma(2, np.exp(eta + 1) / 2)),
    "exponential": lambda eta, rng: censored(rng.exponential(np.exp(eta)), rng),
    "weibull": lambda eta, rng: censored(np.exp(eta) * rng.weibull(1.5, len(eta)), rng),
    "lognormal": lambda eta, rng: censored(rng.lognormal(eta, 0.7), rng),
    "loglogistic": lambda eta, rng: censored(np.exp(rng.logistic(eta, 0.4)), rng),
    "gamma": lambda eta, rng: rng.gamma(3, np.exp(eta) / 3),
    "beta": shares,
    "student_t": lambda eta, rng: eta + rng.standard_t(5, len(eta)),
    "categorical": labels,
}
MODEL_FIELDS = {
    "probit": {"family": "bernoulli", "link": "probit"},
    "categorical": {"categories": [0, 1, 2]},
}


def rows_of(family, count, slopes, rng):
    x = np.vstack([rng.normal(size=(len(slopes) - 1, count)), rng.random(count) < 0.5])
    drawn = OUTCOMES[family](0.3 + slopes @ x, rng)
    columns = drawn if isinstance(drawn, dict) else {"observations": drawn}
    return columns | {f"x{j}": column for j, column in enumerate(x)}


def bayes(table, rows, **fields):
    own = {name: column[rows] for name, column in table.items()}
    predictors = {name: own.pop(name) for name in table if name.startswith("x")}
    return OPERATIONS["/v1/bayes"].run(own | {"predictors": predictors} | fields, Limits())


def one_run(family, batches, size, shift, predictors, rng):
    """The worst error of a mean and of an sd; or the batch that was refused, and why."""
    model = {"family": family} | MODEL_FIELDS.get(family, {})
    slopes = np.resize([0.5, -0.4], predictors) * np.sqrt(2 / max(predictors, 2))
    table = rows_of(family, batches * size, slopes, rng)
    if shift:
        half = batches // 2 * size
        known = bayes(table, slice(half), **model).parameters
        slopes[0] += shift * next(own.sd for name, own in known.items() if "x0" in name)
        later = rows_of(family, batches * size - half, slopes, rng)
        table = {name: np.append(table[name][:half], later[name]) for name in table}
    given = model
    for batch in range(batches):
        try:
            last = bayes(table, slice(batch * size, (batch + 1) * size), store=True, **given)
        except Refusal as refusal:
            return batch, str(refusal)
        given = {"fit": last.fit}
    whole = bayes(table, slice(None), **model, min_ess=10_000)
    pairs = [(last.parameters[name], whole.parameters[name]) for name in whole.covariance.names]
    # df has no mean, so medians and the widths of intervals stand in.
    errors = [
        (abs(a.mean - b.mean) / b.sd, abs(a.sd / b.sd - 1))
        if np.isfinite(a.sd + b.sd)
        else (abs(a.median - b.median) / np.ptp(b.interval) * 4, 0.0)
        for a, b in pairs
    ]
    return np.max(errors, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(OUTCOMES))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--plans", nargs="+", default=["12x50", "100x10"])
    parser.add_argument("--shift", type=float, default=0.0)
    parser.add_argument("--predictors", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reasons", action="store_true")
    given = parser.parse_args()
    print(
        "| Family | Plan | Runs | Refused | Wrong | Worst mean, in sds | Worst sd | CPU s a run |"
    )
    print("| --- " * 8 + "|")
    for plan in given.plans:
        batches, size = map(int, plan.split("x"))
        for family in given.families:
            start, rng = time.process_time(), np.random.default_rng(given.seed)
            own = (family, batches, size, given.shift, given.predictors, rng)
            found = [one_run(*own) for _ in range(given.runs)]
            refused = [each for each in found if isinstance(each, tuple)]
            errors = np.reshape([each for each in found if not isinstance(each, tuple)], (-1, 2))
            wrong = (errors > [MOST_SHIFT, MOST_SD_ERROR]).any(axis=1).sum()
            mean, sd = errors.max(axis=0, initial=0)
            seconds = (time.process_time() - start) / given.runs
            counts = f"{given.runs} | {len(refused)} | {wrong}"
            print(f"| {family} | {plan} | {counts} | {mean:.2f} | {sd:.0%} | {seconds:.1f} |")
            for batch, reason in refused if given.reasons else ():
                print(f"  batch {batch + 1}: {reason[:130]}")


if __name__ == "__main__":
    main()
