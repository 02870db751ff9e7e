"""The design of random effects: each row's level, and its columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import Labels


@dataclass(frozen=True, slots=True)
class Factor:
    """Row i gains `columns[:, i]` @ the q effects of level `codes[i]`."""

    codes: Index
    labels: Sequence[str]
    columns: Array
    """(q, n), made orthonormal, so that a predictor's origin and unit do not matter."""
    root: Array
    """Upper triangular (q, q): the effects on `columns` are this @ those on the caller's own."""

    @staticmethod
    def of(levels: Labels, raw: Array, root: Array) -> "Factor":
        """`root` is R of the QR factorisation of the caller's own columns, `raw` (q, n)."""
        return Factor(levels.codes, levels.names, np.linalg.inv(root).T @ raw, root)

    @property
    def levels(self) -> int:
        return len(self.labels)

    @property
    def width(self) -> int:
        """The effects of one level."""
        return len(self.columns)

    @property
    def size(self) -> int:
        """The effects of all."""
        return self.width * self.levels
