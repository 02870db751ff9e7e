"""A posterior stored as some of its draws: enough to predict from, and not to update."""

from typing import Any

import numpy as np

from estimand.core.engines.draws import INDEPENDENT_RUNS, Posterior
from estimand.core.inference.posterior.multilevel.effects import (
    MOST_STORED,
    LevelDraws,
    fitted_effects,
)
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, damaged, vector
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# At four decimals, 7,200 numbers take 54 KB.
_NUMBERS, _DECIMALS = 7_200, 4
# A 95% limit from 500 draws is off by 0.12 sd, and from 4,000 by 0.04.
_FEWEST, _MOST = 500, 4_000
# Of random effects, about 600 KB, unless the fewest draws take more.
_EFFECT_NUMBERS = 100_000
# Rounding to 0.05 sd adds a part in 5,000 to a variance.
_STEP = 0.05
# Keeps a correlation matrix invertible, at a little over its own rounding error.
_RIDGE = 1e-14


def write_draws(
    model: Model, chart: NamedChart, found: Posterior, reason: str, rng: np.random.Generator
) -> dict[str, Any]:
    """`reason` says why the fit cannot be updated."""
    effects = sum(each[:, 0].size for each in found.latent)
    count = min(_NUMBERS // len(chart.centre), _EFFECT_NUMBERS // max(effects, 1))
    chosen = found.draws.resample(
        int(np.clip(count, _FEWEST, _MOST)) // INDEPENDENT_RUNS * INDEPENDENT_RUNS, rng
    )
    draws = chart.to_standard(found.points[chosen]).round(_DECIMALS).ravel().tolist()
    belief = {"kind": "draws", **chart.written(), "draws": draws, "reason": reason}
    if not model.layout.effect_blocks:
        return belief
    if not 0 < effects <= MOST_STORED:
        return belief | {"factors": [{"labels": list(own.labels)} for own in model.factors]}
    fitted = fitted_effects(model, [each[:, chosen] for each in found.latent])
    factors = [{"labels": list(labels), "draws": _rounded(own)} for labels, own in fitted]
    return belief | {"factors": factors}


def _rounded(effects: Array) -> list[float]:
    """Draws of shape (effect, draw, level), in few digits.

    The step follows each effect's sd given the others of its level, 1 / √(R⁻¹)ᵢᵢ of its own sd:
    far from a predictor's origin, an intercept and a slope nearly cancel.
    """
    sds = effects.std(axis=1, keepdims=True).clip(np.finfo(float).tiny ** 0.5)
    z = (effects - effects.mean(axis=1, keepdims=True)) / sds
    correlations = np.einsum("idl,jdl->lij", z, z) / effects.shape[1]
    inverse = np.linalg.inv(correlations + _RIDGE * np.eye(len(effects)))
    steps = _STEP * sds[:, 0] / np.sqrt(np.einsum("lii->il", inverse))
    decimals = np.ceil(-np.log10(steps)).astype(int)
    pairs = np.broadcast_arrays(effects, decimals[:, None])
    return list(map(round, *(each.ravel().tolist() for each in pairs)))


def read_effects(belief: Part, model: Model, count: int) -> list[LevelDraws]:
    """Beside `count` draws of the parameters."""
    stored, path, found = belief.get("factors", ()), (*BELIEF, "factors"), []
    if len(stored) != len(blocks := model.layout.effect_blocks):
        raise damaged(path, f"must have {len(blocks)} entries, one for each of `random`")
    for f, (own, (block, _)) in enumerate(zip(stored, blocks, strict=True)):
        width, levels = len(block.effects), len(own["labels"]) * ("draws" in own)
        draws = vector(own, "draws", width * count * levels, (*path, f))
        found.append((own["labels"], draws.reshape(width, count, levels)))
    return found


def read_draws(belief: Part, model: Model) -> Array:
    """Equally weighted points."""
    chart, z = NamedChart.read(belief, model), np.asarray(belief["draws"], dtype=float)
    size = len(chart.centre)
    if not size or len(z) < _FEWEST * size or len(z) % (INDEPENDENT_RUNS * size):
        raise damaged((*BELIEF, "draws"), f"has {len(z)} numbers, which are not whole draws")
    # Rounding may have put a draw past a bound.
    return model.region.clip(chart.to_points(z.reshape(-1, size)))
