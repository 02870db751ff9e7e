"""What compositions share: a family that is its `base`, but for what it overrides."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from estimand.core.families.base.family import Family
from estimand.core.families.base.traits import Traits
from estimand.core.numerics.arrays import Array, Mask, Numeric
from estimand.core.numerics.differences import Derivatives


class Extension(Family):
    """Its arguments are the base's, then some of its own, then `trials` where it has them."""

    def __init__(self, base: Family) -> None:
        self.base = base
        self.base_size = len(base.loadings)
        """How many arguments the base has, without `trials`."""
        # Every declared trait, so that a new one needs no line here.
        for trait in (*Traits.__annotations__, *Family.__annotations__):
            setattr(self, trait, getattr(base, trait))

    def split(self, arguments: Sequence[Array]) -> tuple[list[Array], Sequence[Array]]:
        """The base's arguments, `trials` among them; and this family's own."""
        end = len(self.loadings)
        return [*arguments[: self.base_size], *arguments[end:]], arguments[self.base_size : end]

    def components(self, *arguments: Array) -> Sequence[tuple[Family, Sequence[Array]]]:
        return self.base.components(*self.split(arguments)[0])

    def base_tail_derivatives(
        self, y: Array, own: Sequence[Array], order: int, upper: bool, applies: Mask
    ) -> Derivatives:
        """At the base's own y. Where they do not apply, a row lies below all of its values."""
        if (found := self.base.tail_derivatives(y, own, order, upper)) is None:
            tail = partial(self.base.log_sf if upper else self.base.log_cdf, y)
            found = self.base.differenced(tail, own, order)
        return Derivatives(
            np.where(applies, found.value, 0.0 if upper else -np.inf),
            [np.where(applies, entry, 0.0) for entry in found.first],
            [[np.where(applies, entry, 0.0) for entry in row] for row in found.second],
        )

    def extended(self, of_base: Sequence[Numeric], own: Sequence[Numeric]) -> list[Numeric]:
        """An entry for each argument, from one for each of the base's and of its own."""
        return [*of_base[: self.base_size], *own, *of_base[self.base_size :]]
