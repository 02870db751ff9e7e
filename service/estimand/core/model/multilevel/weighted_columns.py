"""What the rows say of the coefficients once the effects are integrated out: XᵀV⁻¹X."""

from dataclasses import dataclass, field

import numpy as np

from estimand.core.design.matrix import Design
from estimand.core.model.multilevel.cross_products import (
    CrossProducts,
    apply,
)
from estimand.core.model.multilevel.elimination import Elimination
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True)
class WeightedColumns:
    """The cross-products of some columns X with the effects' design and with each other."""

    products: CrossProducts
    with_effects: Array
    """XᵀWZ: (B, columns, size)."""
    gram: Array
    """XᵀWX: (B, columns, columns)."""
    _last: dict[bytes, Elimination] = field(default_factory=dict, init=False)
    _explained: dict[Elimination, Array] = field(default_factory=dict, init=False)

    @staticmethod
    def of(products: CrossProducts, design: Design, weights: Array) -> "WeightedColumns":
        transposed = products.design.transposed
        if design.is_sparse:
            crossed = [(design.columns.multiply(w) @ transposed.T).toarray() for w in weights]
            return WeightedColumns(products, np.array(crossed), design.gram(weights))
        with_effects = apply(transposed, design.columns * weights[:, None])
        return WeightedColumns(products, with_effects, design.gram(weights))

    def eliminated(self, covariances: Covariances, least: float) -> Elimination:
        """The last one of a single point is kept, since a fit comes back to its maximum often."""
        if covariances[0].shape[2] > 1:
            return Elimination(self.products, covariances, least)
        if (key := b"".join(each.tobytes() for each in covariances)) not in self._last:
            self._last.clear()
            self._last[key] = Elimination(self.products, covariances, least)
        return self._last[key]

    def information(self, system: Elimination) -> tuple[Array, Array]:
        """XᵀV⁻¹X, and the effects (B, columns, size) that best explain each column."""
        if system not in self._explained:
            self._explained.clear()
            self._explained[system] = system.solve(self.with_effects)
        explained = self._explained[system]
        return self.gram - self.with_effects @ explained.mT, explained

    def left_by(self, explained: Array) -> Array:
        """XᵀV⁻¹Z, from the effects that `information` gave."""
        return self.with_effects - self.products.times(explained)

    def restriction_scores(self, information: Array, explained: Array) -> Array:
        """Vectors a for which the gradient of −½ log |`information`| in Σ is ½ Σ a aᵀ."""
        return np.linalg.inv(np.linalg.cholesky(information)) @ self.left_by(explained)
