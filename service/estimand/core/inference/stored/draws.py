"""A posterior stored as some of its draws: enough to predict from, and not to update."""

from typing import Any

import numpy as np

from estimand.core.engines.draws import Posterior
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, damaged
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# At four decimals, 7,200 numbers take 54 KB.
_NUMBERS, _DECIMALS = 7_200, 4
# A 95% limit from 500 draws is off by 0.12 sd, and from 4,000 by 0.04.
_FEWEST, _MOST = 500, 4_000
_RUNS = 4


def write_draws(
    chart: NamedChart, found: Posterior, reason: str, rng: np.random.Generator
) -> dict[str, Any]:
    """`reason` says why the fit cannot be updated."""
    count = int(np.clip(_NUMBERS // len(chart.centre), _FEWEST, _MOST)) // _RUNS * _RUNS
    z = chart.to_standard(found.points[found.draws.resample(count, rng)])
    draws = z.round(_DECIMALS).ravel().tolist()
    return {"kind": "draws", **chart.written(), "draws": draws, "reason": reason}


def read_draws(belief: Part, model: Model) -> Array:
    """Equally weighted points."""
    chart, z = NamedChart.read(belief, model), np.asarray(belief["draws"], dtype=float)
    size = len(chart.centre)
    if not size or len(z) < _FEWEST * size or len(z) % (_RUNS * size):
        raise damaged((*BELIEF, "draws"), f"has {len(z)} numbers, which are not whole draws")
    # Rounding may have put a draw past a bound.
    return model.region.clip(chart.to_points(z.reshape(-1, size)))
