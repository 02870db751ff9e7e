"""A model at its maximum: of the likelihood or, if it has a prior, of the posterior."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.engines.optimise.known_ends import KnownEnds
from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import Refusal
from estimand.core.inference.maximum.bootstrap import refit
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.existence import (
    has_no_spread,
    is_unidentified,
    refuse_if_collinear,
)
from estimand.core.inference.maximum.failures import explain
from estimand.core.inference.maximum.sandwich import Sandwich, sandwich, sandwich_field
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.inference.multilevel.effects import EffectsBelief
from estimand.core.inference.multilevel.refusals import refuse_if_far_from_normal
from estimand.core.inference.multilevel.reml import (
    Restriction,
    restrict,
    with_coefficients_of,
)
from estimand.core.model.model import Model
from estimand.core.model.multilevel.cholesky_coordinates import under_prior
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE
from estimand.core.parameters.multinomial import Multinomial

# In log sd. A prior that leaves it within 20 times the rounding error has not held it off 0.
_NEAR_ROUNDING = 3.0
# A last step of this many units leaves errors good to four digits.
_INTERVAL_PRECISION = 1e-4
# A top that is near MAP's mode takes a handful. A climb that takes more than this is running away.
_STEPS_FROM_MODE = 50


@dataclass(frozen=True)
class Fit:
    """Arrays have a row for each stacked problem. Those in `refusals` hold nothing of use."""

    model: Model
    target: Target
    region: Region
    optimum: Optimum
    """Its covariance is the one to report: least squares' or the sandwich, where they apply."""
    refusals: dict[int, Refusal]
    dof: Array | None = None
    """n − k, where least squares gives Student t intervals."""
    sandwich: Sandwich | None = None
    restriction: Restriction | None = None
    """Where random effects call for corrections, and the request has not named a plain method."""

    @property
    def robust(self) -> bool:
        return self.sandwich is not None

    @cached_property
    def at_kink(self) -> Mask:
        """Coordinates that a Laplace prior holds at its centre."""
        kinks = self.region.kinks
        if kinks is None:
            return np.zeros_like(self.optimum.held)
        return self.optimum.held & (self.optimum.point == kinks.at) & (kinks.slope > 0)

    @cached_property
    def on_bound(self) -> Mask:
        """Coordinates at an edge of their range, of their prior, or of the data."""
        held = self.optimum.held & ~self.at_kink
        return held | self.far_out(self.optimum.point) if held.any() else held

    @cached_property
    def on_edge(self) -> Mask:
        """Problems with such a coordinate."""
        return self.on_bound.max(axis=1, initial=False)

    @cached_property
    def spiked(self) -> Mask:
        """Problems whose posterior density is infinite at the edge where its mode is."""
        far = self.far_out(self.optimum.point)
        if self.model.with_prior and far.any():
            far &= np.abs(self.target.expand(self.optimum.point, 1).gradient) > 1e-9
            return far.max(axis=1)
        return np.zeros(len(far), dtype=bool)

    @cached_property
    def collapsed(self) -> bool:
        """The predictors fit every row, and no prior has kept the sd above the rounding error."""
        model = self.model
        sds = model.layout.with_role("sd")
        if not (model.encoding and sds and model.condensed.fits_exactly):
            return False
        log_ratio = (self.optimum.point[0] - model.guesses[0, 0]) @ model.frame.basis[sds[0]]
        return bool(log_ratio < _NEAR_ROUNDING)

    @cached_property
    def over_points(self) -> "Fit | None":
        """At the top of the posterior's density over points, which its intervals are taken from.

        MAP's own mode depends on which quantity the prior names, and can be far out in a tail: of
        five normal rows under 1/variance, 86% of the posterior lies above it. Problems with no such
        top have not converged. None where the two densities are one; for a lasso, whose zeros would
        move; and where a coordinate has a bound, at which that density can be infinite.
        """
        model, region = self.model, self.region
        if not model.with_prior or region.kinks is not None or self.collapsed:
            return None
        # A mode over a logarithm is central already, even where the point holds 1 / df.
        over_log = {place for place, own in model.prior.scalars.items() if own.prior.over_log}
        links = {model.layout.parameters[p].link for p in model.layout.free if p not in over_log}
        if links <= {IDENTITY} or any(link.bounds != IDENTITY.bounds for link in links):
            return None
        target = Sum([model.kernel, *model.log_prior_of_points.parts])
        optimum = maximise(
            target,
            self.optimum.point,
            region,
            precision=_INTERVAL_PRECISION,
            max_iterations=_STEPS_FROM_MODE,
        )
        # Neither an edge nor a corner is a place to climb from.
        if (afresh := np.flatnonzero(self.on_edge | corner_coordinates(model).any())).size:
            optimum.put(afresh, find_maximum(model, target, region).take(afresh))
        unusable = ~self.optimum.converged | self.spiked | self.far_out(optimum.point).any(axis=1)
        optimum.status[unusable] = Status.RUNAWAY
        return replace(self, target=target, optimum=optimum)

    @cached_property
    def restricted(self) -> "Fit | None":
        """At the top of the restricted likelihood, whose profiles the variances take."""
        if (found := self.restriction) is None:
            return None
        return replace(self, target=found.target, optimum=found.optimum, restriction=None)

    @cached_property
    def profile_ends(self) -> dict[Hashable, Array]:
        """Those of random effects' parameters that have been found so far, which others share."""
        return {}

    @cached_property
    def idle(self) -> Mask:
        """(k,): correlations that have no value, as beside an sd of 0."""
        layout, frame = self.model.layout, self.model.frame
        found = np.zeros(len(layout.parameters), dtype=bool)
        for block, at in layout.effect_blocks:
            found[at] = block.idle(frame.basis[at] @ self.optimum.point[0] + frame.shift[at])
        return found[list(frame.owners)]

    @cached_property
    def effects(self) -> EffectsBelief:
        """Of a model that has random effects."""
        found = self.restriction or restrict(self.model, self.optimum, self.region)
        return EffectsBelief.of(self.model, self.optimum.point, found)

    @cached_property
    def rounded(self) -> "Fit | None":
        """Where every row is a corner, the smooth fit that intervals are taken from.

        A stored fit has no rows to refit, and goes by the covariance that it kept.
        """
        model = self.model
        return fit_model(model.rounded()) if model.has_corners_at_rows and len(model.rows) else None

    @cached_property
    def known_ends(self) -> KnownEnds:
        return KnownEnds()

    @cached_property
    def refits(self) -> Array:
        """The maxima of a single problem's bootstrap resamples."""
        return refit(self.model, self.optimum)

    @cached_property
    def _closed(self) -> Mask:
        layout = self.model.layout
        parameters = (layout.parameters[place] for place in self.model.frame.owners)
        closed = [p.has_limit_at_infinity for p in parameters]
        return np.array(closed, dtype=bool)

    def far_out(self, points: Array) -> Mask:
        """Log or logit coordinates so large that they stand for the edge itself."""
        return self._closed & (np.abs(points) > 0.8 * EDGE)


def fit_model(model: Model) -> Fit:
    """Raises a Refusal that applies to every problem, and lists those that apply to some."""
    refuse_if_collinear(model)
    target = _objective(model)
    region = model.regular_region
    optimum = find_maximum(model, target, region)
    if not model.with_prior and model.layout.size:
        # An edge of the range can settle what the rows cannot; one of the support is always held.
        in_range = [not model.layout.parameters[at].edge_of_support for at in model.frame.owners]
        ridge = is_unidentified(model) & ~(optimum.held & in_range).any(axis=1)
        optimum.status[has_no_spread(model) | ridge | (model.rows.n == 0)] = Status.RUNAWAY
    failed = np.flatnonzero(~optimum.converged).tolist()
    refusals = {g: explain(model.alone(g), optimum.take(np.array([g]))) for g in failed}
    fit = Fit(model, target, region, optimum, refusals)
    if model.hierarchy is not None and not failed:
        refuse_if_far_from_normal(model, optimum.point)
        return _with_restricted_errors(fit)
    if model.with_prior or len(failed) == len(optimum.value):
        return fit
    if sandwich_field(model):
        found = sandwich(model, optimum)
        reported = replace(optimum, covariance=found.covariance[None])
        return replace(fit, optimum=reported, sandwich=found)
    return _with_least_squares_errors(fit)


def _objective(model: Model) -> Target:
    if not model.with_prior:
        return model.kernel
    if model.pilot is not None:
        return under_prior(model.pilot.target, model.log_prior, model.pilot.start)
    if model.prior.dirichlet is None or not model.family.multinomial:
        return Sum([model.kernel, *model.log_prior.parts])
    # A label whose exponent is negative has its mode at 0, and leaves the others to share the rest.
    exponents = model.counts.copy()
    exponents[:, list(model.layout.free)] += model.prior.dirichlet.alpha - 1
    return Multinomial(np.maximum(exponents, 0), model.frame.basis, model.frame.shift)


def _with_restricted_errors(fit: Fit) -> Fit:
    """The coefficients' covariance, from the variances of the restricted likelihood."""
    if fit.model.problem.interval_method != "auto" and not fit.model.with_prior:
        return fit
    found = restrict(fit.model, fit.optimum, fit.region)
    size = len(found.satterthwaite.root)
    covariance = with_coefficients_of(fit.optimum.covariance, found.optimum.covariance, size)
    return replace(fit, optimum=replace(fit.optimum, covariance=covariance), restriction=found)


def _with_least_squares_errors(fit: Fit) -> Fit:
    """The mean's or coefficients' covariance, from the variance that divides by n − k."""
    model = fit.model
    if not model.is_least_squares or not (sds := model.layout.with_role("sd")):
        return fit
    n, means = model.rows.n, np.flatnonzero(np.not_equal(model.frame.owners, sds[0]))
    dof = np.where(n > len(means), n - len(means), np.nan)
    covariance = fit.optimum.covariance.copy()
    covariance[:, means[:, None], means] *= (n / dof)[:, None, None]
    return replace(fit, optimum=replace(fit.optimum, covariance=covariance), dof=dof)
