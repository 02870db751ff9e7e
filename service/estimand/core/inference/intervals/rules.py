"""The kinds of interval, and the order in which they are offered to each case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.inference.intervals.end_points import affords_hessians
from estimand.core.inference.intervals.likelihood_ratio import profile_p_values
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.many_levels import moves_slightly
from estimand.core.inference.intervals.pivotal import exact_ends
from estimand.core.inference.intervals.profile import profile_ends
from estimand.core.inference.intervals.quadratic import is_quadratic
from estimand.core.inference.intervals.resampled import bootstrap_ends, bootstrap_p_values
from estimand.core.inference.intervals.rim import rim_ends
from estimand.core.inference.intervals.unseen import holding_unseen, involves_unseen
from estimand.core.inference.intervals.variance_functions import (
    function_ends,
    function_p_values,
    involves_variances,
)
from estimand.core.inference.intervals.variance_parameters import variance_ends
from estimand.core.inference.intervals.variance_profiles import suits_factors
from estimand.core.inference.intervals.wald import wald_ends, wald_p_values
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.problem import IntervalChoice
from estimand.core.results.point import IntervalMethod


@dataclass(frozen=True, slots=True)
class Rule:
    name: IntervalMethod
    ends: Callable[[Linearised, Index, Array], Array]
    """For these cases and tails: (cases, 2), in the quantity's coordinates."""
    p_values: Callable[[Linearised, Index, Array], Array] | None = None
    """For these cases and null values, where a formula saves a search; NaN where it does not."""
    may_decline: bool = False
    """Ends of NaN pass a case on to the next rule."""


PROFILE = Rule("profile", profile_ends, profile_p_values)


def choice_of(fit: Fit) -> IntervalChoice:
    """A sandwich has no profile, a lasso's would cross corners, and Satterthwaite needs none."""
    if fit.robust or fit.region.kinks is not None or fit.restriction is not None:
        return "wald"
    return "auto" if fit.model.with_prior else fit.model.problem.interval_method


def rules_for(linearised: Linearised) -> Iterator[tuple[Rule, Mask | bool]]:
    """Each rule, with the cases that it applies to."""
    unseen = involves_unseen(linearised)
    for rule, applies in _plain_rules(linearised):
        if rule.name != "exact" and unseen.any():
            yield replace(rule, ends=holding_unseen(rule.ends), p_values=None), applies & unseen
            yield rule, applies & ~unseen
        else:
            yield rule, applies


def _plain_rules(linearised: Linearised) -> Iterator[tuple[Rule, Mask | bool]]:
    fit, choice = linearised.fit, choice_of(linearised.fit)
    wald = Rule("laplace" if fit.model.with_prior else "wald", wald_ends, wald_p_values)
    is_constant = ~linearised.involves.max(axis=1, initial=False)[linearised.which]
    yield Rule("exact", _constant_ends, _constant_p_values), is_constant
    yield Rule("profile", _whole_range), linearised.undetermined
    if choice == "bootstrap":
        bootstrap = Rule("bootstrap", bootstrap_ends, bootstrap_p_values, may_decline=True)
        yield bootstrap, ~fit.on_edge[linearised.problems]
    if choice != "profile":
        yield wald if choice == "wald" else replace(wald, name="exact"), linearised.is_least_squares
    if choice == "wald":
        yield wald, ~linearised.irregular & ~linearised.flat
    # An infinite mode has no profile, but the likelihood's own interval still bounds it.
    # It does so too where a prior that is improper anyway leaves the mode at an edge.
    at_edge = fit.far_out(fit.optimum.point).any(axis=1) & (not fit.model.prior.proper)
    may_be_exact = (
        (fit.spiked | at_edge)[linearised.problems] if fit.model.with_prior else choice != "profile"
    )
    if fit.robust:
        # Exact limits rely on the family, so they serve only where a sandwich has no error.
        may_be_exact = linearised.irregular
    yield Rule("exact", exact_ends, may_decline=True), may_be_exact
    yield Rule(wald.name if choice == "wald" else "profile", rim_ends), linearised.flat
    if choice in ("auto", "bootstrap"):
        yield replace(wald, ends=_wald_ends_if_quadratic, may_decline=True), True
    if suits_factors(fit):
        yield replace(PROFILE, ends=variance_ends, may_decline=True), True
        of_function = Rule("profile", function_ends, function_p_values, may_decline=True)
        yield of_function, involves_variances(linearised)
    if not affords_hessians(2 * len(linearised.which), fit.optimum.point.shape[1]):
        # Many coefficients bias a shape the most, so it is profiled apart, where it can have r*.
        yield PROFILE, linearised.involves_shape[linearised.which]
    yield PROFILE, True


def _constant_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    return linearised.centre[cases, None].repeat(2, axis=1)


def _whole_range(linearised: Linearised, cases: Index, tail: Array) -> Array:
    return np.array([link.bounds for link in linearised.quantity.links])[linearised.which[cases]]


def _constant_p_values(linearised: Linearised, cases: Index, nulls: Array) -> Array:
    return 1.0 * (linearised.centre[cases] == nulls)


def _wald_ends_if_quadratic(linearised: Linearised, cases: Index, tail: Array) -> Array:
    ends, passed = np.full((len(cases), 2), np.nan), moves_slightly(linearised, cases, tail)
    if not passed.all():
        passed[~passed] = is_quadratic(linearised, cases[~passed], tail)
    if passed.any():
        ends[passed] = wald_ends(linearised, cases[passed], tail)
    return ends
