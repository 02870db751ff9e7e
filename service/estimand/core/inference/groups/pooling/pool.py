"""What a conjugate population provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.families.base.family import Family, Parameter
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.priors.scalar import ScalarPrior


@dataclass(frozen=True, slots=True)
class Moments:
    mean: Array
    variance: Array


@dataclass(frozen=True, slots=True)
class Extent:
    """Where a distribution lies, on the scale of its family's transform."""

    centre: Array
    width: Array
    """The distance over which its density changes near the centre."""
    low: Array
    high: Array


class Pool(ABC):
    """Groups whose parameter is drawn from a population, each reduced to a `statistic` and `size`.

    Groups with the same pair are one *kind*: they have the same likelihood and the same posterior.
    Population parameters come in the order mean, spread, and then any that the rows share.
    """

    conditional: Family
    """The family of the population, and so of a group's parameter given the population."""
    parameters: Sequence[Parameter]
    scaled_defaults: frozenset[str] = frozenset()
    """The parameters whose default priors take their scale from the data."""
    constant: float
    """What the log likelihood of the rows has beyond the groups' `log_marginal`s."""
    guess: Array
    """Rough coordinates of the population's parameters."""
    unit: float = 1.0
    """An appreciable change in the coordinate of the population's mean."""

    def __init__(self, statistic: Array, size: Array) -> None:
        kinds, self.kind_of, self.repeats = np.unique(
            size + 1j * statistic, return_inverse=True, return_counts=True
        )
        self.size, self.statistic = kinds.real.copy(), kinds.imag.copy()
        self.has_rows = self.size > 0

    def count(self, chosen: np.ndarray) -> int:
        """How many groups are of the `chosen` kinds."""
        return int(self.repeats[chosen].sum())

    @abstractmethod
    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        """log ∫ P(group | θ) P(θ | population) dθ as (B, kinds), for coordinates (B, 1)."""

    def log_shared(self, coordinates: Sequence[Array]) -> Array | float:
        """What the rows say of a shared parameter, beyond what the groups' statistics say."""
        return 0.0

    @abstractmethod
    def moments(self, values: Sequence[Array], kinds: Index) -> Moments:
        """Of θ given each of N values of the population's parameters: (kinds, N)."""

    @abstractmethod
    def matched(self, moments: Moments) -> list[Array]:
        """The arguments at which `conditional` has these moments."""

    @abstractmethod
    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        """With at most exp(−depth) of the mass beyond each end."""

    @abstractmethod
    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        """How steeply the log likelihood falls towards the two ends of each coordinate."""


def group_totals(model: Model, values: Array | float, count: int) -> Array:
    """Σ weight × value over the rows of each of `count` groups."""
    assert model.rows.groups is not None
    return np.bincount(model.rows.groups, (model.rows.weights * values)[0], count).astype(float)
