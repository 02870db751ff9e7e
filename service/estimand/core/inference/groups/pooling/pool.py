"""What a population of groups provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core import work
from estimand.core.engines.draws import Draws
from estimand.core.families.base.parameter import Parameter
from estimand.core.inference.groups.pooling.grid import Integrals
from estimand.core.inference.groups.pooling.neighbourhoods import Axis
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.priors.scalar import ScalarPrior
from estimand.core.problem import PriorSpec, Problem

MEAN, SPREAD = 0, 1
"""The places of a population's first parameters."""
BARELY = 1e-9
"""The decay of a likelihood that does fall, but more slowly than any power."""


@dataclass(frozen=True, slots=True)
class PopulationDraws:
    values: Sequence[Array]
    """Each of the pool's `parameters`, fixed ones too, at N draws."""
    axes: Sequence[Axis]
    """The free ones' coordinates. The spread is first: how far the mean may stray depends on it."""
    draws: Draws
    ess: float
    """The least of any parameter's."""


class Pool(ABC):
    """Groups whose parameters θ are drawn from a population.

    Groups with the same sufficient statistics are one *kind*: they have the same likelihood and
    the same posterior, so each kind is computed once.
    """

    names: Sequence[str]
    """The parameters that each group has for itself."""
    parameters: Sequence[Parameter]
    """The population's."""
    funnels: Sequence[tuple[int, int]] = ((SPREAD, MEAN),)
    """The places of each spread, and of the mean that it is the spread about."""
    regular_powers: Sequence[float] = (0, 0)
    """Many groups' likelihood is nearly normal in these powers of the parameters, even at no
    spread. 0 stands for the coordinate."""
    scaled_defaults: frozenset[str]
    """The parameters whose default priors take their scale from the data."""
    has_evidence: bool = True
    """False where the likelihood leaves out part of what the rows say."""
    constant: float
    """What the log likelihood of the rows has beyond the groups' `log_marginal`s."""
    guess: Array
    """Rough coordinates of the population's parameters."""
    unit: float = 1.0
    """An appreciable change in the coordinate of the population's mean."""
    cost: work.PoolCost = work.POOL_OF_COUNTS

    def __init__(self, size: Array, *statistics: Array) -> None:
        """A group's `size` is its trials, exposure or precision. Kinds are in order of size."""
        columns = np.array([size, *statistics])
        order = np.lexsort(columns[::-1])
        ordered = columns[:, order]
        is_new = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
        self.kind_of = np.empty(len(size), dtype=np.intp)
        self.kind_of[order] = is_new.cumsum() - 1
        self.repeats = np.bincount(self.kind_of)
        self.size, *self.statistics = ordered[:, is_new].copy()
        self.has_rows = self.size > 0

    def groups_beyond_mean(self, priors: Mapping[str, ScalarPrior]) -> int:
        """The groups that tell of a normal spread: integrating out a flat mean takes one."""
        location = priors.get("population_mean")
        return self.count(self.has_rows) - (location is not None and not location.proper)

    def count(self, chosen: Mask) -> int:
        """How many groups are of the `chosen` kinds."""
        return int(self.repeats[chosen].sum())

    @abstractmethod
    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        """log ∫ P(group | θ) P(θ | population) dθ as (B, kinds), for coordinates (B, 1)."""

    def log_shared(self, coordinates: Sequence[Array]) -> Array | float:
        """What the rows say of a shared parameter, beyond what the groups' statistics say."""
        return 0.0

    @abstractmethod
    def draw(self, values: Sequence[Array], kinds: Index, rng: np.random.Generator) -> list[Array]:
        """The rows' parameters given each of N populations, as coordinates (kinds, N)."""

    @abstractmethod
    def posteriors(
        self, kinds: Index, population: PopulationDraws, problem: Problem
    ) -> Iterator[Integrals]:
        """Of each of `names`, for `kinds` that have rows."""

    @abstractmethod
    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        """How steeply the log likelihood falls towards the two ends of each coordinate."""


def group_totals(model: Model, values: Array | float, count: int) -> Array:
    """Σ weight × value over the rows of each of `count` groups."""
    assert model.rows.groups is not None
    return np.bincount(model.rows.groups, (model.rows.weights * values)[0], count).astype(float)


def spread_prior(scale: float, power: float = 1.0) -> PriorSpec:
    """On x, whose relative spread s = 1 / √x then has density s^(power − 1) exp(−s² / 2 scale²)."""
    return {"family": "inverse_gamma", "shape": power / 2, "scale": 0.5 / scale**2}
