"""Fit a `StoredLikelihood` to the likelihood of some rows, and of any that came before them."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.draws import Posterior
from estimand.core.engines.target import Expansion, Target
from estimand.core.inference.posterior.goal import cost_of
from estimand.core.inference.stored.chart import NamedChart
from estimand.core.inference.stored.likelihood import StoredLikelihood
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask, blocks
from estimand.core.numerics.polynomials import GradientFit, Polynomial, count_monomials

# A cubic is the first to show skew. The terms, and so the size of a fit, grow fast with the degree.
LEAST_DEGREE, MOST_DEGREE = 3, 8
# Terms in the gradient at the first degree tried. This keeps ten parameters at degree 4, which
# takes 20 KB and hundredths of a second.
_MOST_TERMS = 330
# While more than this many sds are left unexplained, a higher degree is tried, up to 45 KB.
_ROUGH, _MOST_COEFFICIENTS = 0.04, 3_003
# A polynomial that leaves fewer sds than this unexplained has no false peak.
_SMOOTH = 0.005
# Any other is probed at this many points, in the outermost 1.5 sds of the ball that it covers.
_PROBES, _MOST_SHRINKAGE = 8_000, 1.5
# In log density: a probe this far below the top holds no mass, and so does not matter.
_NEGLIGIBLE_FALL = 8.0
# In log density: a probe this far above the true likelihood is on a false peak.
_FALSE_RISE = 5.0
# In sds: the slope of a false peak begins about this far inside the nearest point found on it.
_CLEARANCE = 0.3
# Enough that least squares is well determined, and that points it has not seen can judge it.
_POINTS_PER_TERM, _SPARE_POINTS, _HELD_OUT = 3, 200, 200
# Evaluations × rows, past which a lower degree is used: about a second.
_WORK = 3e7
# Past √k, where the bulk is. A normal posterior has 1e-9 of its mass beyond.
_SDS_PAST_THE_BULK = 5.0
# Points are the draws, up to this much further out; and a share that fills the whole ball.
_STRETCH, _SHARE_IN_BALL = 1.6, 0.3
# A point's weight is (1 + fall / this)^−4, for its fall in log density beyond the bulk's. That lets
# the polynomial be rough, though still steep, where no posterior will ever lie.
_FALL = 3.0
# The shadow may be this many times further off than at 99% of the draws, and at least by 3.
_GAP_FACTOR, _LEAST_GAP = 3.0, 3.0


def approximate(
    model: Model,
    rows: Target,
    earlier: StoredLikelihood | None,
    found: Posterior,
    rng: np.random.Generator,
) -> StoredLikelihood:
    """Of `rows` + `earlier`, around the draws that were `found` from them."""
    like = None if earlier is None else earlier.chart
    chart = NamedChart.around(model, found.points, found.weights, like)
    fitter, degree = _Fitter(model, chart, rows, earlier, found, rng), _degree(model)
    best = fitter.of_degree(degree)
    while best.error > _ROUGH and degree < MOST_DEGREE:
        degree += 1
        if count_monomials(model.layout.size, degree) > _MOST_COEFFICIENTS:
            break
        finer = fitter.of_degree(degree)
        best = finer if finer.error < best.error else best
    if best.error > _SMOOTH:
        best = fitter.inside_false_peaks(best)
    carried = 0.0 if earlier is None else carried_error(earlier, chart)
    return replace(best, error=float(np.hypot(best.error, carried)))


def carried_error(earlier: StoredLikelihood, chart: NamedChart) -> float:
    """An error in the gradient moves a narrower posterior by fewer of its own sds."""
    narrowing = np.linalg.norm(np.linalg.solve(earlier.chart.root, chart.root), 2)
    return float(earlier.error * narrowing)


@dataclass(frozen=True, slots=True)
class _Fitter:
    model: Model
    chart: NamedChart
    rows: Target
    earlier: StoredLikelihood | None
    found: Posterior
    rng: np.random.Generator

    def of_degree(self, degree: int) -> StoredLikelihood:
        """Its `error` is that of this fit alone."""
        chart, size = self.chart, self.model.layout.size
        radius = float(np.sqrt(size) + _SDS_PAST_THE_BULK)
        z = self._design(_points_for(size, degree), radius)
        points = chart.to_points(z)
        own, shadow = self._totals(points)
        height = own.value + self.model.log_prior_of_points.expand(points).value
        usable = np.isfinite(height) & np.isfinite(own.gradient).all(axis=1)
        z, points, height = z[usable], points[usable], height[usable]
        fall = np.maximum(np.quantile(height, 0.75) - height, 0)
        fitting = GradientFit(z, (1 + fall / _FALL) ** -4, degree)
        pair = (
            fitting.polynomial(chart.push_forward(points, each.gradient[usable]), degree - lower)
            for lower, each in enumerate((own, shadow))
        )
        fitted = StoredLikelihood(chart, next(pair), next(pair), radius, np.inf, 0.0)

        held_out = self._draws(_HELD_OUT)
        error = _unexplained(fitted.polynomial, chart, held_out, self._totals(held_out)[0])
        gaps = np.subtract(*(each.value for each in fitted.unguarded(held_out, 0)))
        widest = max(_GAP_FACTOR * np.quantile(np.abs(gaps), 0.99), _LEAST_GAP)
        return replace(fitted, widest_gap=float(widest), error=float(error))

    def inside_false_peaks(self, fitted: StoredLikelihood) -> StoredLikelihood:
        """A polynomial can rise again near the rim, in spots that a sampler would not meet soon."""
        directions = self.rng.standard_normal((_PROBES, self.model.layout.size))
        lengths = fitted.radius - _MOST_SHRINKAGE * self.rng.random(_PROBES) ** 2
        centre = self.found.weights @ self.found.points
        points = np.vstack([centre, self.chart.to_points(_of_lengths(directions, lengths))])
        values = fitted.expand(points).value
        heights = values + self.model.log_prior_of_points.expand(points).value
        high = np.flatnonzero(self._is_inside(points) & (heights > heights[0] - _NEGLIGIBLE_FALL))
        high = high[high > 0]
        high = np.append(0, high[np.argsort(-heights[high])][:_HELD_OUT])
        excess = values[high] - self._totals(points[high])[0].value
        false = high[excess - excess[0] > _FALSE_RISE]
        if not false.size:
            return fitted
        return replace(fitted, radius=float(lengths[false - 1].min() - _CLEARANCE))

    def _design(self, count: int, radius: float) -> Array:
        """About `count` values of z, within the model's bounds and the ball."""
        tried, rng = 2 * count, self.rng
        z = self.chart.to_standard(self._draws(tried)) * rng.uniform(1, _STRETCH, (tried, 1))
        # Draws repeat where there are few of them, and would leave the fit too few directions.
        z += 0.2 * rng.standard_normal(z.shape)
        in_ball = np.flatnonzero(rng.random(tried) < _SHARE_IN_BALL)
        directions = rng.standard_normal((len(in_ball), z.shape[1]))
        z[in_ball] = _of_lengths(directions, radius * rng.random(len(in_ball)) ** 0.5)
        return z[self._is_inside(self.chart.to_points(z)) & (np.vecdot(z, z) <= radius**2)][:count]

    def _totals(self, points: Array) -> tuple[Expansion, Expansion]:
        """What the polynomial and its shadow are each to match."""
        new = Expansion.zeros(len(points), points.shape[1], 1)
        for run in blocks(len(points), values=256):
            new.put(run, self.rows.expand(points[run], 1, np.zeros(len(points[run]), np.intp)))
        if self.earlier is None:
            return new, new
        own, shadow = (
            Expansion(new.value + each.value, new.gradient + each.gradient)
            for each in self.earlier.unguarded(points, 1)
        )
        return own, shadow

    def _draws(self, count: int) -> Array:
        return self.found.points[self.found.draws.resample(count, self.rng)]

    def _is_inside(self, points: Array) -> Mask:
        return (self.model.region.clip(points) == points).all(axis=1)


def _of_lengths(directions: Array, lengths: Array) -> Array:
    return directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]


def _points_for(size: int, degree: int) -> int:
    return _POINTS_PER_TERM * count_monomials(size, degree - 1) + _SPARE_POINTS


def _degree(model: Model) -> int:
    size = model.layout.size
    affordable = (
        degree
        for degree in range(LEAST_DEGREE, MOST_DEGREE + 1)
        if count_monomials(size, degree - 1) <= _MOST_TERMS
        and _points_for(size, degree) * cost_of(model) <= _WORK
    )
    return max(affordable, default=LEAST_DEGREE)


def _unexplained(polynomial: Polynomial, chart: NamedChart, draws: Array, true: Expansion) -> float:
    """How far the residual could move a posterior mean, in sds.

    That is at most its own sd over the draws, and at most its root mean square slope in any one
    direction. The first is the closer bound at corners, and the second in many dimensions. The
    draws with the worst 2% are left out: the sampled check sees whether their tail matters.
    """
    value, gradient = polynomial.values(chart.to_standard(draws), 1)
    residuals, slopes = value - true.value, gradient - chart.push_forward(draws, true.gradient)
    distances = np.abs(residuals - np.median(residuals))
    kept = distances <= np.quantile(distances, 0.98)
    return float(min(residuals[kept].std(), np.linalg.norm(slopes[kept], 2) / np.sqrt(kept.sum())))
