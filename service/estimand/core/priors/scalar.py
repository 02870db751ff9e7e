"""A prior as the caller wrote it, checked: one distribution over one named quantity."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.errors import InvalidRequest, Path
from estimand.core.families.base.as_prior import Exponents
from estimand.core.families.base.distribution import arguments_of
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOGIT, Link
from estimand.core.priors.catalogue import PRIORS, PriorKind, check_fields
from estimand.core.problem import PriorSpec


@dataclass(frozen=True)
class ScalarPrior:
    spec: PriorSpec
    kind: PriorKind
    values: Mapping[str, float]
    """The family's parameters, by main name."""
    lower: float
    upper: float
    """Its own bounds, within the range of what it is a prior on."""

    @property
    def family(self) -> Family | None:
        """None for `flat`."""
        return self.kind.family

    @property
    def has_own_bounds(self) -> bool:
        return bool(self.kind.folded) or "lower" in self.spec or "upper" in self.spec

    @property
    def over_log(self) -> bool:
        """MAP takes the mode of its density over log θ."""
        return self.spec.get("over") == "log"

    @property
    def is_limit(self) -> bool:
        """`flat`, or a family with a hyperparameter of 0: it has no normalising constant."""
        if self.family is None:
            return True
        return self.kind.traits.exponents is not None and 0 in self.values.values()

    @property
    def transform(self) -> Link:
        return IDENTITY if self.family is None else self.family.transform

    @cached_property
    def arguments(self) -> list[Array]:
        assert self.family is not None
        return [np.asarray(a, dtype=float) for a in arguments_of(self.family, self.values)]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Where its density is positive."""
        if self.family is None:
            return self.lower, self.upper
        low_field, high_field = self.kind.traits.edges
        low = self.values[low_field] if low_field else self.family.support.lower
        high = self.values[high_field] if high_field else self.family.support.upper
        if self.family.has_moving_edge:
            low, high = self._quantiles(np.array([0.0, 1.0])).tolist()
        return max(low, self.lower), min(high, self.upper)

    @cached_property
    def open_ends(self) -> tuple[bool, bool]:
        """Whether it has infinite mass towards its low end, and towards its high end."""
        low, high = self.bounds
        if not self.is_limit:
            return False, False
        if self.family is None:
            return math.isinf(low), math.isinf(high)
        power, rate, scale, complement = self._exponents
        at_low = low == 0 and power <= 0 and not scale
        if self.transform is LOGIT:
            return at_low, high == 1 and complement == 0
        return at_low, math.isinf(high) and power >= 0 and not rate

    @property
    def proper(self) -> bool:
        return not any(self.open_ends)

    @cached_property
    def log_normaliser(self) -> float:
        """The log of the mass that `kernel` has within the bounds; 0 where that is infinite."""
        low, high = self.bounds
        if not self.proper or (math.isinf(low) and math.isinf(high)):
            return 0.0
        if self.family is None:
            return math.log(high - low)
        ends = self.transform.to_coordinate(np.array([[low], [high]]))
        if self.is_limit:
            return self._integrate_limit(*np.clip(ends[:, 0], -700, 700))
        cut = np.isfinite(ends[:, 0])
        if cut.all():
            return self.family.log_mass(ends[0], ends[1], *self.arguments).item()
        if cut[0]:
            return self.family.log_sf(ends[0], *self.arguments).item()
        return self.family.log_cdf(ends[1], *self.arguments).item() if cut[1] else 0.0

    def _integrate_limit(self, low: float, high: float) -> float:
        """Gauss–Legendre on 2,000 panels, so that none is wider than the kernel's features."""
        nodes, weights = np.polynomial.legendre.leggauss(16)
        half = (high - low) / 4000
        y = low + half * (2 * np.arange(2000)[:, None] + 1 + nodes)
        return float(special.logsumexp(self.limit_kernel(y)[0], b=half * weights))

    @property
    def _exponents(self) -> Exponents:
        assert self.kind.traits.exponents is not None
        return self.kind.traits.exponents(self.values)

    def limit_kernel(self, y: Array) -> tuple[Array, Array, Array]:
        """A limit's log density of y = log θ (logit θ, for beta), with two derivatives."""
        power, rate, scale, complement = self._exponents
        if self.transform is LOGIT:
            p, q = special.expit(y), special.expit(-y)
            value = power * special.log_expit(y) + complement * special.log_expit(-y)
            return value, power * q - complement * p, -(power + complement) * p * q
        up = rate * np.exp(y) if rate else np.zeros_like(y)
        down = scale * np.exp(-y) if scale else 0.0
        return power * y - up - down, power - up + down, -up - down

    def _quantiles(self, q: Array) -> Array:
        assert self.family is not None
        return self.transform.to_value(self.family.quantile(q, *self.arguments))

    @cached_property
    def centre(self) -> float:
        """A typical value; NaN where it is improper."""
        low, high = self.bounds
        if self.family is None or self.is_limit:
            return (low + high) / 2 if self.proper else math.nan
        ends = self.transform.to_coordinate(np.array([low, high]))
        reached = np.exp(self.family.log_cdf(ends, *self.arguments))
        middle = np.where(np.isfinite(ends), reached, [0.0, 1.0]).mean(keepdims=True)
        return float(np.clip(self._quantiles(np.clip(middle, 1e-12, 1 - 1e-12))[0], low, high))


def read_scalar_prior(spec: PriorSpec, path: Path, within: tuple[float, float]) -> ScalarPrior:
    name = spec["family"]
    kind = PRIORS.get(name)
    if kind is None or kind.applies_to != "parameter":
        message = f"{name} cannot be a prior here; use a continuous family, a half one, or flat"
        raise InvalidRequest((*path, "family"), message)
    check_fields(kind, spec, path)
    if spec.get("over", "value") not in ("value", "log"):
        raise InvalidRequest((*path, "over"), "must be value or log")
    numbers = {key: value for key, value in spec.items() if key not in ("family", "over")}
    for key, value in numbers.items():
        if not isinstance(value, float | int):
            raise InvalidRequest((*path, key), "must be a number")

    low = max(within[0], numbers.get("lower", -math.inf), 0.0 if kind.folded else -math.inf)
    high = min(within[1], numbers.get("upper", math.inf))
    values = (_folded_values if kind.folded else _family_values)(kind, numbers, path)
    prior = ScalarPrior(spec, kind, values, low, high)
    if prior.bounds[0] >= prior.bounds[1]:
        message = f"leaves no room within the parameter's range ({within[0]:g}, {within[1]:g})"
        raise InvalidRequest(path, f"{message}; check its bounds and its family")
    return prior


def _folded_values(kind: PriorKind, given: Mapping[str, float], path: Path) -> dict[str, float]:
    assert kind.family is not None
    for key in kind.folded:
        if given[key] <= 0:
            raise InvalidRequest((*path, key), "must be greater than 0")
    at_origin = {parameter.name: 0.0 for parameter in kind.family.parameters}
    return at_origin | {own: given[key] for key, own in kind.folded.items()}


def _family_values(kind: PriorKind, given: Mapping[str, float], path: Path) -> dict[str, float]:
    values = {}
    for parameter in kind.family.parameters if kind.family else ():
        key, power = parameter.name, 1.0
        if key not in given and parameter.alias:
            key, power = parameter.alias.name, parameter.alias.power
        may_be_zero = kind.traits.exponents is not None and power == 1
        if given[key] <= parameter.link.range[0] and not (may_be_zero and given[key] == 0):
            least = "0 or more" if may_be_zero else "greater than 0"
            raise InvalidRequest((*path, key), f"must be {least}")
        values[parameter.name] = float(given[key]) ** (1 / power)
    return values
