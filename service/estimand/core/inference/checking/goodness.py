"""How far the data is from a fit, and how far data drawn from that fit would be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.families.base.distribution import Distribution
from estimand.core.families.composed.truncation import Truncated
from estimand.core.inference.checking.buckets import LEAST_EXPECTED, goodness_on_buckets
from estimand.core.inference.checking.simulation import plan_simulation
from estimand.core.inference.checking.ties import distinct_rows
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.maximum.refits import refit_tables
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks, spread_rows
from estimand.core.numerics.binning import bin_values
from estimand.core.numerics.special import softplus
from estimand.core.results.selection import GoodnessOfFit

# More cells than the most would spread a smooth gap thin; the least still show a tail each side.
_LEAST_CELLS, _MOST_CELLS = 6, 60
# Cells × kinds of row for one table: about half a second of discrete tails.
_EVALUATIONS = 2_000_000
# With fewer kinds of row, there would be about as many bins.
_WORTH_BINNING = 4096
# As a share of the range over which a row's probabilities are smooth. Expected counts are then good
# to nine digits.
_BIN_WIDTH = 0.02
# A tail costs at least as much as this many probabilities, so small counts are added up instead.
_MASSES_A_TAIL = 4
# Quantiles are dear, and those of a few kinds of row cover the range of all.
_KINDS_FOR_CUTS = 16
# Past this logit, a level is within 2e-9 of 1, and no cell of any real table lies beyond it.
_FURTHEST_LOGIT = 20
# Tables of counts often tie with the data's, and rounding must not break the tie.
_TIE = 1e-9
# Tables are refitted 2 MB of values at a time, which stays in the processor's cache.
_VALUES_AT_ONCE = 2**18


def goodness_of_fit(fit: Fit, refits: int) -> GoodnessOfFit:
    if fit.model.problem.data.histogram is not None and fit.model.hierarchy is None:
        return goodness_on_buckets(fit.model, fit.optimum.point)
    if (amounts := fit.model.off_atom) is not None and not fit.model.layout.fixed:
        # The zeros have a chance of their own, which is the last coordinate and fits them exactly.
        fit = replace(
            fit, model=amounts, optimum=replace(fit.optimum, point=fit.optimum.point[:, :-1])
        )
    if not _applies(fit.model):
        return GoodnessOfFit(
            ks=math.nan, anderson_darling=math.nan, chi_square=math.nan, p_value=math.nan
        )
    test, rows = _Test(fit), fit.model.rows
    observed = test.statistics(fit.optimum.point, None, rows.x, rows.weights)[:, 0]
    names = ("chi_square",) if fit.model.family.support.integer else ("anderson_darling", "ks")
    found = dict(zip(names, observed.tolist(), strict=True))
    if refits:
        # Anderson–Darling is infinite where a row sits on the end of the fitted support.
        used = int(np.isfinite(observed).argmax())
        drawn = test.refitted_statistics(refits)[used]
        larger = np.count_nonzero(drawn >= observed[used] * (1 - _TIE) - _TIE)
        found["p_value"] = (1 + larger) / (1 + len(drawn)) if 2 * len(drawn) > refits else math.nan
    return GoodnessOfFit(**found)


def _applies(model: Model) -> bool:
    rows, support = model.rows, model.family.support
    if model.layout.effect_blocks or model.family.labels or (support.atom and not support.integer):
        return False
    return rows.censored is None and not rows.summarised and len(rows) > 0


def distances(log_odds: Array, weights: Array) -> Array:
    """Anderson–Darling and Kolmogorov–Smirnov statistics (2, G), from logit F of each row."""
    if (weights == weights[:, :1]).all():
        log_odds = np.sort(log_odds, axis=1)
    else:
        order = log_odds.argsort(axis=1)
        log_odds, weights = (np.take_along_axis(part, order, 1) for part in (log_odds, weights))
    n = weights.sum(axis=1)
    shares = weights / n[:, None]
    middle = shares.cumsum(axis=1) - shares / 2
    surprise = middle * softplus(-log_odds) + (1 - middle) * softplus(log_odds)
    ks = (np.abs(special.expit(log_odds) - middle) + shares / 2).max(axis=1)
    return np.stack([n * (2 * np.vecdot(shares, surprise) - 1), ks])


def _binned(fitted: Truncated, totals: Array) -> tuple[Truncated, Array]:
    """Fewer distributions with the same weighted sum, if only a linear predictor varies."""
    family, arguments = fitted.whole.family, fitted.whole.arguments
    first, shared = arguments[0], [*arguments[1:], *(fitted.window or ())]
    if first.shape[-1] < _WORTH_BINNING or any((part != part[:, :1]).any() for part in shared):
        return fitted, totals
    width = _BIN_WIDTH * np.min(family.resolutions(*arguments)[0])
    # Three eighths of the edges are evenly spaced, and each bin becomes two values.
    bins = 8 / 3 * np.ptp(first) / width + 8
    if not 2 * bins < len(totals) / 2:
        return fitted, totals
    nodes, totals = bin_values(first, totals[None], int(bins))
    whole = Distribution(family, [nodes, *(part[:, :1] for part in arguments[1:])])
    window = fitted.window and (fitted.window[0][:, :1], fitted.window[1][:, :1])
    return Truncated(whole, window), totals


@dataclass(frozen=True)
class _Test:
    """The statistics of one fit. `places` are rows of its table, repeated at will; None is all."""

    fit: Fit

    def statistics(self, points: Array, places: Index | None, x: Array, weights: Array) -> Array:
        """(statistics, G) for G stacked tables, each against its own point."""
        model = self.fit.model
        if not model.family.support.integer:
            fitted = model.row_distributions(points, None if places is None else places[None])
            return distances(fitted.log_odds(x), weights)
        count = len(self._cuts) + 1
        cells = self._cuts.searchsorted(x) + count * np.arange(len(x))[:, None]
        observed = np.bincount(cells.ravel(), weights.ravel(), len(x) * count).reshape(-1, count)
        reached = self._expected_up_to(self._cuts, points)
        expected = np.diff(reached, axis=1, prepend=0, append=model.rows.n.item())
        terms = np.where(
            observed > 0, (observed - expected) ** 2 / np.maximum(expected, 0), expected
        )
        return terms.sum(axis=1)[None]

    @cached_property
    def _kinds(self) -> tuple[Index, Array]:
        """A row for each distinct distribution that rows have, and the weight of all its like."""
        rows = self.fit.model.rows
        if self.fit.model.encoding is not None:
            return np.arange(len(rows)), rows.weights[0]
        columns = (rows.trials, rows.offset, rows.std_errors, rows.floor, rows.ceiling)
        first, codes = distinct_rows(columns, np.arange(len(rows)))
        return first, np.bincount(codes, rows.weights[0]).astype(float)

    def _expected_up_to(self, values: Array, points: Array) -> Array:
        """The weight expected at or below each value: (G, values)."""
        places, totals = self._kinds
        fitted, totals = _binned(self.fit.model.row_distributions(points, places[None]), totals)

        def total(log_chance: Callable[[Array], Array], at: Array) -> Array:
            found = np.empty((len(points), len(at)))
            for run in blocks(len(at), len(points) * totals.shape[-1]):
                found[:, run] = np.vecdot(np.exp(log_chance(at[run, None, None])), totals).T
            return found

        if (highest := values.max(initial=0)) >= _MASSES_A_TAIL * len(values):
            return total(fitted.log_cdf, values)
        masses = total(fitted.log_density, np.arange(highest + 1))
        return masses.cumsum(axis=1)[:, values.astype(np.intp)]

    @cached_property
    def _cuts(self) -> Array:
        """The upper ends of Pearson's cells, but the last. They come from the fit, not the data."""
        model, point, places = self.fit.model, self.fit.optimum.point, self._kinds[0]
        n = model.rows.n.item()
        most = int(np.clip(_EVALUATIONS // len(places), _LEAST_CELLS, _MOST_CELLS))
        some = places
        if len(places) > 2 * _KINDS_FOR_CUTS:
            some = places[spread_rows(len(places), _KINDS_FOR_CUTS)]
        levels = special.expit(np.linspace(-1, 1, most) * min(math.log1p(n), _FURTHEST_LOGIT))
        values = np.unique(model.row_distributions(point, some[None]).quantile(levels[:, None]))
        values = values[np.isfinite(values)]
        values = values[:: len(values) // (most + 1) + 1]
        least, cuts, closed = min(LEAST_EXPECTED, n / 5), [], 0.0
        for value, reached in zip(values, self._expected_up_to(values, point)[0], strict=True):
            if closed + least <= reached <= n - least:
                cuts.append(value)
                closed = reached
        return np.array(cuts)

    def refitted_statistics(self, count: int) -> Array:
        """(statistics, refits) of tables drawn from the fit, less those that have no estimate."""
        model = self.fit.model
        simulation = plan_simulation(model, self.fit.optimum.point, *self._kinds, count)
        rng, found = np.random.default_rng(model.problem.seed or 0), []
        for block in blocks(count, len(simulation.places), _VALUES_AT_ONCE):
            x, weights = simulation.draw(rng, block.stop - block.start)
            points, kept = refit_tables(model, self.fit.optimum, weights, simulation.places, x)
            points = np.where(kept[:, None], points, self.fit.optimum.point)
            found.append(self.statistics(points, simulation.places, x, weights)[:, kept])
        # A smaller table has the data's total weight, which inflates A² and D by these factors.
        scales = np.array([[simulation.share], [math.sqrt(simulation.share)]])
        return np.hstack(found) * scales[: len(found[0])]
