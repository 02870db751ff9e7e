"""A posterior from a stored likelihood and new rows, and the checks that it must pass."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.sampling.ladder import sample
from estimand.core.engines.target import Expansion, Sum, Target
from estimand.core.errors import NotConverged
from estimand.core.inference.posterior.fewer_rows import stand_ins
from estimand.core.inference.posterior.goal import cost_of, goal_of
from estimand.core.inference.stored.approximating import carried_error
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, damaged, vector
from estimand.core.inference.stored.likelihood import StoredLikelihood
from estimand.core.inference.stored.rescaling import RescaledDensity
from estimand.core.inference.stored.resumed import Resumed, equation_names
from estimand.core.model.model import Model
from estimand.core.model.pilot_priors import RowMeasures
from estimand.core.numerics.arrays import Array, Index

MOST_ERROR = 0.2
"""In posterior sds: the estimated error at which a stored likelihood is no longer vouched for."""
# The shadow is a degree less accurate, so only this share of the move that it makes is the error.
_SHARE_OF_SHADOW = 0.5
# Sds inside the edge of the ball. If more than this share of the draws is further out than that,
# the edge is cutting the posterior short.
_RIM, _MOST_AT_RIM = 1.0, 0.02
# A polynomial's term costs about this share of a row.
_ROWS_A_TERM = 0.1
# Evaluations for each effective draw. Importance sampling takes 2 to 30, and HMC about 50.
_EVALUATIONS_A_DRAW = 100
_TOO_FAR = "the new rows pull the posterior past where it was checked"


@dataclass(frozen=True)
class Continued(Resumed):
    """Its likelihood is the stored one times that of its own rows."""

    belief: Part = field(kw_only=True)

    @staticmethod
    def of(model: Resumed, belief: Part) -> "Continued":
        return Continued(**{f.name: getattr(model, f.name) for f in fields(Resumed)}, belief=belief)

    @cached_property
    def stored(self) -> StoredLikelihood:
        return StoredLikelihood.read(self.belief, self)

    @property
    def new_kernel(self) -> Target:
        """Of its own rows alone."""
        return self.kernel_of_rows() if len(self.rows) else Sum([])

    @cached_property
    def kernel(self) -> Target:
        return Sum([self.stored, self.new_kernel])

    def as_stored(self) -> "Continued":
        """With the Jeffreys factor that the stored posterior had, if it had one."""
        if "tilt" not in self.belief:
            return self
        if len(self.prior.slopes) != 1:
            raise damaged((*BELIEF, "tilt"), "has no prior on slopes to belong to")
        tilt = vector(self.belief, "tilt", len(self.layout.parameters), BELIEF)
        prior = replace(self.prior, slopes=[replace(self.prior.slopes[0], tilt=tilt)])
        return replace(self, specification=replace(self.specification, prior=prior))

    @cached_property
    def guesses(self) -> Array:
        return self.stored.chart.to_points(np.zeros((1, self.layout.size)))[None]


@dataclass(frozen=True)
class StoredMeasures(RowMeasures):
    """For a `Continued` model, from what its belief kept of the earlier rows."""

    belief: Part

    def information(self, model: Model) -> tuple[Target, Array]:
        """With no tilt the mode may be far out, where the polynomial's curvature means little."""
        earlier = self.belief.get("tilt", np.zeros(len(model.frame.basis)))
        return model.kernel, earlier @ model.frame.basis

    def evenness(self, model: Model, equation: int, points: Array) -> Array:
        """It takes the rows themselves to measure, and a small batch would measure it badly."""
        name = equation_names(model.layout)[equation]
        return np.array([self.belief.get("evenness", {}).get(name, 1.0)], dtype=float)


@dataclass(slots=True)
class _Rationed:
    """A stored likelihood that is hard to sample is a poor one, and is refused in good time."""

    target: Target
    left: float

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        self.left -= len(points)
        if self.left < 0:
            raise NotConverged("it took too many evaluations")
        return self.target.expand(points, order, problems)


def sample_continued(
    model: Continued, derived: Sequence[Quantity], rng: np.random.Generator
) -> Posterior:
    """As `sample_model`; it refuses where the stored likelihood cannot be vouched for."""
    density = Sum([model.stored, model.new_kernel, model.log_prior_of_points])
    goal = replace(goal_of(model, derived), evidence=False)
    start, found = model.region.clip(model.guesses[0]), None
    for few in stand_ins(model, density, start, goal.min_ess):
        with suppress(NotConverged):
            drawn = _sampled(model, few.target, few.starts, goal, rng, few.share)
            if found := few.confirmed(drawn, density, goal):
                break
    found = found or _sampled(model, density, start, goal, rng)
    if len(model.rows):
        _vouch_for(model, found)
    return replace(found, log_evidence=np.nan, log_evidence_error=np.nan)


def _sampled(
    model: Continued,
    density: Target,
    start: Array,
    goal: Goal,
    rng: np.random.Generator,
    share_of_rows: float = 1.0,
) -> Posterior:
    stored, region = model.stored, model.region
    target, to_points = _without_funnel(model, density, start[0])
    if len(model.rows):
        # A sampler would spend its whole budget against the edge of the ball.
        start = maximise(target, start, region, precision=0.05, max_iterations=40).point
        if not _distances(stored, to_points(start))[0] < stored.radius - _RIM:
            raise _needs_all_rows(_TOO_FAR)
    cost = share_of_rows * cost_of(model) + _ROWS_A_TERM * len(stored.polynomial.gradient)
    rationed = _Rationed(target, _EVALUATIONS_A_DRAW * max(goal.min_ess, 2_000))
    try:
        found = sample(rationed, start, region, goal.through(to_points), rng, cost)
    except NotConverged:
        raise _needs_all_rows("the posterior that it gives could not be sampled") from None
    return replace(found, points=to_points(found.points))


def _without_funnel(
    model: Continued, target: Target, centre: Array
) -> tuple[Target, Callable[[Array], Array]]:
    """The density to sample, and the way back to points. Bounds and kinks must stay on axes."""
    rescaling, region = model.stored.chart.rescaling, model.region
    is_bounded = np.isfinite(region.lower[0]) | np.isfinite(region.upper[0])
    if rescaling is None or region.kinks is not None or is_bounded[rescaling.locations].any():
        return target, np.asarray
    to_points = replace(rescaling, origin=centre).inverse
    return RescaledDensity(target, to_points), to_points


def _vouch_for(model: Continued, found: Posterior) -> None:
    stored, weights = model.stored, found.weights
    if weights @ (_distances(stored, found.points) > stored.radius - _RIM) > _MOST_AT_RIM:
        raise _needs_all_rows(_TOO_FAR)
    chart = NamedChart.around(model, found.points, weights, stored.chart)
    own, shadow = stored.unguarded(found.points, 0)
    z, gaps = chart.to_standard(found.points), shadow.value - own.value
    error = np.hypot(_SHARE_OF_SHADOW * _move(z, weights, gaps), carried_error(stored, chart))
    if not error <= MOST_ERROR:
        raise _needs_all_rows(f"where the posterior now lies, it may be off by {error:.2g} sd")


def _move(z: Array, weights: Array, change: Array) -> float:
    """To first order, the most that a `change` of log density moves a mean or a log sd of z.

    A change of the sd counts twice, since the ends of an interval are two sds out.
    """
    tilt = weights * (change - weights @ change)
    return float(max(np.abs(tilt @ z).max(), np.abs(tilt @ z**2).max()))


def _distances(stored: StoredLikelihood, points: Array) -> Array:
    return np.linalg.norm(stored.chart.to_standard(points), axis=1)


def _needs_all_rows(cause: str) -> NotConverged:
    return NotConverged(
        f"The `fit` holds an approximation of its earlier rows, and {cause}. Send all the rows, "
        "without `fit`; if the data has shifted, consider leaving out the old ones."
    )
