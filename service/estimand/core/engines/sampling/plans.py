"""How long importance sampling persists with a posterior, before HMC takes over."""

import math
from dataclasses import dataclass

from estimand.core.engines.draws import Goal
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.proposal import Proposal

FEW = 12
"""Up to this many dimensions weights can fit a mixture; past it, gradients do better."""

# They drop at the third attempt, when a mixture begins to spend draws on the tails.
_BARS_IN_FEW = (0.55, 0.45, 0.3, 0.28, 0.25, 0.2, 0.2, 0.15, 0.15, 0.1, 0.1, 0.07, 0.05, 0.05, 0.03)
# Where draws are cheap, HMC costs less than a second attempt does.
_BARS_IN_MANY, _BARS_IF_CHEAP_IN_MANY = (0.35, 0.15), (0.3,)
# In many dimensions HMC needs about as much work as so many draws for each effective one.
_DRAWS_EACH_IN_MANY = 12
# Every draw is weighed against every component, so each adds to the cost of all.
_MAX_COMPONENTS = 16
# A little too wide costs a few draws; a little too narrow costs the tails many.
_MARGIN = 0.4
# More margin for a mixture, and far more while few of its draws count: the mode is often the narrow
# head of a posterior whose mass it has yet to find.
_MIXTURE_MARGIN, _SEARCHING_MARGIN, _SEARCHING = 0.1, 0.4, 0.1
# Attempts within which a mixture still improves, so that a thin tail is worth another.
_IMPROVING_ATTEMPTS = 9
# Enough to refit a proposal to.
_DRAWS = 2000

# HMC cannot take over at a wall, so there the proposal grows further, on draws enough to fit it:
# about 400 for each component. A mixture with a component to spare needs up to a million in all,
# which past 10,000 rows would take minutes.
_BARS_AT_A_WALL = (*_BARS_IN_FEW, *[0.03] * 10)
_COMPONENTS_AT_A_WALL, _DRAWS_AT_A_WALL, _COSTLIEST_AT_A_WALL = 32, 13_000, 10_000
# Attempts before those larger samples, within which humps that stand apart are covered.
_QUICK_ATTEMPTS = 4


@dataclass(frozen=True, slots=True)
class SamplingPlan:
    bars: tuple[float, ...]
    """The share of its draws that a proposal must make effective, at each successive attempt."""
    stretch: float
    """What widens the first proposal."""
    components: int = 0
    """The most that a proposal may grow to; 0 in many dimensions, where it does not grow."""
    late_draws: int = _DRAWS
    draws_each: float = math.inf
    """For each effective draw that is asked for, at the most."""

    @staticmethod
    def of(proposal: Proposal, density: Density, goal: Goal) -> "SamplingPlan":
        stretch = 1 + _MARGIN / (1 if density.is_cheap else 2) / proposal.size**0.75
        if proposal.size > (FEW if len(proposal) == 1 else 4 * FEW):
            bars = _BARS_IF_CHEAP_IN_MANY if density.is_cheap else _BARS_IN_MANY
            return SamplingPlan(bars, stretch, draws_each=_DRAWS_EACH_IN_MANY)
        if goal.has_wall and density.cost <= _COSTLIEST_AT_A_WALL:
            return SamplingPlan(_BARS_AT_A_WALL, stretch, _COMPONENTS_AT_A_WALL, _DRAWS_AT_A_WALL)
        return SamplingPlan(_BARS_IN_FEW, stretch, _MAX_COMPONENTS)

    def draws_after(self, attempt: int) -> int:
        return self.late_draws if attempt >= _QUICK_ATTEMPTS else _DRAWS

    def stretch_after(self, attempt: int, efficiency: float) -> float:
        """`efficiency` is that attempt's share of effective draws."""
        if not self.components:
            return self.stretch
        if not efficiency > _SEARCHING:
            return self.stretch + _SEARCHING_MARGIN
        return self.stretch + _MIXTURE_MARGIN * (attempt > 0)

    def prefers_refits(self, attempt: int) -> bool:
        """To many more draws from a proposal that covers some tail thinly."""
        return self.components > 0 and attempt < _IMPROVING_ATTEMPTS
