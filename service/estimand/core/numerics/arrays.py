"""Array types, and the block size that keeps temporaries in the processor's cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.special import cython_special

Array = NDArray[np.floating[Any]]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
Numeric = Array | float
"""An array, or one number that stands for all of its entries."""

# 256 kB of doubles: a few such temporaries fit in a second-level cache.
BLOCK_VALUES = 32_768
# 1 / the golden ratio. Any run of its multiples, modulo 1, is more even than random numbers are.
GOLDEN = (5**0.5 - 1) / 2


def anywhere(mask: Mask | bool) -> bool:
    """`np.any`, at a tenth of its cost for one value."""
    return bool(np.count_nonzero(mask) if isinstance(mask, np.ndarray) else mask)


def special_for(numbers: Array | float) -> Any:
    """SciPy's special functions. Their scalar forms skip the array machinery, most of the cost."""
    return special if isinstance(numbers, np.ndarray) else cython_special


def blocks(count: int, width: int = 1, values: int = BLOCK_VALUES) -> Iterator[slice]:
    """Split `count` items of `width` values each into runs of about `values` values."""
    step = max(1, values // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def as_indices(values: Array, below: float) -> Index | None:
    """The values as places in a table, if all are whole numbers from 0 up to `below`."""
    if not (values.size and 0 <= values.min() <= values.max() < below):
        return None
    places = values.astype(np.intp)
    return places if (places == values).all() else None


def spread_rows(count: int, wanted: int) -> Index:
    """`wanted` of `count` rows, evenly spread but out of step with any period in the data."""
    order = np.arange(wanted)
    return ((order + order * GOLDEN % 1) * (count / wanted)).astype(np.intp)


def extremes(values: Array) -> Array:
    """The least and greatest of each row, passing over NaN."""
    return np.stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)], axis=1)
