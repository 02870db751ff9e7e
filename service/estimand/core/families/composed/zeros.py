"""A family of counts or amounts, with a chance p_zero of a zero that it did not give.

    P(X > x) = (1 − p_zero) S(x) / D,  for x ≥ 0

S is the base's tail. Inflation mixes zeros in, so D = 1. A hurdle cuts counts to x > 0, so
D = S(0). Amounts never give 0 themselves, and the two are then one.

Its own argument is logit p_zero. It is written on x itself, since log x has no place for 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from estimand.core.errors import InvalidRequest
from estimand.core.families.base.discrete import QUANTILE_SLACK
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import ANY_AMOUNT
from estimand.core.families.base.tails import log_difference
from estimand.core.families.binomial import UNIFORM_CHANCE
from estimand.core.families.composed.extension import Extension
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives, OnDemand
from estimand.core.numerics.links import IDENTITY, LOGIT
from estimand.core.numerics.log_sums import Summand, log_sum
from estimand.core.numerics.special import log1mexp, softplus, softplus_derivatives
from estimand.core.problem import Priors, ZerosKind

P_ZERO = Parameter("p_zero", LOGIT, UNIFORM_CHANCE, attains=(True, False))
# With less than this above 0, F has no digits left to invert, and all but that share is at 1.
_LEAST_INVERTIBLE = 1e-12
# A start leaves the counts at most one zero for this many other rows: about a Poisson mean of 1.6.
_OTHERS_PER_ZERO = 4
# Within this, odds neither overflow nor vanish in single precision.
_MODERATE_LOG_ODDS = 60.0


def with_zeros(family: Family, kind: ZerosKind) -> Family:
    if not family.takes_zeros:
        message = f"needs a family of counts or of positive amounts, and {family.name} is neither"
        raise InvalidRequest(("zeros",), f"{message}; remove it, or choose another family")
    return WithZeros(family, kind == "hurdle")


class WithZeros(Extension):
    def __init__(self, base: Family, hurdle: bool) -> None:
        super().__init__(base)
        is_count = base.support.integer
        self.hurdle, self._is_cut = hurdle or not is_count, hurdle and is_count
        self.parameters = (
            *base.parameters,
            replace(P_ZERO, role="atom" if self.hurdle else "inflation"),
        )
        self.argument_matrix = linalg.block_diag(base.loadings, 1.0).tolist()
        text = base.support.text if is_count else f"{base.support.text}, or x = 0"
        self.support = replace(base.support, text=text, includes_lower=True, atom=True)
        self.transform, self.additive, self.gaussian = IDENTITY, False, False
        self.overdispersed_form, self.own_fields = None, ()
        self.counts_successes = base.counts_successes and not hurdle
        self.off_atom = None if is_count else base

    def log_density(self, y: Array, *arguments: Array) -> Array:
        found = self.derivatives(y, arguments, 0)
        assert found is not None
        return found.value

    def log_constant(self, y: Array, trials: Array | None) -> Numeric:
        return np.where(y == 0, 0.0, self.base.log_constant(self._inner(y), trials))

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives | None:
        """Rows that are all zeros, or none, pay for only their own formula."""
        own, (log_odds,) = self.split(arguments)
        is_zero, log_odds = np.equal(y, 0), np.asarray(log_odds)
        if not is_zero.any():
            return self._of_others(y, own, log_odds, order)
        zeros = self._of_zeros(own, log_odds, order)
        if zeros is not None and is_zero.all():
            shape = np.broadcast_shapes(np.shape(y), np.shape(zeros.value), *map(np.shape, own))
            return replace(zeros, value=np.broadcast_to(zeros.value, shape))
        others = self._of_others(y, own, log_odds, order)
        if zeros is None or others is None:
            return None
        size = len(self.loadings)
        return Derivatives(
            np.where(is_zero, zeros.value, others.value),
            OnDemand(size, lambda i: np.where(is_zero, zeros.first[i], others.first[i])),
            OnDemand.triangle(
                size, lambda i, j: np.where(is_zero, zeros.second[i][j], others.second[i][j])
            ),
        )

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives | None:
        """The upper tail is the base's times a factor, and the lower is what that leaves."""
        if ((y < 0) | (y >= self.support.upper)).any() or (self._is_cut and not upper):
            return None
        (own, (log_odds,)), size = self.split(arguments), self.base_size
        applies = (y > 0) | self.support.integer
        found = self.base_tail_derivatives(self._inner(y), own, order, True, applies)
        if self._is_cut:
            if (zero := self._base_zero(own, order)) is None:
                return None
            found = _given_not_zero(found, zero, size)
        found = _times_complement(found, log_odds, order, size)
        certain = Derivatives(
            np.zeros(()), [0.0] * (size + 1), [[0.0] * (i + 1) for i in range(size + 1)]
        )
        return found if upper else log_difference(certain, found, order)

    def _of_zeros(self, own: list[Array], log_odds: Array, order: int) -> Derivatives | None:
        """log p_zero; under inflation, log(1 − p_zero) + log(odds + P(0))."""
        size = self.base_size
        if self.hurdle:
            value, complement, *variance = softplus_derivatives(-log_odds, order)
            return _with_own(Derivatives(-value), complement, variance, size)
        if (zero := self._base_zero(own, order)) is None:
            return None
        if not order and np.abs(log_odds).max(initial=0) < _MODERATE_LOG_ODDS:
            # Samplers spend most of their time here, and this form has one logarithm.
            plain = np.exp(log_odds)
            return Derivatives(np.log((np.exp(zero.value) + plain) / (plain + 1)))
        odds = Summand(Derivatives(log_odds, [1.0], [[0.0]]), [size])
        total = log_sum([Summand(zero, range(size)), odds], size + 1, order)
        return _times_complement(total, log_odds, order, size)

    def _of_others(
        self, y: Array, own: list[Array], log_odds: Array, order: int
    ) -> Derivatives | None:
        found = self._base_density(self._inner(y), own, order)
        if found is not None and self._is_cut:
            zero = self._base_zero(own, order)
            found = None if zero is None else _given_not_zero(found, zero, self.base_size)
        return None if found is None else _times_complement(found, log_odds, order, self.base_size)

    def _base_density(self, y: Array, own: list[Array], order: int) -> Derivatives | None:
        if order:
            return self.base.derivatives(y, own, order)
        return Derivatives(self.base.log_density(y, *own))

    def _base_zero(self, own: list[Array], order: int) -> Derivatives | None:
        """log P(0) under the base, with its constant."""
        zero = _zero_like(own)
        if (found := self._base_density(zero, own, order)) is None:
            return None
        constant = self.base.log_constant(zero, own[-1] if self.column == "trials" else None)
        return replace(found, value=found.value + constant) if np.any(constant) else found

    def _inner(self, x: Array) -> Array:
        """On the base's own scale."""
        if self.base.transform is IDENTITY:
            return x
        return self.base.transform.to_coordinate(np.where(x == 0, ANY_AMOUNT, x))

    def _base_tail(self, x: Array, own: list[Array], upper: bool) -> Array:
        return Distribution(self.base, own).log_tail(x, upper).astype(np.result_type(x, *own))

    def _log_factor(self, own: list[Array], log_odds: Array) -> Array:
        """log((1 − p_zero) / D): what every probability above 0 is multiplied by."""
        if not self._is_cut:
            return -softplus(log_odds)
        return -softplus(log_odds) - self.base.log_sf(_zero_like(own), *own)

    def log_sf(self, y: Array, *arguments: Array) -> Array:
        own, (log_odds,) = self.split(arguments)
        tail = self._base_tail(y, own, upper=True)
        return np.where(y < 0, 0.0, np.minimum(tail + self._log_factor(own, log_odds), 0))

    def log_cdf(self, y: Array, *arguments: Array) -> Array:
        own, (log_odds,) = self.split(arguments)
        if self._is_cut:
            inside = np.maximum(y, 1)
            below = np.where(y < 1, -np.inf, self.base.log_mass(_zero_like(own), inside, *own))
        else:
            below = self._base_tail(y, own, upper=False)
        total = np.logaddexp(-softplus(-log_odds), below + self._log_factor(own, log_odds))
        # Near 1 a sum has lost the digits that the other tail keeps.
        total = np.where(total > -0.1, log1mexp(self.log_sf(y, *arguments)), total)
        return np.where(y < 0, -np.inf, total)

    def quantile(self, q: Array, *arguments: Array) -> Array:
        own, (log_odds,) = self.split(arguments)
        p_zero, base = special.expit(log_odds), Distribution(self.base, own)
        at_zero = q <= p_zero * (1 + QUANTILE_SLACK)
        level = np.where(at_zero, 0.5, np.minimum((q - p_zero) / special.expit(-log_odds), 1))
        if not self._is_cut:
            return np.where(at_zero, 0.0, base.quantile(np.where(q == 1, 1, level)))
        above = base.sf(0.0)
        found = np.maximum(base.quantile(1 - above * (1 - level)), 1)
        return np.where(at_zero, 0.0, np.where((above < _LEAST_INVERTIBLE) & (q < 1), 1.0, found))

    def draw(self, rng: np.random.Generator, size: Shape, *arguments: Array) -> Array:
        if self._is_cut:
            return super().draw(rng, size, *arguments)
        own, (log_odds,) = self.split(arguments)
        drawn = Distribution(self.base, own).draw(rng, size)
        return np.where(rng.random(size) < special.expit(log_odds), 0.0, drawn)

    def mean(self, *arguments: Array) -> Array:
        own, (log_odds,) = self.split(arguments)
        return np.exp(self._log_factor(own, log_odds)) * self.base.mean(*own)

    def sd(self, *arguments: Array) -> Array:
        """Each raw moment is c times the base's, so the variance is c (sd² + (1 − c) mean²)."""
        own, (log_odds,) = self.split(arguments)
        log_factor, sd = self._log_factor(own, log_odds), self.base.sd(*own)
        variance = np.maximum(sd**2 - np.expm1(log_factor) * self.base.mean(*own) ** 2, 0)
        return np.exp(log_factor / 2) * np.sqrt(variance)

    def limited_mean(self, x: Array, *arguments: Array) -> Array:
        own, (log_odds,) = self.split(arguments)
        limited = Distribution(self.base, own).limited_mean(x)
        return np.where(x <= 0, x, np.exp(self._log_factor(own, log_odds)) * limited)

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        return self.extended(self.base.units(*self.split(arguments)[0]), [1.0])

    def resolutions(self, *arguments: Array) -> Sequence[Numeric]:
        return self.extended(self.base.resolutions(*self.split(arguments)[0]), [1.0])

    def data_bounds(self, least: Array, greatest: Array) -> Mapping[str, tuple[Numeric, Numeric]]:
        return self.base.data_bounds(least, greatest)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """The share of zeros, less some that counts may have given; and the base's own starts."""
        zeros, others = _tally(sample)
        own_zeros = np.zeros_like(zeros)
        if self.support.integer:
            own_zeros = np.minimum(zeros / 2, others / _OTHERS_PER_ZERO)
            kept = np.where(sample.y == 0, np.nan_to_num(own_zeros / zeros)[:, None], 1.0)
            rest = replace(sample, weights=sample.weights * kept)
        else:
            rest = self._amounts(sample)
        p_zero = (zeros if self.hurdle else zeros - own_zeros) / sample.n
        return [(*start, p_zero) for start in self.base.starts(rest, fixed)]

    def for_first_argument(self, sample: Sample) -> Sample:
        return replace(sample, y=self._inner(sample.y), weights=sample.weights * (sample.y != 0))

    def scaled_priors(self, sample: Sample) -> Priors:
        return self.base.scaled_priors(sample if self.support.integer else self._amounts(sample))

    def _amounts(self, sample: Sample) -> Sample:
        """The amounts above 0, as the base sees them. Zeros that remain are padding."""
        x, weights = np.broadcast_arrays(sample.y, sample.weights * (sample.y != 0))
        used = np.flatnonzero(weights.any(axis=0)) if weights.any() else slice(1)
        x, weights = x[:, used], weights[:, used]
        greatest = x.max(axis=1, keepdims=True, initial=0.0)
        x = np.where(x == 0, np.where(greatest > 0, greatest, ANY_AMOUNT), x)
        offset = None if sample.offset is None else sample.offset[:, used]
        return Sample(self._inner(x), weights, offset=offset)

    def condense(self, sample: Sample) -> Sample | None:
        """One row for all zeros, beside as few as the base makes of the amounts."""
        if self.support.integer:
            return None
        (zeros, others), amounts = _tally(sample), self._amounts(sample)
        few = self.base.condense(amounts) if (others > 0).all() else None
        # A row that stands for others may be one that no amount could be.
        if few is None or not (self.base.transform.to_value(few.y) > 0).all():
            few = amounts
        x, first = self.base.transform.to_value(few.y), np.zeros((len(zeros), 1))
        offset = None if few.offset is None else np.hstack([first, few.offset + 0 * x])
        return Sample(np.hstack([first, x]), np.hstack([zeros[:, None], few.weights]), None, offset)

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """Given the number of zeros, the amounts are a plain sample."""
        if self.off_atom is None or all(p.name in fixed for p in self.base.parameters):
            return {}
        return self.base.exact_intervals(self._amounts(sample), fixed, level)


def _zero_like(arguments: Sequence[Array]) -> Array:
    """A 0 that changes neither their precision nor their shape."""
    return np.zeros((1,) * np.ndim(arguments[0]), dtype=np.result_type(arguments[0]))


def _tally(sample: Sample) -> tuple[Array, Array]:
    """The weight of the zeros, and of the other rows."""
    return sample.total(sample.y == 0), sample.total(sample.y != 0)


def _given_not_zero(density: Derivatives, zero: Derivatives, size: int) -> Derivatives:
    """ℓ − log(1 − e^z) for z = log P(0). With r = e^z / (1 − e^z), it adds r z′ to the gradient."""
    value = density.value - log1mexp(zero.value)
    if not density.first:
        return Derivatives(value)
    odds = 1 / np.expm1(-zero.value)
    added = [odds * slope for slope in zero.first[:size]]

    def second(i: int, j: int) -> Numeric:
        outer = added[i] * (zero.first[j] + added[j])
        return density.second[i][j] + odds * zero.second[i][j] + outer

    first = [density.first[i] + added[i] for i in range(size)]
    return Derivatives(value, first, OnDemand.triangle(size, second))


def _times_complement(found: Derivatives, log_odds: Array, order: int, size: int) -> Derivatives:
    """Add log(1 − p_zero)."""
    if not order:
        return Derivatives(found.value - softplus(log_odds))
    value, p_zero, *variance = softplus_derivatives(log_odds, order)
    return _with_own(replace(found, value=found.value - value), -p_zero, variance, size)


def _with_own(found: Derivatives, slope: Array, variance: list[Array], size: int) -> Derivatives:
    """Add `slope` and −`variance` in logit p_zero, at `size`. Entries that `found` lacks are 0."""
    known = len(found.first)

    def second(i: int, j: int) -> Numeric:
        entry = found.second[i][j] if i < known else 0.0
        return entry - variance[0] if j == size else entry

    first = [*found.first, *[0.0] * (size + 1 - known)]
    first[size] = first[size] + slope if known > size else slope
    return Derivatives(found.value, first, OnDemand.triangle(size + 1, second))
