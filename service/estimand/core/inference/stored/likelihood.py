"""The log likelihood of rows that are gone, as a polynomial around their posterior.

With n rows its term of degree d is of order n^(1 − d/2). Each batch adds its own polynomial, and
the sum is rewritten exactly around each new posterior, so a batch is approximated only once. A
`shadow` of one degree less is carried alongside, as in an embedded Runge–Kutta pair: the gap
between the two has every batch's share in it, and grows wherever a polynomial is extrapolated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, damaged, vector
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.polynomials import Polynomial, count_monomials, monomials

MOST_PARAMETERS = 60
"""A cubic in so many has 40,000 terms, and takes a second to fit."""
# Later posteriors are narrower, so this rounding only ever shrinks.
_DECIMALS = 7
# Shares of the way from the centre to a point, at which the shadow must agree.
_ON_THE_WAY = (1.0, 0.87, 0.7)


@dataclass(frozen=True)
class StoredLikelihood:
    """A `Target`, up to a constant. It is −∞ wherever it cannot be trusted."""

    chart: NamedChart
    polynomial: Polynomial
    shadow: Polynomial
    radius: float
    """It was fitted where |z| is at most this."""
    widest_gap: float
    """Where the shadow is further off than this, neither means anything."""
    error: float
    """What all the fits so far left unexplained, in the posterior's sds."""

    @staticmethod
    def read(belief: Part, model: Parameterised) -> "StoredLikelihood":
        chart, size, degree = NamedChart.read(belief, model), model.layout.size, belief["degree"]
        if not size or not chart.root.diagonal().all():
            raise damaged((*BELIEF, "root"), "is singular")
        if count_monomials(size, degree) > count_monomials(MOST_PARAMETERS, 3):
            raise damaged((*BELIEF, "degree"), f"is too high for {size} parameters")

        def polynomial(key: str, degree: int) -> Polynomial:
            terms = vector(belief, key, count_monomials(size, degree) - 1, BELIEF)
            return Polynomial(size, degree, np.append(0.0, terms))

        pair = polynomial("coefficients", degree), polynomial("shadow", degree - 1)
        checked = belief["checked"]
        return StoredLikelihood(
            chart, *pair, checked["radius"], checked["widest_gap"], checked["accumulated_error"]
        )

    def written(self, mismatch: float) -> dict[str, Any]:
        checked = {
            "radius": self.radius,
            "widest_gap": self.widest_gap,
            "mismatch": mismatch,
            "accumulated_error": self.error,
        }
        return {
            "kind": "polynomial",
            **self.chart.written(),
            "degree": self.polynomial.degree,
            "coefficients": self.polynomial.coefficients[1:].round(_DECIMALS).tolist(),
            "shadow": self.shadow.coefficients[1:].round(_DECIMALS).tolist(),
            "checked": checked,
        }

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        points = points.astype(float, copy=False)
        z = self.chart.to_standard(points)
        found = Expansion.zeros(len(points), points.shape[1], order)
        is_near = np.vecdot(z, z) <= self.radius**2
        z[~is_near] = 0
        for run in blocks(len(z), len(self.polynomial.gradient), 2**17):
            terms = monomials(z[run].T, self.polynomial.degree - 1)
            own = Expansion(*self.polynomial.at(z[run], terms, order))
            gaps = np.abs([gap.at(z[run], terms, 0)[0] for gap in self._gaps_on_the_way])
            own.value[~is_near[run] | (gaps.max(axis=0) > self.widest_gap)] = -np.inf
            found.put(run, own)
        return self.chart.pull_back(points, found, order)

    @cached_property
    def _gaps_on_the_way(self) -> list[Polynomial]:
        """Two wild polynomials still cross somewhere, so they must also agree on the way there."""
        gap = self.polynomial.minus(self.shadow)
        return [gap.at_multiple(share) for share in _ON_THE_WAY]

    def unguarded(self, points: Array, order: int) -> tuple[Expansion, Expansion]:
        """The polynomial and its shadow, wherever the points are."""
        z, chart = self.chart.to_standard(points), self.chart
        found = (Expansion(*each.values(z, order)) for each in (self.polynomial, self.shadow))
        own, shadow = (chart.pull_back(points, each, order) for each in found)
        return own, shadow
