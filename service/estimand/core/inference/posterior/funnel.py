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

    W makes both precisions diagonal: q = 1 − λ + λ (reference / sigma)². Log sigma passes
    through as one more axis, on which λ, g and the fit are 0.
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
            fit=np.append(fit, 0),
            axes=linalg.block_diag(axes, 1),
            shares=np.append(shares.clip(0, 1), 0),
            prior_gradient=np.append(gap @ prior @ axes, 0),
            log_reference=float(log_sigmas[-1]),
            log_volume=np.linalg.slogdet(axes)[1],
            starts=region.clip(starts),
            region=region,
        )

    def to_points(self, standard: Array) -> Array:
        return self._mapped(standard)[0]

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        inner, variance, sd, centre = self._mapped(points)
        found = self.target.expand(inner, order, problems)
        value = found.value + self.log_volume + np.log(sd) @ np.ones_like(sd[0])
        value[np.isnan(value)] = -np.inf
        if not order:
            return Expansion(value)
        slopes = found.gradient @ self.axes.astype(points.dtype)
        # The derivative of log sd in log sigma.
        rate = 1 - (1 - self.shares).astype(points.dtype) * variance
        gradient = slopes * sd
        gradient[:, -1] += np.vecdot(rate, 2 * slopes * centre + gradient * points + 1)
        if order < 2:
            return Expansion(value, gradient)
        frame, size = self.axes * sd[:, None], points.shape[1]
        hessian = frame.mT @ found.hessian @ frame
        ahead = self.expand(points + _STEP * np.eye(1, size, size - 1), 1, problems).gradient
        hessian[:, -1] = hessian[:, :, -1] = (ahead - gradient) / _STEP
        return Expansion(value, gradient, hessian)

    def _mapped(self, standard: Array) -> tuple[Array, Array, Array, Array]:
        """The points, and along each axis 1 / q, its root and g / q, in the precision given."""
        kind = standard.dtype
        # Far out the ratio overflows, and 0 × inf would be NaN where λ is 0.
        ratio = np.minimum(np.exp(2 * (self.log_reference - standard[:, -1:])), np.finfo(kind).max)
        variance = 1 / (self.shares.astype(kind) * ratio + (1 - self.shares).astype(kind))
        sd, centre = np.sqrt(variance), self.prior_gradient.astype(kind) * variance
        points = (centre + standard * sd) @ np.ascontiguousarray(self.axes.T, kind)
        return points + self.fit.astype(kind), variance, sd, centre
