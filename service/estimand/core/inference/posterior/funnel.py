"""Linear regression in coordinates without a funnel.

With few rows for its coefficients, their spread follows sigma closely, and the joint density may
have no mode at all. Given sigma they are Gaussian, or nearly so, with precision P + G / sigma²
(P from the prior, G the Gram matrix), so the samplers get them standardised by that.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index

# Past these rows for each coefficient, and these spare rows under other priors, it gains nothing.
_ROWS_EACH, _SPARE_ROWS = 12, 15
# In log sigma, for a difference of gradients: the Hessian only guides steps, so four digits do.
_STEP = 1e-4


def has_funnel(model: Model) -> bool:
    """Least squares on few rows, whose point is unbounded coefficients and then log sigma."""
    layout, prior, width = model.layout, model.prior, model.arguments.n_coefficients
    if model.encoding is None or not layout.with_role("sd"):
        return False
    if model.condensed.least_squares is None:
        return False
    if prior.joint is not None and prior.joint.variance_place is not None:
        return False
    if np.isfinite([model.region.lower[0, :width], model.region.upper[0, :width]]).any():
        return False
    priors = (p.prior for at, p in prior.scalars.items() if layout.parameters[at].is_coefficient)
    is_gaussian = all(each.family is None or each.kind.traits.is_gaussian for each in priors)
    return bool(model.rows.n[0] < (_ROWS_EACH * width if is_gaussian else width + _SPARE_ROWS))


@dataclass(frozen=True, slots=True)
class Standardised:
    """A density over (z, log sigma), where the coefficients are fit + W (g / q + z / √q).

    W makes both precisions diagonal: q = 1 − λ + λ (reference / sigma)².
    """

    target: Target
    fit: Array
    axes: Array
    shares: Array
    """λ: the data's share of the precision along each axis, at the reference sigma."""
    prior_gradient: Array
    """g: that of the log prior at the least-squares fit, along each axis."""
    log_reference: float
    log_volume: float
    starts: Array
    region: Region

    @staticmethod
    def of(model: Model, target: Target, centre: Array, curvature: Array) -> "Standardised":
        """`curvature` is that of the prior at its `centre`."""
        solution, own = model.condensed.least_squares, model.region
        assert solution is not None
        (fit,), (residuals,), (gram,) = solution.coefficients, solution.residuals, solution.gram
        width, gap = len(fit), centre[:-1] - fit
        prior = curvature[:width, :width]
        squares = model.rows.weights[0] @ residuals**2
        # Sigma may be what the least-squares fit leaves, or what the prior's centre does.
        variances = [(squares + gap @ gram @ gap) / model.rows.n[0]]
        if not model.condensed.fits_exactly:
            variances.append(squares / max(model.rows.n[0] - width, 1))
        log_sigmas = np.log(np.where(np.array(variances) > 0, variances, 1.0)) / 2
        data = gram * np.exp(-2 * log_sigmas[-1])
        shares, axes = linalg.eigh(data, data + prior)
        starts = np.column_stack((np.zeros((len(log_sigmas), width)), log_sigmas))
        region = Region(own.lower, own.upper, np.ones((1, width + 1)))
        return Standardised(
            target=target,
            fit=fit,
            axes=axes,
            shares=shares.clip(0, 1),
            prior_gradient=gap @ prior @ axes,
            log_reference=log_sigmas[-1],
            log_volume=np.linalg.slogdet(axes)[1],
            starts=region.clip(starts),
            region=region,
        )

    def to_points(self, standard: Array) -> Array:
        return self._to_points(standard, self._precisions(standard))

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        precision = self._precisions(points)
        found = self.target.expand(self._to_points(points, precision), order, problems)
        value = found.value + self.log_volume - np.log(precision).sum(axis=1) / 2
        value = np.where(np.isnan(value), -np.inf, value)
        if not order:
            return Expansion(value)
        width, sd = len(self.fit), precision**-0.5
        slopes, rate = found.gradient[:, :width] @ self.axes, 1 - (1 - self.shares) / precision
        drift = rate * (2 * self.prior_gradient / precision + points[:, :width] * sd)
        by_sigma = found.gradient[:, width] + (slopes * drift + rate).sum(axis=1)
        gradient = np.column_stack((slopes * sd, by_sigma))
        if order < 2:
            return Expansion(value, gradient)
        hessian, frame = np.empty_like(found.hessian), self.axes * sd[:, None]
        hessian[:, :width, :width] = frame.mT @ found.hessian[:, :width, :width] @ frame
        ahead = self.expand(points + _STEP * np.eye(1, width + 1, width), 1, problems).gradient
        hessian[:, width] = hessian[:, :, width] = (ahead - gradient) / _STEP
        return Expansion(value, gradient, hessian)

    def _precisions(self, standard: Array) -> Array:
        return 1 - self.shares + self.shares * np.exp(2 * (self.log_reference - standard[:, -1:]))

    def _to_points(self, standard: Array, precision: Array) -> Array:
        along = self.prior_gradient / precision + standard[:, :-1] / np.sqrt(precision)
        return np.column_stack((self.fit + along @ self.axes.T, standard[:, -1]))
