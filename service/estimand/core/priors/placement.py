"""A model's whole prior, as the parts that are placed on its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.numerics.arrays import Index
from estimand.core.priors.cuts import CentredCuts
from estimand.core.priors.effects import EffectPrior
from estimand.core.priors.intercepts import CentredIntercept
from estimand.core.priors.joint import DirichletPrior, JointPrior
from estimand.core.priors.scalar import ScalarPrior
from estimand.core.priors.slopes import SlopePrior
from estimand.core.problem import PriorSpec


@dataclass(frozen=True, slots=True)
class Placed:
    """A prior on one parameter, as a density over the quantity called `name`."""

    prior: ScalarPrior
    name: str
    power: float
    """That quantity is the parameter to this power."""
    is_default: bool


@dataclass(frozen=True, slots=True)
class Prior:
    spec: dict[str, PriorSpec]
    """As used, in a form that can be sent back."""
    scalars: Mapping[int, Placed]
    """By the parameter's place."""
    joint: JointPrior | None = None
    dirichlet: DirichletPrior | None = None
    slopes: Sequence[SlopePrior] = ()
    """At most one for each equation."""
    data_scaled: bool = False
    """Some default took its scale from the data, so the evidence means nothing."""
    effects: Sequence[EffectPrior] = ()
    """On several parameters of a factor at once. All are proper."""
    intercepts: Sequence[CentredIntercept] = ()
    """At most one for each of `equations`, in place of a prior on its intercept."""
    cuts: CentredCuts | None = None

    @property
    def proper(self) -> bool:
        several = (part.proper for part in (self.joint, self.dirichlet) if part is not None)
        alone = (placed.prior.proper for placed in self.scalars.values())
        return all(several) and all(alone) and not any(part.n_flat for part in self.slopes)

    def is_flat(self, place: int) -> bool:
        """Nothing holds this coefficient in: it has no prior density and no bound."""
        if (placed := self.scalars.get(place)) is not None:
            return placed.prior.family is None and all(placed.prior.open_ends)
        if self.joint is not None and place in self.joint.places:
            return not len(self.joint.root)
        if self.cuts is not None and place in self.cuts.places:
            return False
        if any(place == part.places[0] for part in self.intercepts):
            return False
        return not any(len(part.root) and place in part.places for part in self.slopes)

    @property
    def has_given(self) -> bool:
        """Some part is the caller's."""
        several = (*self.slopes, *self.intercepts, *self.effects, self.dirichlet, self.cuts)
        parts = (part for part in (*self.scalars.values(), *several) if part is not None)
        return self.joint is not None or not all(part.is_default for part in parts)

    def for_problems(self, problems: Index) -> "Prior":
        """Of some problems of a stack, whose priors on slopes may differ."""
        if not self.slopes:
            return self
        slopes = [part.for_problems(problems) for part in self.slopes]
        return replace(
            self, slopes=slopes, spec=self.spec | {part.key: part.spec for part in slopes}
        )

    def specs(self, count: int) -> list[dict[str, PriorSpec]]:
        """`spec`, for each of `count` stacked problems."""
        if all(part.widenings is None for part in self.slopes):
            return [self.spec] * count
        return [self.for_problems(own).spec for own in np.arange(count)[:, None]]

    def without_defaults(self) -> "Prior":
        """With those parameters left flat. Zellner's prior counts as a default when sent back."""
        scalars = {place: own for place, own in self.scalars.items() if not own.is_default}
        intercepts = [part for part in self.intercepts if not part.is_default]
        effects = [part for part in self.effects if not part.is_default]
        cuts = None if self.cuts is None or self.cuts.is_default else self.cuts
        return replace(
            self, scalars=scalars, cuts=cuts, slopes=(), intercepts=intercepts, effects=effects
        )


NO_PRIOR = Prior({}, {})
