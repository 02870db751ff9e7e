"""Posterior draws of the random effects, and what a result makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import special

from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.draws import Draws, capacity
from estimand.core.errors import InvalidRequest
from estimand.core.inference.posterior.marginals import marginals
from estimand.core.model.model import Model
from estimand.core.model.multilevel.parametrisations import CovarianceJet
from estimand.core.model.new_rows import NewRows, read_new_rows
from estimand.core.model.specification import Parameterised
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.jets import Jet
from estimand.core.results.posterior import Marginal

# The numbers in one `Marginal`, but for its quantiles.
_SUMMARY_VALUES = 12
_Said = TypeVar("_Said")
MOST_STORED = 4_000
"""Effects whose draws a stored fit keeps: 500 draws of each then take some 3 MB."""

LevelDraws = tuple[Sequence[str], Array]
"""A factor's labels, and draws (q, N, levels) of their effects in the caller's own units."""


def field_needing_effects(model: Model) -> str | None:
    """The first field of the request that needs draws of the fitted levels' effects."""
    problem = model.problem
    if not model.layout.effect_blocks:
        return None
    if problem.random_effects or problem.loo:
        return "random_effects" if problem.random_effects else "loo"
    if problem.store and sum(factor.size for factor in model.factors) <= MOST_STORED:
        return "store"
    rows = read_new_rows(model)
    pairs = zip(rows.levels if rows else (), model.factors, strict=False)
    return "predict" if any((new.among(own.labels) >= 0).any() for new, own in pairs) else None


def check_effects(model: Model, draws: int) -> None:
    """Refuse a request for more effects than fit in memory with so many draws, or in a reply."""
    if (field := field_needing_effects(model)) is None:
        return
    problem, count = model.problem, sum(factor.size for factor in model.factors)
    if draws > capacity(count):
        message = f"needs {draws} draws of each of {count} effects, which do not fit in memory"
        raise InvalidRequest((field,), f"{message}; lower min_ess, or use /v1/map")
    if problem.random_effects:
        numbers = count * (_SUMMARY_VALUES + len(problem.quantiles) + problem.draws)
        problem.limits.check("max_answer_values", numbers, "numbers in `random_effects`")


@dataclass(frozen=True, slots=True)
class FactorDraws:
    """One factor's effects, in the caller's own units, beside N draws of the parameters."""

    name: str
    effects: Sequence[str]
    labels: Sequence[str]
    """Of the fitted levels; none where the request does not need them."""
    fitted: Array
    """(q, N, levels)."""
    new: Array
    """(q, N): those of a new member of the population."""

    def take(self, draws: Index | Mask) -> "FactorDraws":
        return replace(self, fitted=self.fitted[:, draws], new=self.new[:, draws])

    def by_label(self, describe: Callable[[Array], Sequence[_Said]]) -> dict[str, dict[str, _Said]]:
        """`describe` takes one effect's draws (N, levels), and says something of each level."""
        levels = zip(*map(describe, self.fitted), strict=True)
        described = (dict(zip(self.effects, level, strict=True)) for level in levels)
        return dict(zip(self.labels, described, strict=True))


def fitted_effects(model: Model, latent: Sequence[Array]) -> list[LevelDraws]:
    """From each factor's effects on its orthonormal columns, if they were drawn."""
    pairs = zip(model.factors if latent else (), latent, strict=True)
    return [(own.labels, np.tensordot(np.linalg.inv(own.root), b, 1)) for own, b in pairs]


def factor_draws(
    model: Parameterised, points: Array, fitted: Sequence[LevelDraws], rng: np.random.Generator
) -> list[FactorDraws]:
    """`fitted` has an entry for each factor, or is empty."""
    found, count, frame = [], len(points), model.frame
    for f, (block, at) in enumerate(model.layout.effect_blocks):
        values, width = points @ frame.basis[at].T + frame.shift[at], len(block.effects)
        entries = block.covariance(Jet.affine(values, np.empty((len(at), 0))))
        root = small.cholesky(CovarianceJet.of(entries, np.eye(width)).value, np.finfo(float).tiny)
        # One normal from each of N equal strata adds far less noise than independent ones would.
        strata = rng.permuted(np.tile(np.arange(count), (width, 1)), axis=1)
        new = small.times(root, special.ndtri((strata + 0.5) / count))
        labels, own = fitted[f] if fitted else ((), np.empty((width, count, 0)))
        found.append(FactorDraws(block.name, block.effects, labels, own, new))
    return found


def effect_summaries(
    model: Model, factors: Sequence[FactorDraws], draws: Draws
) -> dict[str, dict[str, dict[str, Marginal]]]:
    level, quantiles = model.problem.level, model.problem.quantiles
    return {
        own.name: own.by_label(lambda values: marginals(summarise(values, draws, level, quantiles)))
        for own in factors
    }


def listed_draws(
    factors: Sequence[FactorDraws], chosen: Index
) -> dict[str, dict[str, dict[str, list[float]]]]:
    return {own.name: own.by_label(lambda values: values[chosen].T.tolist()) for own in factors}


def added_to(rows: NewRows, factors: Sequence[FactorDraws]) -> Array | float:
    """What the effects add to each new row's linear predictor: (rows, N)."""
    total: Array | float = 0.0
    for levels, factor in zip(rows.levels, factors, strict=True):
        places, shift = levels.among(factor.labels), levels.columns.T @ factor.new
        if (known := places >= 0).any() and not factor.fitted.size:
            message = (
                f"names a fitted level, but a stored fit with over {MOST_STORED} effects keeps "
                "none of them; send `predict` with the rows"
            )
            raise InvalidRequest(("predict", "random", factor.name), message)
        fitted = factor.fitted[:, :, places[known]]
        shift[known] = np.einsum("qr,qnr->rn", levels.columns[:, known], fitted)
        total = total + shift
    return total
