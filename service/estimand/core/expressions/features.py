"""A distribution's mean, sd, quantiles and tails, each on the link that spans its range."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT, Link

# Values in no special position that any argument of any family may take; 1/df is above 1 in one.
_PROBES = np.array([0.31, 1.73, 0.57])


@dataclass(frozen=True, slots=True)
class Feature:
    link: Link
    coordinate: Callable[..., Array]
    """Of the q or x that it is taken at, if any, and then of the family's arguments."""
    stepped: bool = False
    may_shift: bool = False
    """For some families the coordinate is the first argument plus a constant."""
    direct: Callable[..., Array] | None = None
    """Its value, where that costs less than its coordinate."""

    def value(self, *inputs: Array) -> Array:
        if self.direct is not None:
            return self.direct(*inputs)
        return self.link.to_value(self.coordinate(*inputs))

    def shift(self, leading: Sequence[float], others: Sequence[float | None]) -> float | None:
        """That constant, if there is one. `others` are the later arguments, None where free."""
        if not self.may_shift:
            return None
        first = _PROBES[::-1] - 1
        later = [_PROBES if value is None else np.array([value]) for value in others]
        gaps = self.coordinate(*(np.array([value]) for value in leading), first, *later) - first
        if not np.ptp(gaps) < 1e-13:
            return None
        return 0.0 if abs(gaps[0]) < 1e-13 else float(gaps[0])


def mean_feature(family: Family) -> Feature:
    """Of one trial, where the family counts successes."""
    if family.counts_successes:
        log_odds = partial(_log_odds_of_success, family)
        return Feature(LOGIT, log_odds, may_shift=True, direct=partial(_chance_of_success, family))
    link = _link_of_values(family)

    def mean(*arguments: Array) -> Array:
        return Distribution(family, arguments).mean()

    return Feature(link, lambda *a: link.to_coordinate(mean(*a)), may_shift=True, direct=mean)


def sd_feature(family: Family) -> Feature:
    return Feature(LOG, lambda *arguments: np.log(Distribution(family, arguments).sd()))


def quantile_feature(family: Family) -> Feature:
    link = IDENTITY if family.support.integer else _link_of_values(family)

    def coordinate(q: Array, *arguments: Array) -> Array:
        y = family.quantile(np.where((q >= 0) & (q <= 1), q, np.nan), *arguments)
        return y if link is family.transform else link.to_coordinate(y)

    return Feature(link, coordinate, family.support.integer, not family.support.integer)


def cdf_feature(family: Family) -> Feature:
    return Feature(
        LOGIT,
        lambda x, *arguments: _log_odds_below(family, x, arguments),
        direct=lambda x, *arguments: Distribution(family, arguments).cdf(x),
    )


def sf_feature(family: Family) -> Feature:
    return Feature(LOGIT, lambda x, *arguments: -_log_odds_below(family, x, arguments))


def limited_mean_feature(family: Family) -> Feature:
    return Feature(IDENTITY, lambda x, *arguments: Distribution(family, arguments).limited_mean(x))


def _link_of_values(family: Family) -> Link:
    if family.transform is not IDENTITY:
        return family.transform
    return LOG if family.support.lower == 0 and not family.labels else IDENTITY


def _log_odds_below(family: Family, x: Array, arguments: Sequence[Array]) -> Array:
    distribution = Distribution(family, arguments)
    return distribution.log_tail(x, upper=False) - distribution.log_tail(x, upper=True)


def _one_trial(family: Family, arguments: Sequence[Array]) -> Distribution:
    single = [*arguments[:-1], np.ones(1)] if family.column == "trials" else arguments
    return Distribution(family, single)


def _log_odds_of_success(family: Family, *arguments: Array) -> Array:
    trial = _one_trial(family, arguments)
    return trial.log_density(1.0) - trial.log_density(0.0)


def _chance_of_success(family: Family, *arguments: Array) -> Array:
    return _one_trial(family, arguments).mean()
