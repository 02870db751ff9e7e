"""Priors on the ordered cuts of an ordinal model: independent ones, given that they are in order.

In a regression the default is on cut[j] − x̄β, which does not depend on the predictors' origins.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.errors import InvalidRequest
from estimand.core.families.base.distribution import Distribution
from estimand.core.numerics.arrays import Array
from estimand.core.parameters.layout import Layout
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior
from estimand.core.priors.slopes import Scaling
from estimand.core.problem import Priors

CENTRED_CUT = "centred_cut"
# Quantiles of each prior between which the chance of being in order is summed, to about 1e-4.
_LEVELS = special.expit(np.linspace(-20, 20, 801))


@dataclass(frozen=True, slots=True)
class CentredCuts:
    """`prior` is on each entry of `matrix` @ the parameters."""

    prior: ScalarPrior
    places: Sequence[int]
    matrix: Array
    is_default: bool


def read_centred_cuts(
    given: Priors,
    layout: Layout,
    covered: Collection[int | None],
    scaling: Callable[[int], Scaling | None],
) -> CentredCuts | None:
    """None without predictors, or where the caller has put a prior on the cuts themselves."""
    places, spec, path = layout.cuts, given.get(CENTRED_CUT), ("prior", CENTRED_CUT)
    if not places:
        return None
    has_own = layout.parameters[places[0]].prior_key in given or any(p in covered for p in places)
    if layout.encoding is None or has_own:
        if spec is not None:
            message = "needs `predictors`, and no other prior on the cuts; remove it"
            raise InvalidRequest(path, message)
        return None
    prior = read_scalar_prior(
        spec or layout.parameters[places[0]].default_prior, path, (-np.inf, np.inf)
    )
    refuse_unless_smooth(prior, CENTRED_CUT)
    if not prior.proper:
        raise InvalidRequest(path, "must be proper; for flat cuts, put the prior on `cut`")
    matrix = np.eye(len(layout.parameters))[places]
    if (own := scaling(0)) is not None:
        matrix[:, layout.coefficient_blocks[0][1][1:]] = -own.means()[1:]
    return CentredCuts(prior, places, matrix, spec is None)


def refuse_unless_smooth(prior: ScalarPrior, key: str) -> None:
    """A point holds the gaps between cuts, so a cut's bound or corner would lie along no axis."""
    if np.isfinite(prior.bounds).any() or prior.kind.traits.has_kink:
        message = "must have no bound and no corner, since cuts are ordered; use one such as normal"
        raise InvalidRequest(("prior", key), message)


def log_chance_of_order(priors: Mapping[int, ScalarPrior], places: Sequence[int]) -> float:
    """log P(c₁ < c₂ < …) for independent cuts; 0 unless each has a proper prior of its own."""
    if not all(place in priors and priors[place].proper for place in places):
        return 0.0
    own = [priors[place] for place in places]
    if all(prior.spec == own[0].spec for prior in own):
        return -float(special.gammaln(len(own) + 1))
    laws = [Distribution(prior.family, prior.arguments) for prior in own if prior.family]
    # Past a few dozen cuts, some of them mark out the range as finely as all would.
    grid = np.unique([law.quantile(_LEVELS) for law in laws[:: len(laws) // 32 + 1]])
    # Gⱼ(t) = P(c₁ < … < cⱼ ≤ t) = ∫ Gⱼ₋₁ dFⱼ, by the trapezoid rule.
    reached, total = np.ones(len(grid)), 0.0
    for law in laws:
        reached = np.append(0, np.cumsum((reached[1:] + reached[:-1]) / 2 * np.diff(law.cdf(grid))))
        if not reached[-1] > 0:
            raise InvalidRequest(("prior",), "leaves the cuts no chance to rise; put them in order")
        reached, total = reached / reached[-1], total + float(np.log(reached[-1]))
    return total
