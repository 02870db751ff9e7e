"""From draws of each group's quantity to its `Comparison`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.summaries import (
    NEGLIGIBLE_MASS,
    summarise,
    within_tails,
    without_strays,
)
from estimand.core.engines.diagnostics.tails import NO_MEAN, tail_shape
from estimand.core.engines.draws import Draws, DrawSummary
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.expressions.derived import quantity_of
from estimand.core.inference.groups.comparison.maxima import RunningMaximum
from estimand.core.inference.groups.include import trimmed
from estimand.core.inference.posterior.marginals import marginals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, blocks
from estimand.core.problem import Compare, GroupsProblem
from estimand.core.results.groups import Comparison

_VALUES_AT_ONCE = 2**18  # bounds the memory, whatever the number of groups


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
class GroupDraws:
    """The compared quantity in each group, drawn for a few groups at a time."""

    labels: Sequence[str]
    draw: Callable[[Index], Array]
    """The quantity, for some of the groups: (groups, N). Each group is asked for once."""
    draws: Draws
    maximum: RunningMaximum
    has_moments: bool
    """The quantity is known to have them all, so that its tails need no judging."""
    far_shapes: Array
    """The Pareto shapes of its lower and upper tails, past the reach of draws: (2, groups)."""
    known: KnownMoments | None = None


def check_baseline(request: GroupsProblem, labels: Sequence[str]) -> None:
    baseline = request.compare.baseline if request.compare else None
    if baseline is not None and baseline not in labels:
        raise unknown_name(("compare", "baseline"), "group", baseline, labels)


def quantity_to_compare(model: Model, request: Compare) -> Quantity:
    """An expression, or the name of an entry of `derived`."""
    if (text := model.problem.derived.get(request.quantity)) is not None:
        return quantity_of(model, "compared", text, ("derived", request.quantity))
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


def compare(compared: GroupDraws, request: GroupsProblem) -> dict[str, Comparison]:
    by_run = _ByRun(compared, request)
    for groups in by_run.batches():
        by_run.add(groups)
    return by_run.comparisons()


class _ByRun:
    """Each group's figures in each run. Scores are the values, signed so that more is better."""

    def __init__(self, compared: GroupDraws, request: GroupsProblem) -> None:
        assert request.compare is not None
        self._compared, self._request, labels = compared, request, compared.labels
        self._sign = 1.0 if request.compare.goal == "max" else -1.0
        weights = compared.draws.weights.reshape(compared.draws.runs, -1)
        self._shares = weights.sum(axis=1)
        self._weights = weights / self._shares[:, None]
        self._mean_scores, self._beats = np.zeros((2, len(labels), compared.draws.runs))
        # Whether the bad tail, and the good, is too heavy to have a mean.
        self._heavy = compared.far_shapes[:: int(self._sign)] > NO_MEAN
        self._gaps: dict[int, dict[str, Any]] = {}
        name = request.compare.baseline
        self._baseline = labels.index(name) if name in labels else None
        self._baseline_values: Array = np.empty(0)
        if compared.known is not None:
            self._mean_scores[:] = self._sign * compared.known.mean[:, None]

    def batches(self) -> list[Index]:
        """The groups that need draws, the baseline first and alone."""
        compared, baseline = self._compared, self._baseline
        needed = np.arange(len(compared.labels)) != baseline
        if baseline is None and compared.known is not None and compared.has_moments:
            needed = ~compared.known.hopeless
        others = np.flatnonzero(needed)
        found = [others[part] for part in blocks(len(others), self._weights.size, _VALUES_AT_ONCE)]
        return found if baseline is None else [np.array([baseline]), *found]

    def add(self, groups: Index) -> None:
        compared, values = self._compared, _defined(self._compared, groups)
        scores = self._sign * values.reshape(len(groups), *self._weights.shape)
        compared.maximum.add(groups, scores)
        self._mean_scores[groups] = np.vecdot(scores, self._weights)
        if not compared.has_moments:
            self._heavy[:, groups] |= _without_mean(self._sign * values, compared.draws.weights)
        if groups[0] == self._baseline:
            self._baseline_values = values
        elif self._baseline is not None:
            against = self._sign * self._baseline_values.reshape(self._weights.shape)
            self._beats[groups] = compared.maximum.beats(scores, against)
            self._summarise_gaps(groups, values, self._baseline)

    def _summarise_gaps(self, groups: Index, values: Array, baseline: int) -> None:
        """One summary holds each group's difference from the baseline, and then each one's lift."""
        compared, problem, count = self._compared, self._request.problem, len(groups)
        differences = values - self._baseline_values
        both = np.concatenate((differences, differences / np.abs(self._baseline_values)))
        is_light = np.repeat([compared.has_moments, False], count)
        gaps = summarise(both.T, compared.draws, problem.level, problem.quantiles, is_light)
        shapes = compared.far_shapes.max(axis=0)
        own = shapes[groups]
        gaps = within_tails(gaps, np.concatenate((np.maximum(own, shapes[baseline]), own)))
        if compared.known is not None:
            _make_exact(gaps, compared.known, groups, baseline)
        found = [trimmed(marginal, self._request.include) for marginal in marginals(gaps)]
        for place, group in enumerate(groups.tolist()):
            self._gaps[group] = {"difference": found[place], "lift": found[count + place]}

    def comparisons(self) -> dict[str, Comparison]:
        labels, (bad_tail, good_tail) = self._compared.labels, self._heavy
        largest = self._compared.maximum.largest(len(labels))
        losses = np.maximum(largest.expected_best - self._mean_scores, 0)
        # |best − this| is unbounded by this group's bad tail, or by any other's good one.
        losses[bad_tail | (good_tail.sum() > good_tail)] = np.nan
        if len(labels) == 1:
            losses[:] = 0
        figures = (_with_errors(f, self._shares) for f in (largest.chances, losses, self._beats))
        return {
            label: _comparison(best, loss, beats, self._gaps.get(group, {}))
            for group, (label, best, loss, beats) in enumerate(zip(labels, *figures, strict=True))
        }


def _comparison(
    best: list[float], loss: list[float], beats: list[float], gaps: dict[str, Any]
) -> Comparison:
    """Each figure is a value and its error."""
    return Comparison(
        probability_best=min(best[0], 1.0),
        probability_best_mcse=best[1],
        expected_loss=loss[0],
        expected_loss_mcse=loss[1],
        probability_beats_baseline=min(beats[0], 1.0) if gaps else None,
        probability_beats_baseline_mcse=beats[1] if gaps else None,
        **gaps,
    )


def _defined(compared: GroupDraws, groups: Index) -> Array:
    """The groups' draws. Where those without a value weigh nothing, a typical one stands in."""
    values, weights = compared.draw(groups), compared.draws.weights
    work.COMPARISON.charge(values.size)
    if np.isfinite(values.sum()):
        return values
    values, missing = without_strays(values, weights)
    if missing.max() > NEGLIGIBLE_MASS:
        label = compared.labels[groups[missing.argmax()]]
        message = (
            f"has no value for part of the posterior of group {label!r}; compare one that always "
            "has, such as a parameter or quantile(0.5)"
        )
        raise InvalidRequest(("compare", "quantity"), message)
    return values


def _without_mean(values: Array, weights: Array) -> Mask:
    """Whether the lower tail, and the upper, is too heavy to have a mean: (2, groups)."""
    ranking = RankedDraws.of(values, weights)
    median, sides = ranking.quantiles(np.array([0.5]))[:, 0], np.eye(2, dtype=bool)
    shapes = [tail_shape(ranking, median, np.tile(side, (len(values), 1))) for side in sides]
    return (np.array(shapes) > NO_MEAN) | np.isinf(ranking.values[:, [0, -1]].T)


def _make_exact(gaps: DrawSummary, known: KnownMoments, groups: Index, baseline: int) -> None:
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
