"""Expectation propagation (Minka, 2001; Hall and others, 2020), for crossed and nested factors.

Each row's site matches the mean and variance of its shift, where Laplace's matches the mode. That
removes most of Laplace's bias on small levels of binary rows, at several times the cost.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.model.multilevel.integrals.laplace import (
    MOST_STEPS,
    LaplaceIntegral,
    SitePosterior,
    Sites,
)
from estimand.core.model.multilevel.integrals.rules import normal_grid
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.shifted_rows import RowValues, ShiftedRows
from estimand.core.numerics.arrays import Array

# Enough for a site against a posterior sd of 3 on the logit scale.
_NODES = 21
# Sites that all move at once can overshoot together, so steps after so many are damped.
_FULL_STEPS, _DAMPING = 12, 0.6


class ExpectationPropagation(LaplaceIntegral):
    @staticmethod
    def after(laplace: LaplaceIntegral) -> "ExpectationPropagation":
        """It starts from the sites that Laplace's approximation last had."""
        return ExpectationPropagation(**vars(laplace))

    @property
    def cost(self) -> int:
        return _NODES * super().cost

    def _fit_sites(
        self, rows: ShiftedRows, start: SitePosterior | None, covariances: Covariances
    ) -> tuple[SitePosterior, Array]:
        """Update every site at once, from the moments of its tilted distribution."""
        posterior = start or self._find_mode(rows, None, covariances)[0]
        before: Array | float = np.inf
        for iteration in range(MOST_STEPS):
            sites, tilted = posterior.sites, _Tilted.of(rows, posterior, 0)
            sd, (mean, variance) = tilted.sd, tilted.moments()
            change = np.maximum((1 / variance - 1) / sd**2, -sites.precision)
            # Many slight changes add up within a level, so the posterior itself must be at rest.
            gaps = np.abs([mean, change * sd**2, (posterior.shift - before) / sd])
            if not (gaps > self.tolerance).any():
                break
            before, damping = posterior.shift, 1.0 if iteration < _FULL_STEPS else _DAMPING
            linear = change * (posterior.shift + sd * mean) + mean / sd
            change, linear = (damping * np.nan_to_num(part) for part in (change, linear))
            moved = Sites(sites.precision + change, sites.linear + linear)
            posterior = self._posterior(moved, covariances)
        penalty = np.vecdot(posterior.shift, posterior.scores) + posterior.system.log_determinant
        return posterior, tilted.log_ratios.sum(axis=1) - penalty / 2

    def _gradient(self, rows: ShiftedRows, posterior: SitePosterior) -> tuple[Array, Array]:
        """At a fixed point the sites' own movement adds nothing."""
        tilted = _Tilted.of(rows, posterior, 1)
        return tilted.rows.mean_gradient(tilted.weights), np.zeros_like(posterior.shift)


@dataclass(frozen=True, slots=True)
class _Tilted:
    """Each row's posterior × likelihood / site, on nodes z that are in the posterior's `sd`."""

    sd: Array
    rows: RowValues
    weights: Array
    log_ratios: Array
    """log E[likelihood / site], the site being 1 at the posterior's mean."""

    @staticmethod
    def of(rows: ShiftedRows, posterior: SitePosterior, order: int) -> "_Tilted":
        (z,), log_weights = normal_grid(_NODES, 1)
        sd = np.sqrt(posterior.system.row_variances())
        gap = sd * z[:, None, None]
        found = rows.evaluate(posterior.shift + gap, order)
        site = gap * (posterior.scores - posterior.sites.precision * gap / 2)
        log_masses = np.fmax(found.value() - site + log_weights[:, None, None], -np.inf)
        top = log_masses.max(axis=0)
        masses = np.exp(log_masses - top)
        total = masses.sum(axis=0)
        return _Tilted(sd, found, masses / total, top + np.log(total))

    def moments(self) -> tuple[Array, Array]:
        """The mean and variance of z."""
        (z,), _ = normal_grid(_NODES, 1)
        mean, square = np.tensordot([z, z * z], self.weights, 1)
        return mean, square - mean**2
