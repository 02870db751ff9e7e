"""Rows that agree in some columns, so that one of them can be worked on for all."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.core.numerics.arrays import Index


def distinct_rows(columns: Iterable[NDArray[Any] | None], rows: Index) -> tuple[Index, Index]:
    """The first of `rows` with each set of values in the columns (1, n), and each row's set."""
    first, codes = np.zeros(1, dtype=np.intp), np.zeros(len(rows), dtype=np.intp)
    for values in (column[0, rows] for column in columns if column is not None):
        if (values != values[0]).any():
            pairs = codes * len(rows) + np.unique(values, return_inverse=True)[1]
            _, first, codes = np.unique(pairs, return_index=True, return_inverse=True)
    return rows[first], codes
