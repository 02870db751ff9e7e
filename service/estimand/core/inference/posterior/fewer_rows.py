"""A few weighted rows that stand in for many, in a posterior that all of them then confirm.

Rows that differ only in y become the nodes of a Gauss quadrature. Of any others a sample is kept,
and a quadratic makes up what it gets wrong of the value, gradient and Hessian at the mode. What
remains is the sampling error of the third-order terms, which falls as 1 / √(rows × kept rows).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Sum, Target
from estimand.core.model.corrected import Corrected
from estimand.core.model.likelihood import ROUGH_ROWS, Likelihood
from estimand.core.model.model import Model
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.binning import gauss_rule

# Rows from which a quadrature repays its building and its checks. Tails cost more than densities.
_WORTH_NODES, _TAILS_WORTH_NODES = 300, 150
# Bins for each doubling of the rows past 40, so that they follow a long tail: 24 bins at the least,
# and 116 for a million rows. Each is exact to degree 9.
_BINS_A_DOUBLING, _LEAST_BINS, _NODES_A_BIN = 8, 24, 5
# Multiples of those bins to try in turn, since a narrow component needs more. The later ones must
# still leave no more than this share of the rows.
_FINER, _MOST_FINER = (1, 8, 40), 0.1
# In log density, at a start. A likelihood that is rougher there may have modes that nodes lack.
_ROUGH_AT_A_START = 0.05
# The sd of the stand-in's error in log density, over √coordinates, at an ESS of 2,000. Spread over
# the coordinates, it moves a mean by 0.0005 sds, and all in one of 100 by a quarter of its MCSE.
_TOLERANCE, _AT_ESS = 5e-4, 2000
# Rows × kept rows over coordinates², at which a logistic regression's error is 0.4 of that.
_KEPT = 8e6
# Multiples of that to try in turn, since a shape or a dispersion has larger third-order terms.
_MORE = np.array([1, 6])
# A sample must be no more than this share of the rows, to repay two Hessians over all of them.
_MOST_KEPT = 1 / 3
# Each quadratic leads towards the mode, where the next is taken, until one is within so many sds.
_MOST_CENTRES, _NEAR_THE_MODE = 3, 0.3
# In sds. Further out, the quadratic could outgrow the likelihood's own fall.
_REACH = 100.0
# Draws that all rows confirm: those of greatest weight, and twice as many typical ones.
_HEAVIEST = 6
# A stored likelihood is fitted up to this many times as far out as the draws. There nodes must be
# within what a sum over a million rows loses, in log density.
_STRETCH, _ROUNDING = 4.0, 1e-6


@dataclass(frozen=True, slots=True)
class StandIn:
    target: Target
    starts: Array
    share: float
    """Of the rows, and so of the cost."""

    def confirmed(self, found: Posterior, whole: Target, goal: Goal) -> Posterior | None:
        """`found` was drawn from this stand-in; None unless it is the posterior `whole` too."""
        weights, count = found.weights, 2 * _HEAVIEST
        typical = weights.cumsum().searchsorted((np.arange(count) + 0.5) / count)
        points = found.points[np.append(weights.argpartition(-_HEAVIEST)[-_HEAVIEST:], typical)]
        errors = whole.expand(points).value - self.target.expand(points).value
        if not errors.std() < _TOLERANCE * np.sqrt(points.shape[1] * _AT_ESS / goal.min_ess):
            return None
        return replace(
            found,
            log_evidence=found.log_evidence + errors[_HEAVIEST:].mean(),
            log_evidence_error=np.hypot(found.log_evidence_error, errors.std() / np.sqrt(count)),
        )


def stand_ins(model: Model, whole: Target, starts: Array, min_ess: float) -> Iterator[StandIn]:
    """The cheapest first. None if the rows are few already, or each one makes a corner."""
    if not isinstance(whole, Sum):
        return
    kernel = next((part for part in whole.parts if isinstance(part, Likelihood)), None)
    if kernel is None or kernel.family.rounded(1.0) is not None:
        return
    if any(_takes_nodes(kernel, term) for term in kernel.terms):
        yield from _by_quadrature(kernel, whole, starts)
    elif kernel.thinned is not None:
        kept = max(_KEPT * starts.shape[1] ** 2 / kernel.rows * min_ess / _AT_ESS, ROUGH_ROWS)
        shares = [share for share in _MORE * (kept / kernel.rows) if share <= _MOST_KEPT]
        yield from _by_sampling(model, kernel, whole, starts, shares) if shares else ()


def on_nodes(kernel: Target, points: Array) -> Target:
    """A long likelihood's fine quadrature, if that equals it to rounding around these draws."""
    if not (isinstance(kernel, Likelihood) and kernel.is_long):
        return kernel
    few = _quadrature(kernel, _FINER[1])
    if few.rows > _MOST_FINER * kernel.rows:
        return kernel
    centre = points.mean(axis=0)
    far = centre + _STRETCH * (points[: 2 * _HEAVIEST] - centre)
    exact, rough = kernel.expand(far).value, few.expand(far).value
    return few if np.allclose(rough, exact, rtol=0, atol=_ROUNDING) else kernel


def _by_sampling(
    model: Model, kernel: Likelihood, whole: Sum, starts: Array, shares: list[float]
) -> Iterator[StandIn]:
    assert kernel.thinned is not None
    if (mode := _only_mode(model, _with_kernel(whole, kernel, kernel.thinned), starts)) is None:
        return
    # A pilot fit to all the rows may have left a start that is nearer.
    nearest = np.vstack((mode.point, starts[:1]))
    centre = nearest[whole.expand(nearest).value.argmax(), None]
    covariance, sds = mode.covariance, np.sqrt(mode.covariance[0].diagonal())
    for share in shares:
        few = replace(kernel, terms=[_sampled(kernel, t, covariance, share) for t in kernel.terms])
        for _ in range(_MOST_CENTRES):
            target = _with_kernel(whole, kernel, Corrected.at(centre, kernel, few, _REACH * sds))
            mode = maximise(target, centre, model.region, precision=1e-3)
            if not mode.converged[0] or mode.held.any():
                return
            step, centre = mode.point - centre, mode.point
            if np.mean((step / sds) ** 2) < _NEAR_THE_MODE**2:
                break
        yield StandIn(target, centre, few.rows / kernel.rows)


def _only_mode(model: Model, rough: Target, starts: Array) -> Optimum | None:
    modes = maximise(rough, starts, model.region, np.zeros(len(starts), np.intp), precision=0.02)
    best = modes.take(modes.value.argmax(axis=0, keepdims=True))
    gaps = np.abs(modes.point - best.point)[modes.converged]
    is_alone = best.converged[0] and (gaps <= np.sqrt(best.covariance[0].diagonal())).all()
    return best if is_alone else None


def _with_kernel(whole: Sum, kernel: Target, other: Target) -> Sum:
    return replace(whole, parts=[other if part is kernel else part for part in whole.parts])


def _takes_nodes(kernel: Likelihood, term: Term) -> bool:
    return kernel.can_bin(term) and len(term) >= (
        _WORTH_NODES if term.kind == "exact" else _TAILS_WORTH_NODES
    )


def _by_quadrature(kernel: Likelihood, whole: Sum, starts: Array) -> Iterator[StandIn]:
    exact = kernel.expand(starts).value
    for fineness in _FINER:
        few = _quadrature(kernel, fineness)
        if fineness > 1 and few.rows > _MOST_FINER * kernel.rows:
            return
        if np.allclose(few.expand(starts).value, exact, rtol=1e-6, atol=_ROUGH_AT_A_START):
            yield StandIn(_with_kernel(whole, kernel, few), starts, few.rows / kernel.rows)


def _quadrature(kernel: Likelihood, fineness: int) -> Likelihood:
    terms = [_at_nodes(t, fineness) if _takes_nodes(kernel, t) else t for t in kernel.terms]
    return replace(kernel, terms=terms)


def _at_nodes(term: Term, fineness: int) -> Term:
    bins = fineness * max(int(_BINS_A_DOUBLING * np.log2(len(term) / 40)), _LEAST_BINS)
    return Term(term.kind, *gauss_rule(term.y[0], term.weights[0], bins, _NODES_A_BIN))


def _sampled(kernel: Likelihood, term: Term, covariance: Array, share: float) -> Term:
    """A systematic sample of about that `share`, weighted to stand for all.

    A row's third-order term grows as its weight times its leverage^1.5, and so does its chance.
    """
    if len(term) * share < 1 or len(term) <= ROUGH_ROWS:
        return term
    leverage = np.zeros((1, len(term)))
    for own in kernel.arguments.regressions:
        assert own.design is not None
        leverage += term.designs[own.design].quadratic_forms(covariance[:, own.inputs, own.inputs])
    sizes = np.abs(term.weights[0]) * (leverage[0] + (leverage.mean() or 1.0) / 2) ** 1.5
    chances = np.minimum(sizes * (max(len(term) * share, ROUGH_ROWS / 2) / sizes.sum()), 1)
    # In the table's order a sample could fall in step with a period, such as the days of a week.
    order = np.random.default_rng(0).permutation(len(term))
    rows = np.sort(order[np.diff(np.floor(chances[order].cumsum()), prepend=0) > 0])
    return replace(term.take(rows), weights=term.weights[:, rows] / chances[rows], places=None)
