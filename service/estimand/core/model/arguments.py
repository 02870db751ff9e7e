"""How a point gives the family's arguments: one linear predictor for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.numerics.arrays import Array
from estimand.core.parameters.frame import Frame
from estimand.core.parameters.layout import Layout


@dataclass(frozen=True, slots=True)
class LinearPredictor:
    """What an argument has that varies: design @ some coefficients, or else a single number."""

    argument: int
    inputs: slice
    """Where those are among the inputs of all predictors. Coefficients keep their own places."""
    design: int | None = None
    """Which of a term's designs; None stands for a column of ones."""


@dataclass(frozen=True)
class Arguments:
    """Argument i is `matrix[i]` @ point + `shift[i]` + its design @ coefficients + its offset."""

    matrix: Array
    shift: Array
    regressions: Sequence[LinearPredictor]
    """The predictors that have a design."""
    floors: Sequence[float]
    """The least value that each argument may take."""

    @staticmethod
    def of(layout: Layout, frame: Frame) -> "Arguments":
        regressions, start = [], 0
        for design, (block, places) in enumerate(layout.coefficient_blocks):
            width = len(layout.free_among(places)) // len(block.arguments)
            for argument in block.arguments if width else ():
                regressions.append(LinearPredictor(argument, slice(start, start + width), design))
                start += width
        loadings = layout.loadings
        stops_at_zero = np.array([p.link.bounds[0] == 0 for p in layout.parameters], dtype=bool)
        floors = np.where(loadings[:, stops_at_zero].any(axis=1), 0.0, -np.inf).tolist()
        return Arguments(loadings @ frame.basis, loadings @ frame.shift, regressions, floors)

    @cached_property
    def n_coefficients(self) -> int:
        """How many entries of a point are coefficients."""
        return self.regressions[-1].inputs.stop if self.regressions else 0

    @cached_property
    def _varying_scalars(self) -> list[int]:
        return np.flatnonzero(self.matrix.any(axis=1)).tolist()

    @cached_property
    def predictors(self) -> list[LinearPredictor]:
        """Those with a design first. Derivatives are summed over rows in their inputs."""
        numbered = enumerate(self._varying_scalars, self.n_coefficients)
        return [*self.regressions, *(LinearPredictor(i, slice(j, j + 1)) for j, i in numbered)]

    @cached_property
    def varies(self) -> list[bool]:
        moved = {predictor.argument for predictor in self.predictors}
        return [argument in moved for argument in range(len(self.matrix))]

    @cached_property
    def jacobian(self) -> Array:
        """The predictors' inputs are this @ point, plus constants."""
        coefficients = np.eye(self.n_coefficients, self.matrix.shape[1])
        return np.vstack([coefficients, self.matrix[self._varying_scalars]])

    @cached_property
    def is_direct(self) -> bool:
        """The inputs are the point itself."""
        return np.array_equal(self.jacobian, np.eye(self.matrix.shape[1]))

    @cached_property
    def _with_scalar(self) -> tuple[list[int], Array, Array]:
        """The arguments that are more than a design's product, with their `matrix` and `shift`."""
        kept = np.ones(len(self.matrix), dtype=bool)
        kept[[predictor.argument for predictor in self.regressions]] = False
        kept |= self.matrix.any(axis=1) | (self.shift != 0)
        return np.flatnonzero(kept).tolist(), self.matrix[kept], self.shift[kept, None]

    def scalars(self, points: Array) -> dict[int, Array]:
        """By argument, the part (B, 1) that all rows share, in the points' precision."""
        arguments, matrix, shift = self._with_scalar
        if not arguments:
            return {}
        found = (matrix.astype(points.dtype, copy=False) @ points.T + shift).astype(
            points.dtype, copy=False
        )
        return dict(zip(arguments, found[:, :, None], strict=True))
