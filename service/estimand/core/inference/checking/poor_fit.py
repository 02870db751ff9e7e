"""Whether some range of ranks holds far more, or far fewer, of the rows than the fit gives it.

The measure is the Kullback–Leibler divergence between the share p that a range holds and its
length q: D = p log(p / q) + (1 − p) log((1 − p) / (1 − q)). Under a true model, n D exceeds c in
one direction with probability at most exp(−c) (Hoeffding, 1963). So n D says how certain a gap is,
and D how large.
"""

from itertools import product

import numpy as np
from scipy import special

from estimand.core.inference.checking.humps import has_two_humps
from estimand.core.inference.checking.ranks import RowRanks, rank_rows
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.results.common import ModelWarning

# n D. One range passes it in 4 true models of 100,000; some range, in at most 4 of 1,000.
_CERTAIN = 8.5
# D. A range that should hold half of the rows holds 60%, or one that should hold 1% holds 3.6%.
_MATERIAL = 0.02
# Finer in the tails, but not so fine that one stray row is a certainty. The last is past all ranks.
_LOWER_LEVELS = np.array([0.001, 0.003, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4])
_LEVELS = np.concatenate([_LOWER_LEVELS, [0.5], 1 - _LOWER_LEVELS[::-1], [2.0]])
_EDGES = np.append(0.0, np.minimum(_LEVELS, 1))
# Each range between two edges, but for those up to 1: they are the complements of those from 0.
_FROM, _TO = np.triu_indices(len(_LEVELS), 1)
_LENGTHS = _EDGES[_TO] - _EDGES[_FROM]
_VARIANCES = _LENGTHS * (1 - _LENGTHS)
_DIFFERENCES = (np.eye(len(_EDGES))[:, _TO] - np.eye(len(_EDGES))[:, _FROM])[1:]
# That a wide middle holds too few does not say at which end the others are.
_IS_TELLING = (_LENGTHS < 0.6) | (_FROM == 0)
# Gaps of opposite signs cancel over a whole regression, so its quarters are tested apart too.
_QUARTERS = ("lowest", "second", "third", "highest")
_FOR_ALL_ROWS = (
    "Try another family (/v1/select ranks them), or `predictors` that tell kinds of row apart."
)
_FOR_ZEROS = 'There are too many zeros: add "zeros": "inflated" or "hurdle".'
_FOR_HUMPS = "The rows gather in separate humps"
_FOR_A_QUARTER = "Try a transformed predictor, an interaction, or another family."

LEAST_ROWS = 2 * _CERTAIN
"""With fewer, a range that should hold half of the rows could hold 95% and leave doubt."""
SCREENED_ROWS = 1024
"""Twice as many as make a material gap certain."""
CONFIRMED_ROWS = 8192
"""So many measure a material D to within a tenth."""


class RankGaps:
    """For each stacked problem, the range whose share of the rows is furthest from its length."""

    def __init__(self, model: Model, points: Array, most: int, rounded: bool = False) -> None:
        self._model = model
        self._ranks = ranks = rank_rows(model, points, most, rounded)
        below = self._weight_below()
        n = below[:, :, -1:]
        self._shares = below @ _DIFFERENCES / n

        # Rows with wide ranks, as when most are censored, cap D; so it is judged by the rest.
        informative = n[:, 0, 0] - np.vecdot(ranks.weights, ranks.end - ranks.start)
        bar = np.maximum(_CERTAIN + np.log(below.shape[1]), _MATERIAL * informative)[:, None, None]
        # D ≤ (p − q)² / (q (1 − q)), which spares nearly all logarithms.
        gaps = self._shares - _LENGTHS
        near = np.nonzero(gaps * gaps * n > bar * _VARIANCES)
        self._excess = np.zeros(gaps.shape)
        if len(near[0]):
            sizes = (model.rows.n[:, None] * n[:, :, 0] / n[:, 0])[near[:2]]
            lengths, gaps = _LENGTHS[near[2]], gaps[near]
            moved = _rows_placed(model) / sizes
            shares = lengths + gaps - np.clip(gaps, -moved, moved)
            self._excess[near] = (n / bar)[*near[:2], 0] * _divergence(shares, lengths)

    def _weight_below(self) -> Array:
        """(problems, parts, levels): all rows first, and then each quarter of a regression's."""
        ranks, count = self._ranks, self._model.n_problems
        problems = np.arange(count)[:, None]
        if self._model.encoding is None:
            return ranks.weight_below(_LEVELS, problems, count)[:, None]
        predictor = np.broadcast_to(ranks.fitted.whole.arguments[0], ranks.weights.shape)
        parts = len(_QUARTERS)
        cuts = np.sort(predictor, axis=1).T[np.arange(1, parts) * predictor.shape[1] // parts]
        bins = parts * problems + (predictor >= cuts[:, :, None]).sum(axis=0)
        below = ranks.weight_below(_LEVELS, bins, count * parts).reshape(count, parts, -1)
        return np.concatenate([below.sum(axis=1, keepdims=True), below], axis=1)

    def _has_excess_zeros(self) -> Mask:
        """Problems with more zeros than their fit gives, by a gap that is certain."""
        ranks, family = self._ranks, self._model.family
        n = ranks.weights.sum(axis=1)
        if not family.takes_zeros:
            return np.zeros(len(n), dtype=bool)
        nought = np.zeros((1, 1))
        expected = (ranks.weights * np.exp(ranks.fitted.log_cdf(nought))).sum(axis=1) / n
        # A rounded 0 reaches as far below 0 as above it.
        is_zero = ranks.high == 0 if family.support.integer else ranks.low + ranks.high == 0
        share = np.vecdot(ranks.weights, is_zero) / n
        return (share > expected) & (n * _divergence(share, expected) > _CERTAIN)

    def _has_humps(self, problem: int) -> bool:
        """In the values or, where predictors shift them, in what those leave."""
        ranks, family = self._ranks, self._model.family
        if family.labels or not (self._model.encoding is None or family.additive):
            return False
        to_y = family.transform.to_coordinate
        low, high = to_y(ranks.low[problem]), to_y(ranks.high[problem])
        y = np.where(high < np.inf, high, low)
        if self._model.encoding is not None:
            y = y - ranks.fitted.whole.arguments[0][problem]
        usable = np.isfinite(y) & ~(family.support.atom & (ranks.low[problem] <= 0))
        return bool(usable.any()) and has_two_humps(y[usable], ranks.weights[problem][usable])

    def suspected(self) -> Mask:
        return self._excess.max(axis=(1, 2)) > 1

    def warnings(self, problems: Index) -> dict[int, ModelWarning]:
        """For those of `problems` with a gap that is both certain and material."""
        problems = problems[self.suspected()[problems]]
        if not len(problems):
            return {}
        excess = self._excess[problems]
        chosen = np.where((excess > 1) & _IS_TELLING, excess, np.minimum(excess, 1))
        parts, ranges = np.divmod(chosen.reshape(len(problems), -1).argmax(axis=1), len(_LENGTHS))
        ends, shares = _EDGES[[_FROM[ranges], _TO[ranges]]], self._shares[problems, parts, ranges]
        family = self._model.family
        alike = self._ranks.share_one_distribution()[problems] & (not family.labels)
        described = _in_values(self._ranks, problems[alike], ends[:, alike], family.support.integer)
        findings = dict(zip(problems[alike].tolist(), described, strict=True))
        found, excess_zeros = {}, self._has_excess_zeros()
        for problem, part, (start, end), share in zip(
            problems.tolist(), parts, ends.T, shares, strict=True
        ):
            finding = findings.get(problem) or _in_ranks(part, start, end, share)
            advice = _FOR_A_QUARTER if part else _FOR_ALL_ROWS
            if excess_zeros[problem]:
                advice = f"{_FOR_ZEROS} {advice}"
            elif self._has_humps(problem):
                advice = f'{_FOR_HUMPS}: add "components": {family.n_components + 1}. {advice}'
            message = f"The fitted {family.name} could not have given these rows: {finding}."
            found[problem] = ModelWarning("poor_fit", f"{message} {advice}")
        return found


def _rows_placed(model: Model) -> int:
    """A coefficient may fit one row exactly, and an edge of the support always sits on one."""
    edges = sum(parameter.edge_of_support for parameter in model.layout.free_parameters)
    return model.arguments.n_coefficients + edges


def _divergence(share: Array, length: Array) -> Array:
    share = np.clip(share, 0, 1)
    return special.rel_entr(share, length) + special.rel_entr(1 - share, 1 - length)


def _in_ranks(part: int, start: float, end: float, share: float) -> str:
    rows = f"the {_QUARTERS[part - 1]} quarter by linear predictor" if part else "them"
    where = f"between the {_percent(start)} and {_percent(end)} points"
    if start == 0 and end > 0.5:
        where, share, start, end = f"above the {_percent(end)} point", 1 - share, end, 1
    elif start == 0:
        where = f"below the {_percent(end)} point"
    return (
        f"{_percent(share)} of {rows} lie {where} of their own fitted distributions, "
        f"where {_percent(end - start)} should"
    )


def _in_values(ranks: RowRanks, problems: Index, ends: Array, is_count: bool) -> list[str | None]:
    """Each range in the rows' own units. Its ends move to those of rows, so as to split none."""
    weights, start, end = (a[problems] for a in (ranks.weights, ranks.start, ranks.end))
    ones, each = np.ones((len(problems), 1)), np.arange(len(problems))
    levels = np.hstack([0 * ones, ones, start, end])
    values = np.hstack([-np.inf * ones, np.inf * ones, ranks.low[problems], ranks.high[problems]])
    distances = levels - ends[:, :, None]
    sides = [
        np.where(sign * distances >= 0, sign * distances, 2).argmin(axis=2) for sign in (-1, 1)
    ]
    places = np.array([(first[0], last[1]) for first, last in product(sides, sides)])

    reached, bounds = levels[each, places], values[each, places]
    inside = np.clip((reached[..., None] - start) / (end - start), 0, 1)
    inside = np.where(end > start, inside, ranks.high[problems] <= bounds[..., None])
    shares = np.vecdot(inside[:, 1] - inside[:, 0], weights) / weights.sum(axis=1)
    lengths = reached[:, 1] - reached[:, 0]
    best = np.nan_to_num(_divergence(shares, lengths)).argmax(axis=0)
    found = np.c_[bounds[best, :, each], shares[best, each], lengths[best, each]]
    return [_describe(low, high, p, q, is_count) for low, high, p, q in found.tolist()]


def _describe(low: float, high: float, share: float, length: float, is_count: bool) -> str | None:
    """None where the rows' ends mark out no range that shows the gap."""
    if not low < high or _percent(share) == _percent(length):
        return None
    if low == -np.inf and min(share, length) > 0.5:
        low, high, share, length = high, np.inf, 1 - share, 1 - length
    if high == np.inf:
        where = f"are above {low:.6g}"
    elif is_count and max(low + 1, 0) == high:
        where = f"are {high:.0f}"
    elif low == -np.inf:
        where = f"are at most {high:.6g}"
    else:
        where = f"lie from {low + is_count:.6g} to {high:.6g}"
    return f"{_percent(share)} of them {where}, where it puts {_percent(length)}"


def _percent(share: float) -> str:
    return f"{round(100 * min(max(share, 0), 1), 3) + 0.0:.3g}%"
