"""A family of the registry with its parameters given, so that no density is written twice."""

from dataclasses import dataclass

import numpy as np

from service.core.arrays import Array
from service.core.families import FAMILIES
from service.core.families.distribution import Distribution, arguments_of


@dataclass(frozen=True, slots=True)
class Member(Distribution):
    def density(self, x: Array) -> Array:
        return np.exp(self.log_density(x))


def member(name: str, **values: Array | float) -> Member:
    family = FAMILIES[name]
    return Member(family, arguments_of(family, values))
