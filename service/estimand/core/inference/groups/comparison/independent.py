"""Groups that were fitted apart, gathered for comparison as their posteriors are found."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from estimand.core.engines.draws import Draws
from estimand.core.engines.sampling.lattice import lattice_size, shifted_lattices
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.conjugate.law import Law
from estimand.core.inference.conjugate.laws import BetaLaw, GammaLaw
from estimand.core.inference.groups.comparison.comparing import (
    GroupDraws,
    KnownMoments,
    check_baseline,
    compare,
    parameter_that_is,
    quantity_to_compare,
)
from estimand.core.inference.groups.comparison.maxima import IndependentMaximum
from estimand.core.inference.groups.comparison.sources import (
    DrawSource,
    Inverted,
    Resampled,
    exact_source,
    stratified,
)
from estimand.core.inference.posterior.moments import DRAWS_FOR_TAILS, FarTails
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import GroupsProblem
from estimand.core.results.groups import Comparison

_RUNS, _LEAST_ESS = 8, 2_000  # enough runs to measure an error, and draws for two decimals
# Exact posteriors get a finer lattice while they are this few.
_FEW, _FINE_ESS = 50, 8_000
# Plain draws, where quantiles are not known: for one group, and for all together.
_DRAWS_EACH, _DRAWS_IN_ALL = 500_000, 20_000_000
# The best falls short of all the 25 highest medians with probability 2⁻²⁵.
_HIGHEST, _NO_CHANCE = 25, 1e-8


class IndependentGroups:
    def __init__(
        self,
        request: GroupsProblem,
        model: Model,
        labels: Sequence[str],
        all_exact: bool,
        rng: np.random.Generator,
    ) -> None:
        assert request.compare is not None
        check_baseline(request, labels)
        self._request, self._compare = request, request.compare
        self._labels, self._rng = labels, rng
        quantity = quantity_to_compare(model, request.compare)
        self._bounded = bool(np.ptp(quantity.links[0].range) < np.inf)
        self.needs_far_tails = not (self._bounded or parameter_that_is(quantity, model))
        fine = all_exact and len(labels) <= _FEW
        wanted = max(request.problem.min_ess, _FINE_ESS if fine else _LEAST_ESS)
        self._length = lattice_size(wanted / _RUNS)
        self._runs = max(_RUNS, math.ceil(wanted / self._length))
        self._sources: list[DrawSource] = []
        self._far_shapes = np.zeros((2, len(labels)))
        self._source_of, self._place = np.full((2, len(labels)), -1)

    def add_exact(self, groups: Index, exact: ExactPosterior) -> None:
        quantity = quantity_to_compare(exact.model, self._compare)
        affordable = min(_DRAWS_EACH, _DRAWS_IN_ALL // len(self._labels))
        spare = max(affordable // (self._runs * self._length), 1)
        self._add(groups, exact_source(exact, quantity, self._rng, spare))
        proper = np.flatnonzero(exact.proper)
        if self.needs_far_tails and proper.size:
            points = np.array(
                [exact.points(self._rng, DRAWS_FOR_TAILS, g) for g in proper.tolist()]
            )
            tails = FarTails(exact.model, proper, points.mean(axis=1), points.std(axis=1))
            self._far_shapes[:, groups[proper]] = tails.shapes_of(quantity)[..., 0]

    def add_sampled(
        self, groups: Index, model: Model, samples: Sequence[tuple[Array, Draws]]
    ) -> None:
        """`model` stacks these groups, and `samples` has the points and weights of each."""
        quantity, shape = quantity_to_compare(model, self._compare), (self._runs, self._length)
        strata = [
            stratified(quantity.values(points)[:, 0], draws, shape, self._rng)
            for points, draws in samples
        ]
        self._add(groups, Resampled(np.array(strata)))
        if self.needs_far_tails:
            each = [FarTails.of(model, points, draws.weights) for points, draws in samples]
            means, sds = np.vstack([own.mean for own in each]), np.vstack([own.sd for own in each])
            tails = FarTails(model, np.arange(len(groups)), means, sds)
            self._far_shapes[:, groups] = tails.shapes_of(quantity)[..., 0]

    def _add(self, groups: Index, source: DrawSource) -> None:
        self._source_of[groups], self._place[groups] = len(self._sources), range(len(groups))
        self._sources.append(source)

    def compared(self, answered: Index) -> dict[str, Comparison]:
        """Among the groups that have an answer."""
        if not answered.size:
            return {}
        count = self._runs * self._length
        known = self._known_moments(answered)
        draws = GroupDraws(
            labels=[self._labels[group] for group in answered.tolist()],
            draw=lambda chosen: self._draw(answered[chosen]),
            draws=Draws(np.full(count, 1 / count), self._runs, "lattices"),
            maximum=IndependentMaximum(self._runs, self._rng),
            has_moments=self._bounded or bool(known and np.isfinite(known.variance).all()),
            far_shapes=self._far_shapes[:, answered],
            known=known,
        )
        return compare(draws, self._request)

    def _draw(self, groups: Index) -> Array:
        """The baseline takes a lattice's other dimension, so it pairs evenly with any group."""
        lattices = shifted_lattices(self._length, len(groups) * self._runs, 2, self._rng)
        levels = lattices[int(self._labels[groups[0]] == self._compare.baseline)]
        levels = levels.reshape(len(groups), self._runs, self._length)
        values, sources = np.empty_like(levels), self._source_of[groups]
        for source in np.unique(sources):
            own = sources == source
            values[own] = self._sources[source].at(self._place[groups[own]], levels[own])
        return values.reshape(len(groups), -1)

    def _known_moments(self, answered: Index) -> KnownMoments | None:
        laws = [s.law for s in self._sources if isinstance(s, Inverted) and s.quantity is None]
        if len(laws) < len(self._sources):
            return None
        entry = np.cumsum([0, *(law.size for law in laws)])[self._source_of] + self._place

        def gather(summary: Callable[[Law], Array]) -> Array:
            return np.concatenate([summary(law) for law in laws])[entry[answered]]

        hopeless = np.zeros(len(answered), dtype=bool)
        if len(answered) > _FEW:
            sign = 1.0 if self._compare.goal == "max" else -1.0
            medians = sign * gather(lambda law: law.quantile(0.5))
            reach = sign * gather(lambda law: law.quantile(0.5 + sign * (0.5 - _NO_CHANCE)))
            hopeless = reach < np.sort(medians)[-_HIGHEST]
        reciprocal = None
        if self._compare.baseline is not None:
            baseline = self._labels.index(self._compare.baseline)
            if baseline in answered:
                law = laws[self._source_of[baseline]].take(self._place[baseline])
                reciprocal = _reciprocal_moments(law)
        mean, sd = gather(lambda law: law.mean()), gather(lambda law: law.sd())
        return KnownMoments(mean, sd * sd, reciprocal, hopeless)


def _reciprocal_moments(law: Law) -> tuple[float, float] | None:
    """The mean and variance of 1 / X; NaN or inf where there is none."""
    if isinstance(law, GammaLaw) and abs(law.power) == 1:
        return float(law.raised(-1).mean()), float(law.raised(-1).sd() ** 2)
    if not isinstance(law, BetaLaw):
        return None
    a, b = float(law.alpha), float(law.beta)
    mean = (a + b - 1) / (a - 1) if a > 1 else math.inf
    return mean, mean * b / ((a - 1) * (a - 2)) if a > 2 else math.inf
