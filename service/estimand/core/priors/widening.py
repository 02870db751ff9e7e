"""Widen the default prior on slopes as far as the rows need.

No fixed scale is weak for all data: a skewed predictor or a sharp threshold makes the linear
predictor vary by tens of units. A multivariate t prior would give way, but its shrinkage of one
large slope grows with the number of the others, and its tails are slow to sample. So a pilot fit
is made under a prior with a power-law tail in r = ‖R β‖, the sd of the linear predictor:

    (1 + r² / (P scale²))^(−P / 2).

The default is the normal that has the same gradient at the pilot's mode, and so the same mode. Its
variance is scale² + r² / P.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Expansion, Region, Sum, Target, of
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.parameters.frame import Frame
from estimand.core.parameters.layout import Layout
from estimand.core.priors.density import gaussian_density, log_prior
from estimand.core.priors.placement import Prior
from estimand.core.priors.slopes import SlopePrior
from estimand.core.priors.targets import Gaussian

# P is at most this × √d, for d slopes. It moves them by up to P times their relative error, which
# at 20 events a parameter is under half an error. Less would leave logistic slopes biased outwards.
_POWER = 2.0
# The first fit has this share of that power, so a hundredfold slope costs it under a unit of log
# likelihood for each √d. From there the pilot cannot end on a second mode near 0.
_FAINT = 0.05
# A last Newton step of this size leaves a point good to six digits, and the scale matters little.
_PRECISION = 1e-3


@dataclass(frozen=True, slots=True)
class _PowerTailed:
    """−(P / 2) log(1 + 2 h / P), for a normal log density −h; all times `share`."""

    normal: Gaussian
    power: Array
    """For each problem."""
    share: float = 1.0

    def inflation(self, log_normal: Array, problems: Index | slice = slice(None)) -> Array:
        """The variance of the normal with the same gradient, over that of this one."""
        return 1 - 2 * log_normal / of(self.power, problems)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        inner = self.normal.expand(points, order)
        own = slice(None) if problems is None else problems
        inflation, power = self.inflation(inner.value, own), self.share * of(self.power, own)
        value, weight = -power / 2 * np.log(inflation), self.share / inflation
        if order == 0:
            return Expansion(value)
        gradient = weight[:, None] * inner.gradient
        if order == 1:
            return Expansion(value, gradient)
        outer = gradient[:, :, None] * gradient[:, None, :] * (2 / power)[:, None, None]
        return Expansion(value, gradient, weight[:, None, None] * inner.hessian + outer)


@dataclass(frozen=True, slots=True)
class Widening:
    """The prior of the pilot fit, and the default that its mode leads to."""

    prior: Prior
    defaults: Sequence[SlopePrior]
    tailed: Sequence[_PowerTailed]
    log_prior: Sum
    start: Array

    @staticmethod
    def of(
        prior: Prior,
        layout: Layout,
        frame: Frame,
        likelihood: Target,
        start: Array,
        region: Region,
        evenness: Callable[[int, Array], Array],
    ) -> "Widening":
        """`likelihood` may be rough. `evenness` is that of an equation's linear predictor.

        Where a few rows make most of r, it says nothing of a typical row's effect, so P falls in
        proportion.
        """
        defaults = [part for part in prior.slopes if part.is_default and len(part.root)]
        given = [part for part in prior.slopes if not part.is_default]
        others = log_prior(replace(prior, slopes=given), layout, frame, jacobian=False).parts
        normals = [replace(gaussian_density(p.as_joint(), frame), constant=0.0) for p in defaults]
        faint = [
            _PowerTailed(each, _POWER * np.sqrt([len(each.matrix)]), _FAINT) for each in normals
        ]
        first = maximise(Sum([likelihood, *others, *faint]), start, region, precision=_PRECISION)
        start = np.where(first.converged[:, None], first.point, start)
        tailed = [
            _PowerTailed(each.normal, each.power * evenness(part.equation, start))
            for part, each in zip(defaults, faint, strict=True)
        ]
        return Widening(prior, defaults, tailed, Sum([*others, *tailed]), start)

    def fit(self, likelihood: Target, region: Region) -> Optimum:
        target = Sum([likelihood, *self.log_prior.parts])
        return maximise(target, self.start, region, precision=_PRECISION)

    def prior_at(self, modes: Array, found: Mask | bool = True) -> Prior:
        """A problem whose mode was not `found` keeps the prior as it is."""
        prior = self.prior
        inflations = (part.inflation(part.normal.expand(modes).value) for part in self.tailed)
        pairs = zip(self.defaults, inflations, strict=True)
        wider = {part.key: part.widened(np.where(found, f**0.5, 1.0)) for part, f in pairs}
        slopes = [*(part for part in prior.slopes if part.key not in wider), *wider.values()]
        specs = {key: part.spec for key, part in wider.items()}
        return replace(prior, slopes=slopes, spec=prior.spec | specs)
