"""A family of the registry with its parameters given, so that no density is written twice."""

from dataclasses import dataclass

import numpy as np

from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import Distribution, arguments_of
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class Member(Distribution):
    def density(self, x: Array) -> Array:
        return np.exp(self.log_density(x))


def member(name: str, **values: Array | float) -> Member:
    family = FAMILIES[name]
    return Member(family, arguments_of(family, values))
