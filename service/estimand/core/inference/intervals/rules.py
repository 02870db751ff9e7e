"""The kinds of interval, and the order in which they are offered to each case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.pivotal import exact_ends
from estimand.core.inference.intervals.profile import profile_ends
from estimand.core.inference.intervals.quadratic import is_quadratic
from estimand.core.inference.intervals.resampled import bootstrap_ends
from estimand.core.inference.intervals.rim import rim_ends
from estimand.core.inference.intervals.wald import wald_ends
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.problem import IntervalChoice
from estimand.core.results.point import IntervalMethod


@dataclass(frozen=True, slots=True)
class Rule:
    name: IntervalMethod
    ends: Callable[[Linearised, Index, Array], Array]
    """For these cases and tails: (cases, 2), in the quantity's coordinates."""
    may_decline: bool = False
    """Ends of NaN pass a case on to the next rule."""


def choice_of(fit: Fit) -> IntervalChoice:
    return "wald" if fit.robust or fit.model.with_prior else fit.model.problem.interval_method


def rules_for(line: Linearised) -> Iterator[tuple[Rule, Mask | bool]]:
    """Each rule, with the cases that it applies to."""
    fit, choice = line.fit, choice_of(line.fit)
    wald: IntervalMethod = "laplace" if fit.model.with_prior else "wald"
    yield Rule("exact", _constant_ends), ~line.involves.any(axis=1)[line.which]
    if choice == "bootstrap":
        yield Rule("bootstrap", bootstrap_ends, may_decline=True), ~fit.on_edge[line.problems]
    if choice != "profile":
        yield Rule("wald" if choice == "wald" else "exact", wald_ends), line.is_least_squares
    if choice == "wald":
        yield Rule(wald, wald_ends), ~line.irregular & ~line.flat
    # An infinite mode has no profile, but the likelihood's own interval still bounds it.
    may_be_exact = fit.spiked[line.problems] if fit.model.with_prior else choice != "profile"
    yield Rule("exact", exact_ends, may_decline=True), may_be_exact
    yield Rule(wald if choice == "wald" else "profile", rim_ends), line.flat
    if choice in ("auto", "bootstrap"):
        yield Rule(wald, _wald_ends_if_quadratic, may_decline=True), True
    yield Rule("profile", profile_ends), True


def _constant_ends(line: Linearised, cases: Index, tail: Array) -> Array:
    return line.centre[cases, None].repeat(2, axis=1)


def _wald_ends_if_quadratic(line: Linearised, cases: Index, tail: Array) -> Array:
    ends, passed = np.full((len(cases), 2), np.nan), is_quadratic(line, cases, tail)
    if passed.any():
        ends[passed] = wald_ends(line, cases[passed], tail)
    return ends
