"""Whether rows gather in two humps, which a mixture would describe."""

import numpy as np

from estimand.core.numerics.arrays import Array

# Rows between one quantile and the next: their spacing is then known to about a quarter.
_ROWS_A_STEP = 15
# With the most, a hump that holds a twentieth of the rows spans two steps.
_FEWEST_STEPS, _MOST_STEPS = 4, 40
# The density of a valley is below that of a hump on each side by more than noise would make it.
_DEPTH = 2.5


def has_two_humps(y: Array, weights: Array) -> bool:
    """Somewhere the quantiles lie much further apart than they do both below and above.

    A row that is a range is given by its upper end.
    """
    values, places = np.unique(y[weights > 0], return_inverse=True)
    totals = np.bincount(places, weights[weights > 0])
    steps = int(np.clip(totals.sum() / _ROWS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
    # Interpolation spreads each tie, count or bucket down to the value before it.
    reached = totals.cumsum()
    gaps = np.diff(np.interp(np.linspace(reached[0], reached[-1], steps + 1), reached, values))
    below, above = np.minimum.accumulate(gaps), np.minimum.accumulate(gaps[::-1])[::-1]
    return bool((gaps > _DEPTH * np.maximum(below, above)).any())
