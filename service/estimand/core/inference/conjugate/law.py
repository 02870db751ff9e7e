"""What the law of an exact posterior gives, for many sets of hyperparameters at a time.

Hyperparameters are arrays of one shape, or NumPy scalars, which cost a tenth as much as arrays of
one value. Arguments broadcast against them. A moment that does not exist is inf or NaN.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import Distribution, arguments_of
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.links import IDENTITY, Link

Ends = tuple[Array, Array]


class Law(ABC):
    __match_args__: ClassVar[tuple[str, ...]]
    link: ClassVar[Link] = IDENTITY
    """Maps its values onto the whole line."""

    @property
    def size(self) -> int:
        return getattr(self, self.__match_args__[0]).size

    def take(self, index: Any) -> Self:
        parts = [getattr(self, name) for name in self.__match_args__]
        return type(self)(*[p[index] if isinstance(p, np.ndarray) else p for p in parts])

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def sd(self) -> Array: ...

    @abstractmethod
    def density(self, x: Array) -> Array: ...

    @abstractmethod
    def cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def quantile(self, q: Numeric) -> Array: ...

    @abstractmethod
    def coordinates(self, rng: np.random.Generator, count: int) -> Array:
        """Draws (count, size) on the scale of `link`, where none is rounded onto an edge."""

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.link.to_value(self.coordinates(rng, count))

    def interval(self, level: float) -> Ends:
        return self.quantile(0.5 - level / 2), self.quantile(0.5 + level / 2)

    def hdi(self, level: float) -> Ends:
        """The shortest interval; this default is for a symmetric density."""
        return self.interval(level)


class FamilyLaw(Law):
    """A member of a family in the registry, which gives whatever the law does not override."""

    @property
    @abstractmethod
    def member(self) -> Distribution: ...

    def mean(self) -> Array:
        member = self.member
        return member.family.mean(*member.arguments)

    def sd(self) -> Array:
        member = self.member
        return member.family.sd(*member.arguments)

    def density(self, x: Array) -> Array:
        return self.member.density(x)

    def cdf(self, x: Array) -> Array:
        return self.member.cdf(x)

    def quantile(self, q: Numeric) -> Array:
        member = self.member
        return self.link.to_value(member.family.quantile(as_numpy(q), *member.arguments))

    def coordinates(self, rng: np.random.Generator, count: int) -> Array:
        member = self.member
        return member.family.draw(rng, (count, self.size), *member.arguments)


def member(name: str, **values: Numeric) -> Distribution:
    """A family of the registry with its parameters given, so that no density is written twice."""
    family = FAMILIES[name]
    return Distribution(family, arguments_of(family, values))


def as_numpy(numbers: Numeric) -> Any:
    """As an array or a NumPy scalar, which a family's formulas take for one."""
    return np.float64(numbers)
