"""Refits to resampled rows, as one batch."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.errors import InvalidRequest, NotConverged
from estimand.core.inference.maximum.existence import has_no_spread
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.model.model import Model
from estimand.core.model.regions import regular_region
from estimand.core.numerics.arrays import Array, blocks

DEFAULT_REFITS = 2000
_MOST_FAILURES = 0.05


def check_bootstrap(model: Model) -> None:
    problem = model.problem
    if problem.interval_method != "bootstrap":
        if problem.bootstrap:
            raise InvalidRequest(("bootstrap",), "needs interval_method bootstrap; set that too")
        return
    if model.rows.summarised:
        raise InvalidRequest(("interval_method",), "bootstrap needs observations, not a `summary`")
    cells = (problem.bootstrap or DEFAULT_REFITS) * model.rows.x.size * model.layout.size
    problem.limits.check("max_bootstrap_cells", cells, "refits × rows × parameters")
    if (model.rows.n > 2**62).any():
        raise InvalidRequest(("weights",), "add up to too much to resample; use wald intervals")


def refit(model: Model, optimum: Optimum) -> Array:
    """The maxima (refits, k) of one problem's resamples, less the few that have none."""
    problem, rows = model.problem, model.rows
    count, rng = problem.bootstrap or DEFAULT_REFITS, np.random.default_rng(problem.seed or 0)
    found = []
    for block in blocks(count, len(rows) + model.layout.size**2, 2**20):
        weights = _resample(rows.weights[0], block.stop - block.start, rng)
        found.append(_refit(model, optimum, weights))
    points = np.concatenate(found)
    if len(points) < (1 - _MOST_FAILURES) * count:
        raise NotConverged(
            f"{count - len(points)} of {count} resamples have no estimate, too many for a "
            "bootstrap interval. Use interval_method auto or profile."
        )
    return points


def _resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """How often each row is drawn, in each of `count` samples of the same total weight."""
    size, total = len(weights), weights.sum()
    if (weights == 1).all():
        cells = rng.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        return np.bincount(cells.ravel(), minlength=count * size).reshape(count, size) * 1.0
    draws = max(round(total), 1)
    return rng.multinomial(draws, weights / total, count) * (total / draws)


def _refit(model: Model, optimum: Optimum, weights: Array) -> Array:
    if model.encoding is None:
        drawn = weights > 0
        places = np.where(drawn, np.arange(len(model.rows)), drawn.argmax(axis=1)[:, None])
        stack = replace(model, rows=replace(model.rows.stack(places), weights=weights))
        found = find_maximum(stack, stack.kernel, regular_region(stack))
        coordinates = found.point @ stack.frame.basis.T + stack.frame.shift - model.frame.shift
        # A simplex may leave out another label here than in the model.
        own = [(model.frame.basis[:, j] == 1).argmax() for j in range(model.layout.size)]
        return coordinates[found.converged & ~has_no_spread(stack)][:, own]
    terms = [
        replace(
            t, weights=np.sign(t.weights) * (weights if t.places is None else weights[:, t.places])
        )
        for t in model.likelihood.terms
    ]
    starts = optimum.point.repeat(len(weights), axis=0)
    target = replace(model.likelihood, terms=terms)
    found = maximise(target, starts, regular_region(model), precision=1e-3, max_iterations=50)
    return found.point[found.converged]
