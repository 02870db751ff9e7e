"""What the rows alone show of why no estimate exists, in words that name the way out."""

from collections.abc import Sequence

import numpy as np

from estimand.core.data.columns import as_labels, positions
from estimand.core.design.encoding import Encoding
from estimand.core.errors import NoEstimate, listed
from estimand.core.inference.maximum.separation import separating_columns
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Index, Mask

PRIOR_WAY_OUT = "give proper priors to /v1/map or /v1/bayes"


def refuse_if_collinear(model: Model) -> None:
    equations = zip(model.layout.coefficient_blocks, model.regressions, strict=True)
    for (block, places), regression in equations:
        if regression.collinear.size:
            free = model.layout.free_among(places[: block.width])
            _refuse_collinear(model, block.encoding, free, regression.collinear)


def _refuse_collinear(model: Model, encoding: Encoding, free: list[int], collinear: Index) -> None:
    flat = sum(map(model.prior.is_flat, free))
    if flat > len(model.rows):
        raise NoEstimate(
            f"There are more coefficients ({flat}) than rows ({len(model.rows)}). "
            f"Remove predictors, or {PRIOR_WAY_OUT}."
        )
    if (cell := _empty_cell(model, encoding)) is not None:
        raise NoEstimate(
            f"There is no row with {cell}, so the data cannot give that cell an effect of its own. "
            f"Merge or remove levels, remove an interaction, add rows, or {PRIOR_WAY_OUT}."
        )
    columns = names_of(model, [free[j] for j in collinear])
    raise NoEstimate(
        f"These columns are collinear, so the data cannot tell their effects apart: {columns}. "
        f"Remove one of them, or {PRIOR_WAY_OUT}."
    )


def _empty_cell(model: Model, encoding: Encoding) -> str | None:
    """A level, or a combination of levels in an interaction, that no row has."""
    for term in encoding.terms:
        levels = {name: encoding.levels[name] for name in term if name in encoding.levels}
        if not levels:
            continue
        codes = [positions(as_labels(model.rows.predictors[n]), own) for n, own in levels.items()]
        seen = set(map(tuple, np.unique(codes, axis=1).T.tolist()))
        for cell in np.ndindex(*map(len, levels.values())):
            if cell not in seen:
                return " and ".join(
                    f"{n}={levels[n][i]}" for n, i in zip(levels, cell, strict=True)
                )
    return None


def has_no_spread(model: Model) -> Mask:
    """Problems whose rows may all be one value, where a free location lets the spread vanish."""
    rows = model.rows
    if model.off_atom is not None and model.off_atom.layout.size > 1:
        return has_no_spread(model.off_atom)
    if model.family.support.atom:
        return (rows.at_zero | (rows.weights == 0)).all(axis=1) & (model.layout.size > 1)
    if model.family.support.integer or model.encoding or model.layout.size < 2 or not len(rows):
        return np.zeros(len(rows.weights), dtype=bool)
    at_most, at_least = rows.extents()
    same = at_least.max(axis=1) <= at_most.min(axis=1)
    if rows.censored is None:
        return same
    if not model.layout.fixed and all(p.edge_of_support for p in model.layout.parameters):
        return same
    # A fixed parameter may keep censored rows from closing in on the exact ones.
    return same & ~(np.any if model.layout.fixed else np.all)(rows.censored, axis=1)


def is_unidentified(model: Model) -> Mask:
    """Problems whose rows lie between fewer cut points than there are parameters: a ridge."""
    rows, support, size = model.rows, model.family.support, model.layout.size
    found = np.zeros(len(rows.weights), dtype=bool)
    if model.encoding or rows.categories or size < 2 or not len(rows):
        return found
    if not support.integer and (rows.censored is None or not rows.censored.all(axis=1).any()):
        return found
    exact = np.ones(rows.x.shape, dtype=bool) if rows.censored is None else ~rows.censored
    high, low = rows.extents()
    # An exact count x lies in (x − 1, x].
    cuts = np.stack([low - exact, high])
    inside = (cuts >= support.lower) & (cuts > -np.inf) & (rows.weights > 0)
    inside &= cuts < (support.upper if rows.trials is None else rows.trials)
    least = cuts.min(axis=(0, 2), where=inside, initial=np.inf)[:, None]
    most = cuts.max(axis=(0, 2), where=inside, initial=-np.inf)[:, None]
    has_third = (inside & (cuts > least) & (cuts < most)).any(axis=(0, 2))
    # One cut point settles one parameter, and two settle two.
    found = ~has_third & ((least >= most)[:, 0] | (size > 2))
    # Rows that differ in one of these see the same cut point under different distributions.
    for column in (rows.trials, rows.offset, rows.std_errors, rows.floor, rows.ceiling):
        if column is not None:
            found &= (column == column[:, :1]).all(axis=1)
    return found if support.integer else found & ~exact.any(axis=1)


def known_cause(model: Model) -> NoEstimate | None:
    """Why one problem has no maximum. It may solve a linear program: call it on failure."""
    rows = model.rows
    used = rows.weights[0] > 0
    if not used.any():
        return NoEstimate(f"There are no rows to estimate from. Send some, or {PRIOR_WAY_OUT}.")
    has_atom = model.family.support.atom
    if has_atom and rows.at_zero[0, used].all():
        return NoEstimate(
            "Every observation is 0, so nothing tells of the values above 0. Add rows, or "
            f"{PRIOR_WAY_OUT}."
        )
    if model.family.ordered and (refusal := _unseen_end(model)) is not None:
        return refusal
    if has_no_spread(model)[0]:
        return NoEstimate(
            f"Every observation{' above 0' * has_atom} is the same, or is censored so that it may "
            f"be, so the spread cannot be estimated. Fix a parameter, or {PRIOR_WAY_OUT}."
        )
    if model.encoding and model.layout.with_role("sd") and model.condensed.fits_exactly:
        return NoEstimate(
            "The predictors fit every row exactly, so the density has no bound as sigma shrinks. "
            "Fix sigma, or give it a proper prior."
        )
    if rows.censored is not None and rows.censored[0, used].all():
        for side, end in zip(("left", "right"), rows.extents()[::-1], strict=True):
            if np.isinf(end[0, used]).all():
                return NoEstimate(
                    f"Every row is {side}-censored, so the data bounds the distribution on one "
                    f"side only. Add rows that are not, or {PRIOR_WAY_OUT}."
                )
    at_most, at_least = (end[0, used] for end in rows.extents())
    if rows.censored is not None and model.encoding is None and at_least.max() < at_most.min():
        return NoEstimate(
            f"Every row may lie between {at_least.max():g} and {at_most.min():g}, so the spread "
            f"cannot be estimated. Send finer ranges, fix a parameter, or {PRIOR_WAY_OUT}."
        )
    if is_unidentified(model)[0]:
        return NoEstimate(
            "The rows tell only how many lie on each side of one or two values, which cannot "
            f"settle this many parameters. Fix one, or {PRIOR_WAY_OUT}."
        )
    if model.encoding is not None and (places := separating_columns(model)):
        slopes = [p for p in places if model.layout.parameters[p].role == "slope"]
        if not slopes:
            return NoEstimate(
                f"Some outcome never occurs, so {names_of(model, places)} would be infinite "
                f"(separation). Add rows that have it, or {PRIOR_WAY_OUT}."
            )
        return NoEstimate(
            f"The outcomes are separated by {names_of(model, slopes)}: the likelihood "
            f"keeps rising as these grow without bound. Remove or merge them, or {PRIOR_WAY_OUT}."
        )
    return None


def _unseen_end(model: Model) -> NoEstimate | None:
    """Nothing but a prior holds in the cut beside an outer category that no row has."""
    for end, which in ((0, "lowest"), (-1, "highest")):
        place = model.layout.cuts[end]
        if not model.counts[0, end] and model.prior.is_flat(place):
            return NoEstimate(
                f"The {which} category, {model.family.labels[end]!r}, never occurs, so "
                f"{names_of(model, [place])} would be infinite (separation). Remove it from "
                f"`categories`, add rows that have it, or {PRIOR_WAY_OUT}."
            )
    return None


def names_of(model: Model, places: Sequence[int]) -> str:
    return listed([model.layout.parameters[place].name for place in places])
