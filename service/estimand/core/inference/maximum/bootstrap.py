"""Refits to resampled rows, as one batch."""

import numpy as np

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.errors import InvalidRequest, NotConverged
from estimand.core.inference.maximum.refits import refit_tables
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# Puts 50 refits past each end of a 95% interval, which fixes it to about 3% of its reach.
DEFAULT_REFITS = 2000
# Resamples with no estimate are the extreme ones: with more, both 2.5% tails could be among them.
_MOST_FAILURES = 0.05
# A last step of this size leaves a refit good to its square, far below the scatter between refits.
_PRECISION = 5e-3
# From the data's own maximum a resample takes a handful of steps, unless it is running away.
_MOST_ITERATIONS = 50
# NumPy draws multinomials of a 64-bit size.
_MOST_DRAWS = 2**62
# Where the family has several starts, so many resamples are tried first. A fit that cannot be
# bootstrapped is then refused after a fraction of the work.
_FIRST_REFITS = 250
# Resamples are refitted 8 to 32 MB of weights at a time: more than the least only to reach a count
# that repays the interpolation of their rows.
_LEAST_VALUES, _MOST_VALUES, _REFITS_AT_ONCE = 2**20, 2**22, 32


def check_bootstrap(model: Model) -> None:
    problem = model.problem
    if problem.interval_method != "bootstrap":
        if problem.bootstrap:
            raise InvalidRequest(("bootstrap",), "needs interval_method bootstrap; set that too")
        return
    if model.layout.effect_blocks:
        message = "bootstrap resamples rows, which `random` says are not independent; use auto"
        raise InvalidRequest(("interval_method",), message)
    if model.rows.summarised:
        raise InvalidRequest(("interval_method",), "bootstrap needs observations, not a `summary`")
    cells = (problem.bootstrap or DEFAULT_REFITS) * model.rows.x.size * model.layout.size
    problem.limits.check("max_bootstrap_cells", cells, "refits × rows × parameters")
    if (model.rows.n > _MOST_DRAWS).any():
        raise InvalidRequest(("weights",), "add up to too much to resample; use wald intervals")


def refit(model: Model, optimum: Optimum) -> Array:
    """The maxima (refits, k) of one problem's resamples, less the few that have none."""
    problem, rows = model.problem, model.rows
    count, rng = problem.bootstrap or DEFAULT_REFITS, np.random.default_rng(problem.seed or 0)
    allowed, found = int(_MOST_FAILURES * count), []
    each = len(rows) + model.layout.size**2
    values = int(np.clip(_REFITS_AT_ONCE * each, _LEAST_VALUES, _MOST_VALUES))
    longest = max(values // each, 1)
    size, tried, failed = count if model.family.unimodal else _FIRST_REFITS, 0, 0
    while size := min(size, longest, count - tried):
        weights = _resample(rows.weights[0], size, rng)
        points, exists = refit_tables(
            model, optimum, weights, precision=_PRECISION, max_iterations=_MOST_ITERATIONS
        )
        found.append(points[exists])
        tried, failed = tried + size, failed + size - len(found[-1])
        if failed > allowed:
            raise NotConverged(
                f"At least {failed} of {count} resamples have no estimate, too many for a "
                "bootstrap interval. Use interval_method auto or profile."
            )
        # As many more as would pass the limit, at the rate so far.
        size = max((allowed + 1 - failed) * tried // failed, _FIRST_REFITS) if failed else count
    return np.concatenate(found)


def _resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """How often each row is drawn, in each of `count` samples of the same total weight."""
    size, total = len(weights), weights.sum()
    if (weights == 1).all():
        cells = rng.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        return np.bincount(cells.ravel(), minlength=count * size).reshape(count, size) * 1.0
    draws = max(round(total), 1)
    return rng.multinomial(draws, weights / total, count) * (total / draws)
