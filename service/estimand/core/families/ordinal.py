"""The ordinal family, or cumulative link model: P(Y ≤ j-th category) = F(cut[j] − xβ).

y is the category's place, from 0. The first argument is xβ − cut[1], so that cut[1] is the
intercept, with its sign turned. The others are the later cuts' distances from cut[1].
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.errors import InvalidRequest
from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.labelled import Labelled
from estimand.core.families.base.location_scale import Standard
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.binomial import CURVES
from estimand.core.families.logistic import StandardLogistic
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import IDENTITY
from estimand.core.numerics.neighbours import Neighbours
from estimand.core.numerics.special import log1mexp, softplus

# Ordered draws of a standard logistic: under the logit link, all shares are equally likely. A wider
# prior would inflate slopes, since cuts that lie further apart have more room.
_CUT = Parameter(
    "cut", IDENTITY, {"family": "logistic", "loc": 0.0, "scale": 1.0}, role="cut", prior_key="cut"
)
# Stands for the infinite cuts at both ends. Its square is finite in single precision.
_FAR = 1e15


def _logistic_mass(low: Array, high: Array) -> Array:
    """F(high) − F(low) = F(high) S(low) (1 − exp(low − high))."""
    return log1mexp(low - high) - softplus(-high) - softplus(low)


def _normal_mass(low: Array, high: Array) -> Array:
    """A range is mirrored into the lower tail, where Φ keeps its digits."""
    whole = special.log_ndtr(np.minimum(high, -low))
    return whole + log1mexp(special.log_ndtr(np.minimum(low, -high)) - whole)


def _extreme_mass(low: Array, high: Array) -> Array:
    """S(low) − S(high), with S(z) = exp(−eᶻ)."""
    return log1mexp(np.exp(high) * np.expm1(low - high)) - np.exp(low)


@dataclass(frozen=True, slots=True)
class _Latent:
    standard: Standard
    log_mass: Callable[[Array, Array], Array]
    """log (F(high) − F(low))."""


_LATENT = {
    "logit": _Latent(StandardLogistic(), _logistic_mass),
    "probit": _Latent(CURVES["probit"], _normal_mass),
    "cloglog": _Latent(CURVES["cloglog"], _extreme_mass),
}


class Ordinal(Labelled):
    name = "ordinal"
    density = "F(cut[x]) − F(cut[x − 1]), where `link` gives F"
    scipy = "multinomial(n=1, p=diff(logistic.cdf([-inf, *cut, inf])))"
    r = "diff(plogis(c(-Inf, cut, Inf)))[x]"
    parameters: tuple[Parameter, ...] = (_CUT,)
    ordered = True
    regressed = "cut"
    linked = "chance of a higher category"
    other_links = tuple(CURVES)

    def __init__(self, link: str = "logit", labels: Sequence[str] = ()) -> None:
        super().__init__(labels or ("0", "1"))
        self.regression_link, self._latent = link, _LATENT[link]
        if labels:
            first, *later = (replace(_CUT, name=f"cut[{j}]") for j in range(1, len(labels)))
            self.parameters = (replace(first, role="intercept"), *later)
            self.regressed = first.name

    @cached_property
    def loadings(self) -> Array:
        matrix = np.eye(len(self.parameters))
        matrix[:, 0] = -1.0
        return matrix

    def with_link(self, link: str) -> Family:
        return Ordinal(link)

    def with_labels(self, labels: Sequence[str], is_regression: bool) -> Labelled:
        if len(labels) < 2:
            raise InvalidRequest(("categories",), "must be two or more; list the unseen ones too")
        return Ordinal(self.regression_link, labels)

    def log_density(self, y: Array, *arguments: Array) -> Array:
        return self._latent.log_mass(*_latent_range(y, arguments))

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        """With r = ±f(z) / P at each end z: ℓ′ = r, ℓ″ = r ((log f)′ − r), and −r r across."""
        ends = _latent_range(y, arguments)
        value = self._latent.log_mass(*ends)
        low, high = (self._latent.standard.derivatives(end, 1) for end in ends)
        at_low, at_high = -np.exp(low.value - value), np.exp(high.value - value)
        rows = Neighbours(np.asarray(y).astype(np.intp) - 1, len(arguments))
        first = rows.gradient(-(at_low + at_high), at_low, at_high)
        if order < 2:
            return Derivatives(value, first)
        in_low, across = at_low * (low.first[0] - at_low), -at_low * at_high
        # An extreme value's (log f)′ overflows where its f is 0.
        in_high = at_high * (np.maximum(high.first[0], -_FAR) - at_high)
        with_low, with_high = -(in_low + across), -(in_high + across)
        second = [[-(with_low + with_high)], [with_low, in_low], [with_high, across, in_high]]
        return Derivatives(value, first, rows.hessian(second))

    def label_inputs(self, arguments: Array, labels: Index) -> Array:
        """cut − xβ below and above it. The outer labels lack one, which stays far away."""
        cuts = np.zeros((len(arguments), arguments.shape[1] + 2, arguments.shape[2]))
        cuts[:, 2:-1], cuts[:, 0, -1], cuts[:, -1, -1] = arguments[:, 1:], -_FAR, _FAR
        cuts[:, 1:-1] -= arguments[:, :1]
        return cuts[np.arange(len(cuts))[:, None], np.column_stack([labels, labels + 1])]

    def label_log_odds(self, low: Array, high: Array) -> Array:
        standard = self._latent.standard
        outside = np.logaddexp(standard.log_cdf(low), standard.log_sf(high))
        return self._latent.log_mass(low, high) - outside

    def label_chance(self, low: Array, high: Array) -> Array:
        standard = self._latent.standard
        return np.exp(standard.log_cdf(high)) - np.exp(standard.log_cdf(low))

    def probabilities(self, *arguments: Array) -> Array:
        cuts = _cuts(arguments) - np.expand_dims(arguments[0], -1)
        return np.exp(self._latent.log_mass(cuts[..., :-1], cuts[..., 1:]))

    def log_tail(self, y: Array, upper: bool, *arguments: Array) -> Array:
        high, standard = _latent_range(y, arguments)[1], self._latent.standard
        return standard.log_sf(high) if upper else standard.log_cdf(high)

    def quantile(self, q: Array, *arguments: Array) -> Array:
        latent = self._latent.standard.quantile(q) + arguments[0]
        return (_cuts(arguments)[..., 1:-1] < latent[..., None]).sum(axis=-1, dtype=float)

    def mean(self, *arguments: Array) -> Array:
        return self.probabilities(*arguments) @ self._scores

    def sd(self, *arguments: Array) -> Array:
        chances = self.probabilities(*arguments)
        deviations = self._scores - (chances @ self._scores)[..., None]
        return np.sqrt(np.vecdot(chances, deviations**2))

    @cached_property
    def _scores(self) -> Array:
        """The categories' own values where they are numbers, and otherwise 1, 2, 3, …."""
        with suppress(ValueError):
            if np.isfinite(values := np.array(self.labels, dtype=float)).all():
                return values
        return np.arange(1.0, len(self.labels) + 1)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """F⁻¹ of the running shares. An unseen category gets half a row, to keep the cuts apart."""
        counts = sample.tally(len(self.labels))
        reached = np.where(counts > 0, counts, 0.5).cumsum(axis=1)
        return [list(self._latent.standard.quantile(reached[:, :-1] / reached[:, -1:]).T)]

    def condense(self, sample: Sample) -> Sample | None:
        """A row for each category. An unseen one may be impossible, so pads as the commonest."""
        if sample.offset is not None:
            return None
        counts = sample.tally(len(self.labels))
        places = np.where(counts > 0, np.arange(counts.shape[1]), counts.argmax(axis=1)[:, None])
        return Sample(places.astype(float), counts)


def _cuts(arguments: Sequence[Array]) -> Array:
    """Each cut less cut[1], with the two infinite ones, along a new last axis."""
    first, *distances = arguments
    work.CUTS.charge(len(distances))
    shape = np.broadcast_shapes((1,), *map(np.shape, distances))
    cuts = np.zeros((*shape, len(arguments) + 2), np.result_type(first))
    cuts[..., 0], cuts[..., -1] = -_FAR, _FAR
    for place, distance in enumerate(distances, 2):
        cuts[..., place] = distance
    return cuts


def _latent_range(y: Array, arguments: Sequence[Array]) -> tuple[Array, Array]:
    """cut − xβ, below and above the category y."""
    cuts = _cuts(arguments)
    starts = np.arange(0, cuts.size, cuts.shape[-1]).reshape(cuts.shape[:-1])
    places = starts + np.asarray(y).astype(np.intp)
    return cuts.take(places) - arguments[0], cuts.ravel()[1:].take(places) - arguments[0]
