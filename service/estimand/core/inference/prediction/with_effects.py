"""Predictions at a maximum with random effects: a known level's are added, a new one's averaged.

A row's *inputs* are the family's arguments and, last, the variance τ² that new levels add to the
first of them. An interval is a function's range over the rim of the inputs' confidence ellipsoid:
at the ends of its axes, and where the changes along those say that it is lowest and highest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.engines.quantity import Quantity
from estimand.core.expressions.features import mean_feature
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import LOG_SD
from estimand.core.inference.intervals.estimates import estimate
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.multilevel.effects import Contrasts, EffectsBelief
from estimand.core.inference.prediction.at_maximum import past_edges
from estimand.core.inference.prediction.forecaster import Band, Forecaster
from estimand.core.inference.prediction.normal_arguments import mixed_quantiles
from estimand.core.inference.prediction.predictive import PredictiveMixture
from estimand.core.model.new_rows import NewRows
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOGIT, Link
from estimand.core.parameters.layout import EDGE

# A new level's effect is averaged over an even grid this many sds wide on each side. That holds a
# mean under a log link, whose weight lies τ sds out, to five digits up to τ = 4.
_REACH = 8.5
# A smooth mean needs a step of a quarter of an sd; a tail may need one as fine as the rows' spread.
_FEWEST_NODES, _MOST_NODES = 69, 2001
# Stands for an infinite change, as in the logit of a chance that reaches 0.
_LEAP = 1e6
EFFORT = 10 * _FEWEST_NODES
"""Nodes at about ten sets of inputs."""

Function = Callable[[Array], Array]
"""From inputs (cases, S + 1), and the x or q that is built in, to values (cases, m)."""


@dataclass(frozen=True, slots=True)
class _NewVariance:
    """τ² of each row."""

    estimate: Array
    widened: Array
    """The cautious one, times t² on each factor's levels."""
    errors: Array
    """(rows, k), times t likewise."""


def _steps_off_edges(fit: Fit, point: Array) -> Array:
    """A family's parameter that is on a bound has no error: the steps to each one's other limit."""
    model = fit.model
    is_own = [own.role not in ("effect_sd", "effect_correlation") for own in model.owners]
    axes = np.eye(len(point))[fit.on_bound[0] & is_own]
    if not len(axes):
        return axes
    found = estimate(fit, Quantity.linear(axes))
    (low, high), at = np.clip([found.low[0], found.high[0]], -EDGE, EDGE), axes @ point
    return axes * np.nan_to_num(np.where(high - at > at - low, high, low) - at)[:, None]


@dataclass(frozen=True)
class WithEffects(Forecaster):
    belief: EffectsBelief
    edge_steps: Array
    """(edges, k), from `_steps_off_edges`. Intervals hold the values at each of these too."""

    @staticmethod
    def of(rows: NewRows, fit: Fit) -> "WithEffects":
        point = past_edges(fit)[0]
        return WithEffects(rows, replace(fit.effects, point=point), _steps_off_edges(fit, point))

    @property
    def effort(self) -> int:
        return EFFORT + len(self.belief.rest_covariance)

    def mean(self) -> Band:
        feature = mean_feature(self.family)

        def mean(inputs: Array) -> Array:
            mixture = self._mixture(inputs, _FEWEST_NODES)
            return (feature.value(*mixture.arguments) @ mixture.weights)[:, None]

        return self._band(mean, feature.link)

    def cdf(self, x: Array) -> Band:
        return self._band(lambda inputs: self._mixture(inputs).cdf(x), LOGIT)

    def quantiles(self, q: Array) -> Band:
        link = self.family.transform
        return self._band(lambda inputs: self._mixture(inputs).quantile(q), link)

    def probabilities(self) -> Band:
        labels = np.arange(float(len(self.family.labels)))
        # A category whose cuts have crossed has no chance.
        return self._band(lambda at: np.nan_to_num(self._mixture(at).density(labels)), LOGIT)

    def density(self, x: Array) -> Array:
        return self._mixture(self._inputs).density(x)[None]

    def interval(self) -> Array:
        """The first argument is normal, and so wide that its own interval is the t interval."""
        covariances = self._widened[:, :-1, :-1].copy()
        covariances[:, 0, 0] += self._new.widened
        covariances /= special.ndtri(self.tails[0]) ** 2
        means, floors = self._inputs[:, None, :-1], self.rows.model.arguments.floors
        own = means, covariances[:, None], np.ones((1, 1))
        return mixed_quantiles(self.family, *own, floors, self.tails)[None]

    @cached_property
    def _known(self) -> Contrasts:
        return self.belief.of_known(self.rows.levels)

    @cached_property
    def _new(self) -> _NewVariance:
        variance, widened = np.zeros((2, len(self.rows)))
        errors = np.zeros((len(self.rows), len(self.belief.point)))
        for population, own in zip(self.belief.populations, self.rows.levels, strict=True):
            z = population.orthonormal(own.columns) * (own.among(population.labels) < 0)
            t = special.stdtrit(max(len(population.labels) - 1, 1), self.tails[1])
            variance += (z * (population.covariance @ z)).sum(axis=0)
            widened += t**2 * (z * (population.cautious @ z)).sum(axis=0)
            errors += t * np.einsum("in,jn,ijk->nk", z, z, population.covariance_errors)
        return _NewVariance(np.maximum(variance, 0), widened, errors)

    @cached_property
    def _inputs(self) -> Array:
        """(rows, S + 1)."""
        arguments = self.rows.affine_maps @ np.append(self.belief.point, 1)
        arguments[:, 0] += self._known.mode
        return np.column_stack([arguments, self._new.estimate])

    @cached_property
    def _widened(self) -> Array:
        """The inputs' covariance (rows, S + 1, S + 1), so widened that an interval is ± 1 error."""
        belief, tail = self.belief, float(self.tails[0])
        errors = self.rows.affine_maps[..., :-1] @ belief.errors
        errors[:, 0] += self._known.errors
        errors *= belief.multipliers(errors[:, 0], tail)[:, None]
        errors = np.concatenate([errors, self._new.errors[:, None]], axis=1)
        covariance = errors @ errors.mT
        covariance[:, 0, 0] += self._known.variance * belief.residual_multiplier(tail) ** 2
        return covariance

    def _band(self, function: Function, link: Link) -> Band:
        axes = self._axes
        scale = IDENTITY if self.family.support.integer and link is self.family.transform else link
        value = function(self._inputs)
        probes = np.array([[function(self._moved(sign * a)) for a in axes] for sign in (1, -1)])
        changes = scale.to_coordinate(probes) - scale.to_coordinate(value)
        changes = np.nan_to_num(changes, posinf=_LEAP, neginf=-_LEAP)
        reached = [value, *probes.reshape(-1, *value.shape)]
        for step in self.edge_steps:
            moves = np.pad(self.rows.affine_maps[..., :-1] @ step, ((0, 0), (0, 1)))
            reached.append(function(self._inputs + moves))
        for gains in (changes, -changes):
            # Each end has its own direction, since an inner category's chance falls on both sides.
            signs = np.where(gains[0] >= gains[1], 1, -1)
            gradient = signs * np.maximum(gains.max(axis=0), 0)
            direction = np.nan_to_num(gradient / np.linalg.norm(gradient, axis=0))
            steps = np.einsum("anm,ans->mns", direction, axes)
            ends = [function(self._moved(step))[:, m] for m, step in enumerate(steps)]
            reached.append(np.column_stack(ends))
        interval = np.stack([np.fmin.reduce(reached), np.fmax.reduce(reached)], axis=-1)
        return Band(value[None], interval[None])

    def _moved(self, step: Array) -> Array:
        """The inputs after a step. An inflation takes it on the scale of a probability, where the
        likelihood is nearly quadratic: one that may be 0 has a vast error in its logit."""
        moved = self._inputs + step
        for j, parameter in enumerate(self.family.parameters):
            if parameter.role == "inflation":
                p = special.expit(self._inputs[:, j])
                chance = np.clip(p + p * (1 - p) * step[:, j], 0, 1)
                moved[:, j] = np.clip(special.logit(chance), -EDGE, EDGE)
        return moved

    @cached_property
    def _axes(self) -> Array:
        """Uncorrelated steps to the rim, (axes, rows, S + 1), each as near as may be to one input.

        An input that moved alone would leave the ellipsoid, and could carry one cut past the next.
        """
        errors = np.sqrt(self._widened.diagonal(axis1=1, axis2=2))
        correlations = np.nan_to_num(self._widened / (errors[:, None] * errors[..., None]))
        sizes, vectors = np.linalg.eigh(correlations)
        root = (vectors * np.sqrt(np.maximum(sizes, 0))[:, None]) @ vectors.mT
        is_used = (errors != 0).max(axis=0)
        is_used[0] = True
        return (root * errors[:, None]).swapaxes(0, 1)[is_used]

    def _mixture(self, inputs: Array, count: int | None = None) -> PredictiveMixture:
        """Over a new level's effects."""
        *arguments, variance = inputs.T[..., None]
        floors, variance = self.rows.model.arguments.floors, np.maximum(variance, 0)
        arguments[: len(floors)] = map(np.maximum, arguments, floors)
        if self.family.gaussian:
            arguments[LOG_SD] = np.logaddexp(2 * arguments[LOG_SD], np.log(variance)) / 2
        if self.family.gaussian or not variance.any():
            return PredictiveMixture(self.family, arguments, np.ones(1))
        nodes = np.linspace(-_REACH, _REACH, count or self._node_count)
        weights = np.exp(-(nodes**2) / 2)
        arguments[0] = arguments[0] + np.sqrt(variance) * nodes
        return PredictiveMixture(self.family, arguments, weights / weights.sum())

    @cached_property
    def _node_count(self) -> int:
        """A step of the rows' own spread, where they are two sds up: counts are sharpest there."""
        first, *others, variance = self._inputs.T
        sd = np.sqrt(variance)
        fitted = [Distribution(self.family, [first + 2 * sd + h, *others]) for h in (0, 1e-3)]
        spread = 1e-3 * fitted[0].sd() / np.abs(fitted[1].mean() - fitted[0].mean())
        spread = np.fmin(spread, self.family.resolutions(first, *others)[0])
        wanted = np.fmax.reduce(2 * _REACH * sd / spread, initial=_FEWEST_NODES)
        return int(min(wanted, _MOST_NODES))
