"""From draws of each group's quantity to its `Comparison`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.core.engines.diagnostics.ranking import Ranking
from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.diagnostics.tails import tail_shape
from estimand.core.engines.draws import Draws, Summary
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.expressions.derived import quantity_of
from estimand.core.inference.groups.comparison.contests import Contest
from estimand.core.inference.groups.include import trimmed
from estimand.core.inference.posterior.marginals import marginals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, blocks
from estimand.core.problem import Compare, GroupsProblem
from estimand.core.results.groups import Comparison

_VALUES_AT_ONCE = 2**18
_NEGLIGIBLE = 1e-5
_NO_MEAN = 0.8


@dataclass(frozen=True, slots=True)
class KnownMoments:
    """The exact mean and variance of each independent group's quantity."""

    mean: Array
    variance: Array
    reciprocal: tuple[float, float] | None
    """Those of 1 / the baseline's, where a formula gives them."""
    hopeless: Mask
    """Groups with no chance of being best. Without a baseline they need no draws."""


@dataclass(frozen=True, slots=True)
class Field:
    """The groups that are compared."""

    labels: Sequence[str]
    draw: Callable[[Index], Array]
    """The quantity, for some of the groups: (groups, N). Each group is asked for once."""
    draws: Draws
    contest: Contest
    has_moments: bool
    """The quantity is known to have them all, so that its tails need no judging."""
    known: KnownMoments | None = None


def check_baseline(request: GroupsProblem, labels: Sequence[str]) -> None:
    baseline = request.compare.baseline if request.compare else None
    if baseline is not None and baseline not in labels:
        raise unknown_name(("compare", "baseline"), "group", baseline, labels)


def quantity_to_compare(model: Model, request: Compare) -> Quantity:
    return quantity_of(model, "compared", request.quantity, ("compare", "quantity"))


def parameter_that_is(quantity: Quantity, model: Model) -> str | None:
    """The name of the parameter that a quantity equals, as mean() equals a binomial's p."""
    own = model.parameters
    if quantity.function is not None or quantity.shift.size != 1:
        return None
    same = (own.matrix == quantity.matrix).all(axis=(1, 2)) & (own.shift == quantity.shift)[:, 0]
    alike = (
        i for i in np.flatnonzero(same).tolist() if type(own.links[i]) is type(quantity.links[0])
    )
    return next((own.names[i] for i in alike), None)


def compare(field: Field, request: GroupsProblem) -> dict[str, Comparison]:
    assert request.compare is not None
    labels, runs = field.labels, field.draws.runs
    sign = 1.0 if request.compare.goal == "max" else -1.0
    weights = field.draws.weights.reshape(runs, -1)
    shares = weights.sum(axis=1)
    weights = weights / shares[:, None]
    means, beats = np.zeros((2, len(labels), runs))
    heavy = np.zeros((2, len(labels)), dtype=bool)
    against: list[dict[str, Any]] = [{}] * len(labels)

    first = labels.index(request.compare.baseline) if request.compare.baseline in labels else None
    others = np.delete(np.arange(len(labels)), [] if first is None else first)
    if first is None and field.known is not None and field.has_moments:
        others, means[:] = others[~field.known.hopeless], sign * field.known.mean[:, None]
    batches = [others[block] for block in blocks(len(others), weights.size, _VALUES_AT_ONCE)]
    baseline = None
    for groups in batches if first is None else [np.array([first]), *batches]:
        values = _defined(field, groups)
        scores = sign * values.reshape(len(groups), runs, -1)
        field.contest.enter(groups, scores)
        means[groups] = np.vecdot(scores, weights)
        if not field.has_moments:
            heavy[:, groups] = _without_mean(sign * values, field.draws.weights)
        if baseline is not None:
            beats[groups] = field.contest.beats(scores, sign * baseline.reshape(runs, -1))
            gaps = _gaps(field, values, baseline, request)
            if field.known is not None and first is not None:
                _make_exact(gaps, field.known, groups, first)
            found = [trimmed(marginal, request.include) for marginal in marginals(gaps)]
            for group, difference, lift in zip(groups, found, found[len(groups) :], strict=False):
                against[group] = {"difference": difference, "lift": lift}
        elif first is not None:
            baseline = values

    outcome = field.contest.outcome(len(labels))
    losses = np.maximum(outcome.expected_best - means, 0)
    # |best − this| is unbounded by this group's bad tail, or by any other's good one.
    losses[heavy[0] | (heavy[1].sum() > heavy[1])] = np.nan
    if len(labels) == 1:
        losses[:] = 0
    best, loss, better = (_with_errors(part, shares) for part in (outcome.chances, losses, beats))
    return {
        label: Comparison(
            probability_best=min(best[i][0], 1.0),
            probability_best_mcse=best[i][1],
            expected_loss=loss[i][0],
            expected_loss_mcse=loss[i][1],
            probability_beats_baseline=min(better[i][0], 1.0) if against[i] else None,
            probability_beats_baseline_mcse=better[i][1] if against[i] else None,
            **against[i],
        )
        for i, label in enumerate(labels)
    }


def _defined(field: Field, groups: Index) -> Array:
    """The groups' draws. Where those without a value weigh nothing, a typical one stands in."""
    values, weights = field.draw(groups), field.draws.weights
    if np.isfinite(values.sum()):
        return values
    missing = np.isnan(values) @ weights
    if missing.max() > _NEGLIGIBLE:
        label = field.labels[groups[missing.argmax()]]
        message = (
            f"has no value for part of the posterior of group {label!r}; compare one that always "
            "has, such as a parameter or quantile(0.5)"
        )
        raise InvalidRequest(("compare", "quantity"), message)
    odd = ~np.isfinite(values)
    typical = values[np.arange(len(values)), (~odd * weights).argmax(axis=1), None]
    stray = np.isnan(values) | odd & ((odd @ weights < _NEGLIGIBLE)[:, None] | (weights == 0))
    return np.where(stray, typical, values)


def _without_mean(values: Array, weights: Array) -> Mask:
    """Whether the lower tail, and the upper, is too heavy to have a mean: (2, groups)."""
    ranking = Ranking.of(values, weights)
    median, sides = ranking.quantiles(np.array([0.5]))[:, 0], np.eye(2, dtype=bool)
    shapes = [tail_shape(ranking, median, np.tile(side, (len(values), 1))) for side in sides]
    return (np.array(shapes) > _NO_MEAN) | np.isinf(ranking.values[:, [0, -1]].T)


def _gaps(field: Field, values: Array, baseline: Array, request: GroupsProblem) -> Summary:
    """Of each group's difference from the baseline, and then of each one's lift."""
    differences = values - baseline
    both = np.concatenate((differences, differences / np.abs(baseline)))
    light = np.repeat([field.has_moments, False], len(values))
    return summarise(both.T, field.draws, request.problem.level, request.problem.quantiles, light)


def _make_exact(gaps: Summary, known: KnownMoments, groups: Index, baseline: int) -> None:
    """For independent X and R = 1 / B, Var XR = Var X Var R + Var X (E R)² + Var R (E X)²."""
    mean, variance, count = known.mean[groups], known.variance[groups], len(groups)
    gaps.mean[:count] = mean - known.mean[baseline]
    gaps.sd[:count] = np.sqrt(variance + known.variance[baseline])
    gaps.mcse[:count] = np.where(np.isfinite(gaps.mean[:count]), 0.0, np.nan)
    if known.reciprocal is not None:
        inverse, spread = known.reciprocal
        gaps.mean[count:] = mean * inverse - 1
        gaps.sd[count:] = np.sqrt(variance * (spread + inverse**2) + spread * mean**2)
        gaps.mcse[count:] = np.where(np.isfinite(gaps.mean[count:]), 0.0, np.nan)


def _with_errors(by_run: Array, shares: Array) -> list[list[float]]:
    """Each row's mean over runs that hold these `shares` of the weight, and its standard error."""
    mean = by_run @ shares
    excess = (by_run - mean[:, None]) * shares
    error = np.sqrt(np.vecdot(excess, excess) * len(shares) / (len(shares) - 1))
    return np.stack((mean, error), axis=1).tolist()
