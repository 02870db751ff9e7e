"""A posterior stored as some of its draws: enough to predict from, and not to update."""

import base64
from contextlib import suppress
from typing import Any

import numpy as np

from estimand.core.design.factors import Factor
from estimand.core.engines.draws import INDEPENDENT_RUNS, Posterior
from estimand.core.errors import Path
from estimand.core.inference.posterior.multilevel.effects import MOST_STORED, LevelDraws
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, damaged, packed, triangle, vector
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# At four decimals, 7,200 numbers take 54 KB.
_NUMBERS, _DECIMALS = 7_200, 4
# A 95% limit from 500 draws is off by 0.12 sd, and from 4,000 by 0.04.
_FEWEST, _MOST = 500, 4_000
# Of random effects, 80 KB, unless the fewest draws take more.
_EFFECT_NUMBERS = 60_000
# Of asinh(residual / sd). A byte then reaches 26 sds, and adds a part in 6,000 to a variance.
_CODES_A_UNIT = 32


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
    pairs, z = zip(model.factors, found.latent, strict=True), _regressors(belief, len(chosen))
    return belief | {"factors": [_written(own, each[:, chosen], z) for own, each in pairs]}


def _regressors(belief: Part, count: int) -> Array:
    """A 1 and the parameters' standard coordinates, for each draw."""
    return np.column_stack([np.ones(count), np.reshape(belief["draws"], (count, -1))])


def _written(factor: Factor, effects: Array, z: Array) -> dict[str, Any]:
    """Effects (q, draws, levels) as a regression on the parameters, and a byte for each residual.

    An effect may all but cancel with a coefficient, which the regression keeps to every digit.
    """
    values = effects.swapaxes(0, 1).reshape(len(z), -1)
    coefficients = np.linalg.lstsq(z, values)[0]
    residuals = values - z @ coefficients
    sds = residuals.std(axis=0).clip(np.finfo(float).tiny)
    codes = (_CODES_A_UNIT * np.arcsinh(residuals / sds)).round().clip(-127, 127).astype(np.int8)
    return {
        "labels": list(factor.labels),
        "root": packed(np.linalg.inv(factor.root).T),
        "regression": np.vstack([coefficients, sds]).ravel().tolist(),
        "residuals": base64.b64encode(codes.tobytes()).decode(),
    }


def read_effects(belief: Part, model: Model, count: int) -> list[LevelDraws]:
    """Beside `count` draws of the parameters."""
    stored, path, found = belief.get("factors", ()), (*BELIEF, "factors"), []
    if len(stored) != len(blocks := model.layout.effect_blocks):
        raise damaged(path, f"must have {len(blocks)} entries, one for each of `random`")
    for f, (own, (block, _)) in enumerate(zip(stored, blocks, strict=True)):
        width = len(block.effects)
        draws: Array = np.empty((width, count, 0))
        if "residuals" in own:
            draws = _read(own, width, _regressors(belief, count), (*path, f))
        found.append((own["labels"], draws))
    return found


def _read(factor: Part, width: int, z: Array, path: Path) -> Array:
    """The inverse of `_written`, in the caller's own units."""
    size, codes = width * len(factor["labels"]), np.empty(0, np.int8)
    regression = vector(factor, "regression", (z.shape[1] + 1) * size, path)
    with suppress(ValueError):
        codes = np.frombuffer(base64.b64decode(factor["residuals"], validate=True), np.int8)
    if not size or len(codes) != len(z) * size:
        raise damaged((*path, "residuals"), f"must be {len(z) * size} bytes in base64")
    coefficients, sds = np.split(regression.reshape(-1, size), [-1])
    values = z @ coefficients + sds * np.sinh(codes.reshape(-1, size) / _CODES_A_UNIT)
    effects = values.reshape(len(z), width, -1).swapaxes(0, 1)
    return np.tensordot(triangle(factor, "root", width, path).T, effects, 1)


def read_draws(belief: Part, model: Model) -> Array:
    """Equally weighted points."""
    chart, z = NamedChart.read(belief, model), np.asarray(belief["draws"], dtype=float)
    size = len(chart.centre)
    if not size or len(z) < _FEWEST * size or len(z) % (INDEPENDENT_RUNS * size):
        raise damaged((*BELIEF, "draws"), f"has {len(z)} numbers, which are not whole draws")
    # Rounding may have put a draw past a bound.
    return model.region.clip(chart.to_points(z.reshape(-1, size)))
