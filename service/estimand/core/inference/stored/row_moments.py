"""The mean and covariance of an equation's columns and the outcome, over all rows seen so far.

A few made-up rows with those moments condition the design as the real ones did, give Zellner's
prior the same shape, and have the same least squares.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.columns import (
    TermColumns,
    assemble,
    column_moments,
    dense,
    numeric_columns,
)
from estimand.core.design.encoding import Encoding
from estimand.core.errors import Path
from estimand.core.inference.stored.document import Part, packed, triangle, vector
from estimand.core.model.regressions import RawColumns
from estimand.core.numerics.arrays import Array

_ONES = TermColumns(1, None, None)
# A column that the earlier ones explain to within this share of its sd costs a variance six digits.
_COLLINEAR = 1e-3


@dataclass(frozen=True)
class GivenColumns(RawColumns):
    """Columns that no predictors lie behind. `rows` has only the outcome and the weights."""

    matrix: Array
    """(columns, rows), without the intercept's."""

    @property
    def terms(self) -> list[TermColumns]:
        numeric = [TermColumns(1, column, None) for column in self.matrix]
        return [*self.encoding.intercept_columns, *numeric]


@dataclass(frozen=True, slots=True)
class RowMoments:
    weight: float
    means: Array
    """Of each column but the intercept's, and then of the outcome."""
    root: Array
    """Lower triangular L, where their covariance is L Lᵀ."""

    @staticmethod
    def of(columns: RawColumns, outcome: Array, weights: Array) -> "RowMoments":
        slopes = columns.terms[columns.encoding.intercept :]
        terms = [_ONES, *slopes, TermColumns(1, outcome, None)]
        means = column_moments(terms, weights).mean
        numeric = numeric_columns(terms)
        design = assemble(terms, len(weights), np.where(numeric, means, 0.0), np.ones(len(means)))
        # What the column of ones leaves of the others is their departure from their means.
        upper = design.triangle(weights / weights.sum())
        return RowMoments(float(weights.sum()), means[1:], upper[1:, 1:].T)

    @staticmethod
    def read(part: Part, encoding: Encoding, path: Path) -> "RowMoments":
        size = len(encoding.names) + 1
        means = vector(part, "means", size, path)
        if "sds" in part:
            return RowMoments(part["weight"], means, np.diag(vector(part, "sds", size, path)))
        return RowMoments(part["weight"], means, triangle(part, "root", size, path))

    def written(self, whole: bool) -> dict[str, Any]:
        """Where they only condition a design, and need not be `whole`, the sds usually do."""
        written = {"weight": self.weight, "means": self.means.tolist()}
        sds = np.linalg.norm(self.root, axis=1)
        if whole or (np.abs(self.root.diagonal()) <= _COLLINEAR * sds)[:-1].any():
            return written | {"root": packed(self.root)}
        return written | {"sds": sds.tolist()}

    def as_rows(self, encoding: Encoding) -> GivenColumns:
        """For m variables, 2m rows of equal weight at the means ± √m × each column of the root."""
        count = 2 * len(self.means)
        table = self.means[:, None] + np.sqrt(count / 2) * np.hstack([self.root, -self.root])
        rows = Rows(x=table[-1:], weights=np.full((1, count), self.weight / count))
        return GivenColumns(encoding, rows, table[:-1])

    def followed_by(self, columns: RawColumns, outcome: Array, weights: Array) -> GivenColumns:
        """The made-up rows, and then these real ones."""
        encoding, earlier = columns.encoding, self.as_rows(columns.encoding)
        later = dense(columns.terms, len(weights))[encoding.intercept :]
        rows = Rows(
            x=np.append(earlier.rows.x, outcome)[None],
            weights=np.append(earlier.rows.weights, weights)[None],
        )
        return GivenColumns(encoding, rows, np.hstack([earlier.matrix, later]))
