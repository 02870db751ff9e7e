"""What every exact posterior gives. Arrays and lists have an entry for each stacked problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.errors import NoEstimate
from estimand.core.inference.conjugate.exact_marginals import summarise
from estimand.core.inference.conjugate.law import Law
from estimand.core.inference.conjugate.predictives import Conditions, Predictive
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.problem import PriorSpec
from estimand.core.results.common import Covariance
from estimand.core.results.posterior import Marginal

Spec = dict[str, PriorSpec]


@dataclass(frozen=True, slots=True)
class MarginalBlock:
    """Marginals of one kind. For G problems, name i has the entries from i × G of `law`."""

    names: Sequence[str]
    law: Law


@dataclass(frozen=True)
class ExactPosterior(ABC):
    model: Model
    proper: Mask
    """Where this is false, the problem has a `refusal`, and its other entries mean nothing."""
    log_evidence: Array
    """NaN where the prior is improper."""

    @abstractmethod
    def blocks(self) -> list[MarginalBlock]:
        """The marginal of every reported name, in order."""

    @abstractmethod
    def specs(self) -> list[Spec]:
        """The posterior, written as a prior."""

    @abstractmethod
    def covariances(self) -> list[Covariance]: ...

    @abstractmethod
    def prior_shares(self) -> Array:
        """The prior's part in each free parameter's posterior precision: (problems, free)."""

    @abstractmethod
    def points(self, rng: np.random.Generator, count: int, problem: int = 0) -> Array:
        """Independent draws (count, k) in the model's frame."""

    @abstractmethod
    def refusal(self, problem: int) -> NoEstimate:
        """Why this problem's posterior is improper."""

    def rests_on_prior(self) -> Mask:
        """Free parameters that only a prior of at most one event keeps off an edge of their range.

        The posterior mean is then about an sd or more from the data's own estimate, the edge.
        """
        return np.zeros((len(self.proper), len(self.model.layout.free)), dtype=bool)

    def quantile_points(self, q: Array, problem: int | Index = 0) -> Array | None:
        """Where one parameter is free, the points (len(q), 1) at its quantiles.

        `problem` may give one for each q.
        """
        return None

    def points_from(self, values_of: Callable[[Law], Array], problem: int = 0) -> Array | None:
        """Points made from independent `values_of` (count, 1) a few laws, where a few suffice."""
        return None

    def law(self, name: str) -> Law:
        block = next(block for block in self.blocks() if name in block.names)
        start = block.names.index(name) * len(self.proper)
        return block.law.take(slice(start, start + len(self.proper)))

    def marginals(
        self, level: float, quantiles: Sequence[float] = (), include: Collection[str] | None = None
    ) -> list[dict[str, Marginal]]:
        names: list[str] = []
        found: list[Marginal] = []
        for block in self.blocks():
            names += block.names
            found += summarise(block.law, level, quantiles, include)
        count = len(self.proper)
        return [dict(zip(names, found[g::count], strict=True)) for g in range(count)]


class WithPredictive(ExactPosterior):
    """New rows have a formula. Those of any other posterior are described from its `points`."""

    @abstractmethod
    def predictive(self, new: Conditions) -> Predictive: ...

    def linear_predictor(self, new: Conditions) -> Law | None:
        """For a normal or lognormal family, the posterior of mu at each new row."""
        return None


def improper(cause: str, way_out: str) -> NoEstimate:
    return NoEstimate(f"the posterior is improper, because {cause}; {way_out}")


def finite(log_evidence: Array) -> Array:
    """NaN for ±∞: an improper prior has an infinite normaliser, and so no evidence."""
    return log_evidence + 0 * log_evidence


def unseen(before: Array, after: Array) -> Mask:
    """A count of events that is 1 or less in the prior, and to which the rows add nothing."""
    return (after == before) & (after <= 1)
