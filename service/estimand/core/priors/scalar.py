"""A prior as the caller wrote it, checked: one distribution over one named quantity."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import arguments_of
from estimand.core.families.base.family import Family
from estimand.core.model.terms import log_mass
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, Link
from estimand.core.problem import PriorSpec

HALVES = {
    "half_normal": ("normal", {"scale": "sigma"}),
    "half_cauchy": ("cauchy", {"scale": "scale"}),
    "half_student_t": ("student_t", {"df": "df", "scale": "scale"}),
}
"""Each is a family at location 0, cut at 0; with the names that its parameters have there."""

_ZERO_ALLOWED = ("beta", "gamma", "inverse_gamma", "pareto")


@dataclass(frozen=True)
class ScalarPrior:
    spec: PriorSpec
    family: Family | None
    """None for `flat`."""
    values: Mapping[str, float]
    """The family's parameters, by main name."""
    lower: float
    upper: float
    """Its own bounds, within the range of what it is a prior on."""

    @property
    def has_own_bounds(self) -> bool:
        return self.spec["family"] in HALVES or "lower" in self.spec or "upper" in self.spec

    @property
    def is_limit(self) -> bool:
        """`flat`, or a family with a hyperparameter of 0: it has no normalising constant."""
        if self.family is None:
            return True
        return self.family.name in _ZERO_ALLOWED and 0 in self.values.values()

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
        low, high = self.family.support.lower, self.family.support.upper
        if self.family.name == "pareto":
            low = self.values["scale"]
        elif self.family.name == "uniform":
            low, high = self.values["lower"], self.values["upper"]
        elif any(p.regular_above > -np.inf for p in self.family.parameters):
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
        power, decay, rise, complement = self._exponents
        at_low = low == 0 and power <= 0 and not rise
        if self.family.name == "beta":
            return at_low, high == 1 and complement == 0
        return at_low, math.isinf(high) and power >= 0 and not decay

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
            return log_mass(self.family, ends[0], ends[1], self.arguments).item()
        if cut[0]:
            return self.family.log_sf(ends[0], *self.arguments).item()
        return self.family.log_cdf(ends[1], *self.arguments).item() if cut[1] else 0.0

    def _integrate_limit(self, low: float, high: float) -> float:
        nodes, weights = np.polynomial.legendre.leggauss(16)
        half = (high - low) / 4000
        y = low + half * (2 * np.arange(2000)[:, None] + 1 + nodes)
        return float(special.logsumexp(self.limit_kernel(y)[0], b=half * weights))

    @property
    def _exponents(self) -> tuple[float, float, float, float]:
        """(a, b, c, d) of a limit, whose density is θ^(a−1) exp(−bθ − c/θ) (1 − θ)^(d−1)."""
        values, name = self.values, self.spec["family"]
        if name == "beta":
            return values["alpha"], 0.0, 0.0, values["beta"]
        if name == "gamma":
            return values["shape"], values["rate"], 0.0, 1.0
        return -values["shape"], 0.0, values["scale"] if name == "inverse_gamma" else 0.0, 1.0

    def limit_kernel(self, y: Array) -> tuple[Array, Array, Array]:
        """A limit's log density of y = log θ (logit θ, for beta), with two derivatives."""
        power, decay, rise, complement = self._exponents
        if self.spec["family"] == "beta":
            p, q = special.expit(y), special.expit(-y)
            value = power * special.log_expit(y) + complement * special.log_expit(-y)
            return value, power * q - complement * p, -(power + complement) * p * q
        up = decay * np.exp(y) if decay else np.zeros_like(y)
        down = rise * np.exp(-y) if rise else 0.0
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
    given = {key: value for key, value in spec.items() if key != "family"}
    for key, value in given.items():
        if not isinstance(value, float | int):
            raise InvalidRequest((*path, key), "must be a number")
    low, high = within
    if name != "uniform":
        low, high = max(low, given.pop("lower", low)), min(high, given.pop("upper", high))
    family, values = None, {}
    if name in HALVES:
        whole, renamed = HALVES[name]
        family, low = FAMILIES[whole], max(low, 0.0)
        _require(given, {key: key for key in renamed}, path, name)
        for key, value in given.items():
            if value <= 0:
                raise InvalidRequest((*path, key), "must be greater than 0")
        values = {p.name: 0.0 for p in family.parameters}
        values |= {renamed[key]: value for key, value in given.items()}
    elif name in FAMILIES and not FAMILIES[name].support.integer:
        family = FAMILIES[name]
        values = _family_values(family, given, path)
    elif name == "flat":
        _require(given, {}, path, name)
    else:
        message = f"{name} cannot be a prior here; use a continuous family, a half one, or flat"
        raise InvalidRequest((*path, "family"), message)
    prior = ScalarPrior(spec, family, values, low, high)
    if prior.bounds[0] >= prior.bounds[1]:
        message = f"leaves no room within the parameter's range ({within[0]:g}, {within[1]:g})"
        raise InvalidRequest(path, f"{message}; check its bounds and its family")
    return prior


def _require(given: Mapping[str, float], names: Mapping[str, str], path: Path, family: str) -> None:
    """`names` maps each accepted name to its main one; each main one must be given once."""
    for key in given:
        if key not in names:
            raise unknown_name((*path, key), f"parameter of {family}", key, names)
    seen = [names[key] for key in given]
    for main in names.values():
        if seen.count(main) != 1:
            fault = "is given under two names" if main in seen else f"is required by {family}"
            raise InvalidRequest((*path, main), fault)


def _family_values(family: Family, given: Mapping[str, float], path: Path) -> dict[str, float]:
    names = {p.name: p.name for p in family.parameters}
    names |= {p.alias.name: p.name for p in family.parameters if p.alias}
    _require(given, names, path, family.name)
    values = {}
    for parameter in family.parameters:
        key, power = parameter.name, 1.0
        if key not in given and parameter.alias:
            key, power = parameter.alias.name, parameter.alias.power
        may_be_zero = family.name in _ZERO_ALLOWED and power == 1
        if given[key] <= parameter.link.range[0] and not (may_be_zero and given[key] == 0):
            least = "0 or more" if may_be_zero else "greater than 0"
            raise InvalidRequest((*path, key), f"must be {least}")
        values[parameter.name] = float(given[key]) ** (1 / power)
    return values
