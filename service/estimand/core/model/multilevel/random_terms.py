"""From a request's `random` to blocks of parameters, and from those and the rows to factors."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg

from estimand.core.data.columns import refuse_repeats
from estimand.core.data.rows import Rows
from estimand.core.design.columns import dense
from estimand.core.design.encoding import Encoding
from estimand.core.design.factors import Factor
from estimand.core.errors import InvalidRequest, NoEstimate, unknown_name
from estimand.core.families.base.family import Family
from estimand.core.limits import Limits
from estimand.core.parameters.covariance import RandomEffects
from estimand.core.parameters.layout import Layout
from estimand.core.problem import Labels, Problem, Random

# As for the fixed design: a column this close to the others' span is there to rounding.
_COLLINEAR = 1e-12


def read_effect_blocks(
    problem: Problem, family: Family, rows: Rows, main: Encoding | None
) -> list[RandomEffects]:
    entries = problem.data.random
    is_normal = rows.complete and any(parameter.role == "sd" for parameter in family.parameters)
    if problem.reml and not (entries and is_normal):
        message = "needs `random`, and normal or lognormal rows with no censoring or truncation"
        raise InvalidRequest(("reml",), f"{message}; remove it")
    if problem.random_effects and not entries:
        raise InvalidRequest(("random_effects",), "needs `random`; remove it")
    if main is None or not entries:
        return []
    if not family.smooth or family.n_components > 1:
        message = (
            f"needs a likelihood with no corner, edge or components, unlike {family.name} here"
        )
        raise InvalidRequest(("random",), f"{message}; for heavy tails use student_t")
    if len(family.predicted) > 1:
        message = "needs one linear predictor, where softmax has one a label"
        raise InvalidRequest(("random",), f"{message}; use bernoulli or ordinal")
    blocks = [
        RandomEffects(name, _encoding(name, entry, main), entry.correlated, _outer(name, entries))
        for name, entry in entries.items()
    ]
    for block in blocks:
        what = f"effects for each level of {block.name!r}"
        problem.limits.check("max_effects_per_level", len(block.effects), what)
    return blocks


def _encoding(name: str, entry: Random, main: Encoding) -> Encoding:
    path = ("random", name, "slopes")
    refuse_repeats(entry.slopes, path)
    for i, slope in enumerate(entry.slopes):
        if slope not in main.predictors:
            raise unknown_name((*path, i), "predictor", slope, main.predictors)
    levels = {slope: main.levels[slope] for slope in entry.slopes if slope in main.levels}
    saturated = None if entry.intercept else next(iter(levels), None)
    terms = tuple((slope,) for slope in entry.slopes)
    encoding = Encoding(entry.intercept, terms, levels, saturated)
    if not (encoding.intercept or encoding.names):
        raise InvalidRequest(path, "is needed without an intercept: nothing else would vary")
    return encoding


def _outer(name: str, entries: Mapping[str, Random]) -> tuple[str, ...]:
    """The entries that this one is nested in, the outermost first."""
    chain = [name]
    while (outer := entries[chain[0]].within) is not None:
        path = ("random", chain[0], "within")
        if outer not in entries:
            raise unknown_name(path, "entry of `random`", outer, entries.keys() - {chain[0]})
        if outer in chain:
            raise InvalidRequest(path, "nests an entry in itself; remove one `within`")
        chain.insert(0, outer)
    return tuple(chain[:-1])


def nested_labels(columns: Sequence[Labels]) -> Labels:
    """The combinations that occur, as OUTER:INNER."""
    codes, names = np.zeros(len(columns[0]), dtype=np.intp), [""]
    for depth, column in enumerate(columns):
        pairs = codes * len(column.names) + column.codes
        if depth:
            seen, codes = np.unique(pairs, return_inverse=True)
        else:
            occurs = np.bincount(pairs, minlength=len(column.names)) > 0
            seen, codes = np.flatnonzero(occurs), (occurs.cumsum() - 1)[pairs]
        outer, own = (part.tolist() for part in np.divmod(seen, max(len(column.names), 1)))
        prefixes = [f"{name}:" for name in names] if depth else names
        names = [prefixes[a] + column.names[b] for a, b in zip(outer, own, strict=True)]
    return Labels(codes, tuple(names))


def read_factors(layout: Layout, rows: Rows, limits: Limits) -> list[Factor]:
    factors = [_factor(block, rows) for block, _ in layout.effect_blocks]
    limits.check("max_levels", max(factor.levels for factor in factors), "levels of a factor")
    sizes = [factor.size for factor in factors]
    what = "random effects of all factors but the largest"
    limits.check("max_crossed_effects", sum(sizes) - max(sizes), what)
    return factors


def _factor(block: RandomEffects, rows: Rows) -> Factor:
    if not len(rows):
        raise NoEstimate(f"There are no rows, so {block.name} has no levels. Send some.")
    labels = nested_labels([rows.factors[name] for name in (*block.within, block.name)])
    raw = dense(block.encoding.columns(rows.predictors, ("predictors",), rows.source), len(rows))
    root = linalg.qr((raw * np.sqrt(rows.weights / rows.n)).T, mode="r")[0][: len(raw)]
    sizes = np.linalg.norm(root, axis=0)
    if len(root) < len(raw) or (np.abs(root.diagonal()) <= _COLLINEAR * sizes).any():
        raise NoEstimate(
            f"The effects of {block.name} ({', '.join(block.effects)}) are on columns that are "
            "constant or collinear, so the rows cannot tell them apart. Remove one of its `slopes`."
        )
    return Factor.of(labels, raw, root * np.sign(root.diagonal())[:, None])
