"""A level's effects b as a function of standard normal z, given normal sites for its rows.

With the sites' product exp(hᵀb − bᵀA b / 2), F Fᵀ = Σ and C Cᵀ = I + FᵀA F,

    b = F u,    u = C⁻ᵀ (C⁻¹ Fᵀ h + z).

That is the centred form where the rows say much and the non-centred one where they say little, so
neither has its funnel (Papaspiliopoulos, Roberts and Sköld, 2007). Arrays are (q, …, B, levels).
"""

from dataclasses import dataclass

from estimand.core.model.multilevel.elimination import inverse_level_root
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.small_matrices import times, transposed


@dataclass(frozen=True, slots=True)
class PartiallyCentred:
    factor: Array
    """F: (q, q, B, 1)."""
    scaled_precision: Array
    """A F."""
    inverse_root: Array
    """C⁻¹."""
    linear: Array
    """h."""
    z: Array
    centre: Array
    """u at z = 0."""
    u: Array

    @staticmethod
    def of(factor: Array, precision: Array, linear: Array, z: Array) -> "PartiallyCentred":
        scaled, inverse = times(precision, factor), inverse_level_root(precision, factor)
        centre = times(transposed(inverse), times(inverse, times(transposed(factor), linear)))
        u = centre + times(transposed(inverse), z)
        return PartiallyCentred(factor, scaled, inverse, linear, z, centre, u)

    @property
    def effects(self) -> Array:
        return times(self.factor, self.u)

    def log_density(self) -> Array:
        """Of z under the effects' own distribution, less ½ log 2π for each: (B,)."""
        return (small.log_diagonal(self.inverse_root) - (self.u**2).sum(axis=0) / 2).sum(axis=-1)

    def gradients(self, by_effects: Array) -> tuple[Array, Array, Array]:
        """Of `log_density` + a function of b with this gradient: in z, in h, and in Σ."""
        inverse, factor = self.inverse_root, self.factor
        by_z = times(inverse, times(transposed(factor), by_effects) - self.u)
        solved = times(transposed(inverse), by_z)
        through_root = _through_cholesky(small.plus_identity(_outer(self.z, by_z)), inverse)
        by_matrix = _outer(solved, self.centre) + through_root
        by_factor = _outer(by_effects, self.u) + _outer(self.linear, solved)
        by_factor -= times(self.scaled_precision, by_matrix + transposed(by_matrix))
        own = factor[..., 0]
        whitened = times(transposed(own), by_factor.sum(axis=-1))
        return by_z, times(factor, solved), _through_cholesky(whitened, small.lower_inverse(own))


def _outer(left: Array, right: Array) -> Array:
    return left[:, None] * right


def _through_cholesky(whitened: Array, inverse: Array) -> Array:
    """The gradient in L Lᵀ, from Lᵀ × that in L: L⁻ᵀ Φ(…) L⁻¹ (Murray, 2016)."""
    return times(transposed(inverse), times(small.lower_half(whitened), inverse))
