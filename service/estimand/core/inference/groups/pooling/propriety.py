"""Whether a population's posterior has finite mass.

Where a prior has infinite mass, the likelihood must fall faster than the prior rises. Other models
are probed far out to see whether it does (`posterior/propriety`). Here the groups' exact integrals
give the rates, which `Pool.decays` states.
"""

import numpy as np

from estimand.core.errors import NoEstimate
from estimand.core.inference.groups.pooling.pool import Pool
from estimand.core.numerics.arrays import Array
from estimand.core.parameters.layout import Layout
from estimand.core.priors.placement import Placed, Prior

_FAR = np.array([-300.0, 300.0])  # a log or logit at which an improper prior is a pure power


def refuse_if_improper(pool: Pool, layout: Layout, prior: Prior) -> None:
    by_name = {layout.parameters[at].name: placed.prior for at, placed in prior.scalars.items()}
    decays = pool.decays(by_name, layout.fixed)
    for place, placed in prior.scalars.items():
        for end, size in enumerate(("small", "large")):
            if placed.prior.open_ends[end] and decays[place][end] <= _growths(placed)[end]:
                raise NoEstimate(
                    f"The posterior is improper: these groups do not rule out very {size} values "
                    f"of {placed.name}. Give it a proper prior."
                )


def _growths(placed: Placed) -> Array:
    """How steeply an improper log prior rises towards the two ends of its log or logit."""
    slopes = np.ones(2) if placed.prior.family is None else placed.prior.limit_kernel(_FAR)[1]
    return (slopes * placed.power * np.array([-1, 1])).round(12)
