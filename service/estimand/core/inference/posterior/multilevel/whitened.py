"""The coordinates that a multilevel posterior is sampled in.

They are the model's own, but for a factor whose prior is on whitened effects: it has the sds and
correlations of those. Far from a predictor's origin, the caller's own lie on a thin, curved ridge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.engines.target import Region, Sum
from estimand.core.model.labelling import Labelling
from estimand.core.model.model import Model
from estimand.core.model.multilevel.charts import Reported
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.marginal import MarginalLikelihood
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
    charts: Sequence[Reported]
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

        charts, unit, starts, top = [], model.region.unit.copy(), starts.copy(), starts[:1].copy()
        for chart in hierarchy.charts:
            own, width = chart.coordinates, len(chart.root)
            is_sd = chart.basis[:width].any(axis=0)
            if (root := roots.get(chart.block.name)) is not None:
                covariance, sizes = chart.covariance(starts, 0).value, np.abs(root.diagonal())
                floors = np.append(chart.floors[:width] * sizes, chart.floors[width:])
                chart = replace(chart, root=chart.root @ np.linalg.inv(root), floors=floors)
                found = chart.coordinates_of(covariance)
                top[:, own] = found[:1]
                most = np.where(is_sd, np.inf, _MOST_CORRELATED_START)
                starts[:, own] = found.clip(-most, most)
                unit[:, own.start : own.start + width] = unit[0, own.start] * sizes[0]
            least = np.where(is_sd, _LEAST_START * unit[0, own], -np.inf)
            starts[:, own] = np.maximum(starts[:, own], least)
            charts.append(chart)

        prior = replace(model.prior, effects=parts)
        density = log_prior(prior, model.layout, model.frame, jacobian=True)
        constant = density.constant + float(np.vecdot(model.rows.weights, model.row_constants)[0])
        ordering = [Labelling(model)] if model.family.n_components > 1 else []
        region = replace(model.region, unit=unit)
        return Whitened(
            hierarchy,
            charts,
            Sum([*density.parts, *ordering], constant),
            region,
            region.clip(starts),
            top,
        )

    @cached_property
    def marginal(self) -> MarginalLikelihood:
        """By the best integral in reach, at its roughest."""
        return replace(self.hierarchy.first_target(), charts=self.charts)

    @property
    def effective_levels(self) -> float:
        """As many levels with no noise would say as much of the least known variance."""
        parts = zip(self.covariances(self.top), self.marginal.noise, strict=True)
        least = [(np.linalg.eigvalsh(covariance[..., 0])[0], noise) for covariance, noise in parts]
        levels = [factor.levels for factor in self.hierarchy.factors]
        return float(min(n * (v / (v + u)) ** 2 for n, (v, u) in zip(levels, least, strict=True)))

    def covariances(self, whitened: Array) -> list[Array]:
        return [chart.covariance(whitened, 0).value for chart in self.charts]

    def to_points(self, whitened: Array) -> Array:
        points = np.array(whitened[:, : self.starts.shape[1]], dtype=float, order="F")
        for chart, reported in zip(self.charts, self.hierarchy.charts, strict=True):
            if chart is not reported:
                covariance = chart.covariance(points, 0).value
                points[:, chart.coordinates] = reported.coordinates_of(covariance)
        return points
