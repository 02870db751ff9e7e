"""What a family declares about its use as a prior. Most need declare nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

Values = Mapping[str, float]


class Exponents(NamedTuple):
    """Of the density θ^(power − 1) (1 − θ)^(complement − 1) exp(−rate θ − scale / θ)."""

    power: float
    rate: float = 0.0
    scale: float = 0.0
    complement: float = 1.0


@dataclass(frozen=True, slots=True)
class PriorTraits:
    edges: tuple[str | None, str | None] = (None, None)
    """The fields that are the low and the high end of its support."""
    exponents: Callable[[Values], Exponents] | None = None
    """Where a field may be 0: the density without its constant, which is then improper."""
    is_gaussian: bool = False
    """Over the family's `transform` of the parameter, as a lognormal is over the logarithm."""
    has_kink: bool = False
    """Its log density has a corner at its centre."""
    tail_index: Callable[[Values], float] | None = None
    """Where both tails fall as a power, P(|θ| > t) ~ t^−index."""
