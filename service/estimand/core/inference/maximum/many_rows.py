"""The maximum of a likelihood of very many rows, in a handful of passes over them.

A few rows find the maximum roughly, and Newton's method on all of them finishes from there. So an
estimate never rests on the few: they only choose where the last climb starts.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.derivative_free import make_feasible
from estimand.core.engines.optimise.newton import MAX_ITERATIONS, Optimum, Status, maximise
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.inference.maximum.climbs import climb, settle_on_edges, starts_of
from estimand.core.inference.maximum.few_rows import with_sharpest_rows
from estimand.core.inference.maximum.modes import best_from
from estimand.core.model.corrected import Corrected
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.layout import EDGE

# Each Hessian is dear here, and one taken this near the maximum gives errors to four digits.
_PRECISION = 1e-4
# In units. A few thousand rows of a regression place its maximum no better than the first. Bins
# place it so well that, after a last step of the second, one pass over all rows confirms it.
_PRECISION_WITH_SAMPLE, _PRECISION_WITH_BINS = 0.03, 0.003
# From this many coordinates, a Hessian over every row costs several gradients.
_WIDE = 8
# Sketched steps only have to bring the exact ones within a step of their own precision.
_SKETCHED_PRECISION, _SKETCHED_STEPS = 5 * _PRECISION, 8
# From a rough maximum, a regular one takes two to four steps. More mean an edge, or a crawl.
_USUAL_STEPS = 6
# On a log or logit scale. This far out, the slope towards an edge still shows above rounding.
_BESIDE_EDGE = 16.0
# The first round finds a point that all rows allow. Each later one gains about a digit and a half.
_ROUNDS_AT_SUPPORT = 4


def maximise_through_few_rows(model: Model, target: Target, region: Region) -> Optimum | None:
    """None where the rows are few already, or where a few of them lead to no maximum."""
    kernel = model.kernel
    if not isinstance(kernel, Likelihood) or kernel.thinned is None:
        return None
    thinned = Sum([kernel.thinned, model.log_prior])
    precision = _PRECISION_WITH_BINS if model.encoding is None else _PRECISION_WITH_SAMPLE
    rough = best_from(model, thinned, region, starts_of(model, thinned, region), precision)
    has_wall = model.n_problems == 1 and model.encoding is not None and model.family.has_moving_edge
    if has_wall and rough.status[0] == Status.SPIKE:
        rough = _within_support(model, kernel, region, rough)
        if rough.status[0] == Status.SPIKE and target.expand(rough.point).value[0] > -np.inf:
            return rough
    if not rough.converged.all():
        return _at_edge(target, region, rough, least=-np.inf)
    if model.with_prior and model.encoding:
        # The pilot fit behind a default prior leaves a guess that is all but the mode itself.
        guess = region.clip(model.guesses[0])
        is_nearer = target.expand(guess).value > target.expand(rough.point).value
        rough.point[is_nearer] = guess[is_nearer]
    if has_wall:
        rough = _within_support(model, kernel, region, rough)
    elif model.n_problems == 1 and model.layout.size >= _WIDE:
        sketched = _Sketched(Sum([kernel, model.log_prior]), thinned)
        closer = maximise(
            sketched,
            rough.point,
            region,
            precision=_SKETCHED_PRECISION,
            max_iterations=_SKETCHED_STEPS,
        )
        rough = _after(rough, closer)

    def onwards(last: Optimum, steps: int) -> Optimum:
        owners = np.arange(model.n_problems)
        return _after(last, climb(model, target, region, last.point, owners, _PRECISION, steps))

    if (best := onwards(rough, _USUAL_STEPS)).converged.all():
        return best
    return _at_edge(target, region, best, best.value) or onwards(best, MAX_ITERATIONS)


def _after(earlier: Optimum, later: Optimum) -> Optimum:
    return replace(later, iterations=earlier.iterations + later.iterations)


def _at_edge(target: Target, region: Region, last: Optimum, least: Array | float) -> Optimum | None:
    """The maximum at an edge that a climb was heading for, if it is one and reaches `least`.

    On a log or logit scale, the climb itself would take some forty steps to get there.
    """
    runaway = replace(last, status=np.full_like(last.status, Status.RUNAWAY))
    found = settle_on_edges(target, region, runaway.take(np.arange(len(last.value))))
    if not (found.converged & (found.value >= least)).all():
        return None
    inside = np.where(np.abs(found.point) == EDGE, _BESIDE_EDGE * np.sign(found.point), found.point)
    return _after(last, found) if (target.expand(inside).value < found.value).all() else None


def _within_support(model: Model, kernel: Likelihood, region: Region, rough: Optimum) -> Optimum:
    """The rows nearest to the end of the support hold the maximum back, and a sample misses them.

    Newton's method crawls along that barrier, so it does so on a stand-in that has those rows.
    """
    for _ in range(_ROUNDS_AT_SUPPORT):
        few = with_sharpest_rows(kernel, rough.point)
        corrected = Corrected.at(rough.point, kernel, few)
        near = Sum([corrected if corrected.is_finite else few, model.log_prior])
        # The sample may have hidden a regular maximum, so a spike is sought afresh from each start.
        starts = rough.point[None] if rough.converged[0] else model.guesses
        found = best_from(model, near, region, make_feasible(near, starts, region), _PRECISION)
        moved = (np.abs(found.point - rough.point) / region.unit).max()
        is_settled = moved < _PRECISION_WITH_BINS if found.converged[0] else corrected.is_finite
        rough = _after(rough, found)
        if is_settled:
            break
    return rough


@dataclass(slots=True)
class _Sketched:
    """One problem's value and gradient from every row, with a Hessian from a few.

    Each step s then corrects that Hessian to the change y in the gradient, by the BFGS formula
    H − Hs sᵀH / sᵀHs + y yᵀ / sᵀy.
    """

    whole: Target
    thinned: Target
    last: tuple[Array, Expansion] | None = None

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = self.whole.expand(points, min(order, 1), problems)
        if order < 2:
            return found
        if self.last is None:
            hessian = self.thinned.expand(points, 2, problems).hessian
        else:
            before, there = self.last
            step, change = points[0] - before, (found.gradient - there.gradient)[0]
            hessian, expected = there.hessian.copy(), there.hessian[0] @ step
            if step @ change < 0 and step @ expected < 0:
                hessian += np.outer(change, change / (step @ change))
                hessian -= np.outer(expected, expected / (step @ expected))
        found = replace(found, hessian=hessian)
        self.last = points[0].copy(), found
        return found
