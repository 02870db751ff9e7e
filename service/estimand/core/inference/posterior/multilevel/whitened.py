"""The coordinates that a multilevel posterior is sampled in.

They are the model's own, but for a factor whose prior is on whitened effects: it has the sds and
correlations of those. Far from a predictor's origin, the caller's own lie on a thin, curved ridge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.engines.target import Region, Sum
from estimand.core.model.model import Model
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.parametrisations import SdsAndCorrelations
from estimand.core.numerics.arrays import Array
from estimand.core.priors.density import log_prior
from estimand.core.priors.effects import EffectPrior, WhitenedHalfT

# Over log sd the mode lies about a unit from 0, even where the likelihood's is on it.
_LEAST_START = 0.4
# Likewise the mode over atanh of a correlation is well inside ±1.
_MOST_CORRELATED_START = 0.8


@dataclass(frozen=True)
class Whitened:
    hierarchy: Hierarchy
    forms: Sequence[SdsAndCorrelations]
    log_prior: Sum
    """A density over these coordinates, with the likelihood's constants."""
    region: Region
    starts: Array
    """(S, k), the one nearest the rows first."""
    top: Array
    """(1, k): that first one, before it was moved off any edge."""

    @staticmethod
    def of(model: Model, starts: Array) -> "Whitened":
        hierarchy, roots = model.hierarchy, {}
        assert hierarchy is not None
        parts: list[EffectPrior] = []
        for part in model.prior.effects:
            parts += part.unwhitened() if isinstance(part, WhitenedHalfT) else [part]
            if isinstance(part, WhitenedHalfT):
                roots[part.block.name] = part.root

        forms, unit, starts, top = [], model.region.unit.copy(), starts.copy(), starts[:1].copy()
        for form in hierarchy.forms:
            own, width, is_sd = form.coordinates, form.width, form.is_sd
            if (root := roots.get(form.block.name)) is not None:
                covariance, sizes = form.covariance(starts, 0).value, np.abs(root.diagonal())
                floors = np.append(form.floors[:width] * sizes, form.floors[width:])
                form = replace(form, root=form.root @ np.linalg.inv(root), floors=floors)
                found = form.coordinates_of(covariance)
                top[:, own] = found[:1]
                most = np.where(is_sd, np.inf, _MOST_CORRELATED_START)
                starts[:, own] = found.clip(-most, most)
                unit[:, own.start : own.start + width] = unit[0, own.start] * sizes[0]
            least = np.where(is_sd, _LEAST_START * unit[0, own], -np.inf)
            starts[:, own] = np.maximum(starts[:, own], least)
            forms.append(form)

        prior = replace(model.prior, effects=parts)
        density = log_prior(prior, model.layout, model.frame, jacobian=True)
        constant = density.constant + float(np.vecdot(model.rows.weights, model.row_constants)[0])
        region = replace(model.region, unit=unit)
        density = replace(density, constant=constant)
        return Whitened(hierarchy, forms, density, region, region.clip(starts), top)

    @cached_property
    def marginal(self) -> MarginalLikelihood:
        """By the best integral in reach, at its roughest."""
        return replace(self.hierarchy.first_target(), forms=self.forms)

    @property
    def effective_levels(self) -> float:
        """As many levels with no noise would say as much of the least known variance."""
        parts = zip(self.covariances(self.top), self.marginal.noise, strict=True)
        least = [(np.linalg.eigvalsh(covariance[..., 0])[0], noise) for covariance, noise in parts]
        levels = [factor.levels for factor in self.hierarchy.factors]
        return float(min(n * (v / (v + u)) ** 2 for n, (v, u) in zip(levels, least, strict=True)))

    def covariances(self, whitened: Array) -> list[Array]:
        return [form.covariance(whitened, 0).value for form in self.forms]

    def to_points(self, whitened: Array) -> Array:
        points = np.array(whitened[:, : self.starts.shape[1]], dtype=float, order="F")
        for form, reported in zip(self.forms, self.hierarchy.forms, strict=True):
            if form is not reported:
                covariance = form.covariance(points, 0).value
                points[:, form.coordinates] = reported.coordinates_of(covariance)
        return points
