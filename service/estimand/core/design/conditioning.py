"""A well-conditioned design, and the basis that leads back to the caller's coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from estimand.core import work
from estimand.core.design.columns import ROUNDING, Moments, TermColumns, assemble, numeric_columns
from estimand.core.design.matrix import Design, StackedDesign
from estimand.core.numerics.arrays import Array, Index, Mask, blocks, spread_rows

# A Hessian squares the condition number, so this leaves it half of its digits.
_WELL_CONDITIONED = 1e4
# Mixing would make a sparse design dense, which is only worth it where few digits would be left.
_WELL_CONDITIONED_IF_SPARSE = 1e8
# A column with less than this part in a null vector of length 1 is there only by rounding.
_LEAST_PART = 1e-7
# A sample this large usually conditions a long design, and spares a pass over it.
_TRIAL_ROWS = 2048
# A smaller column is left unscaled, since its reciprocal would be near overflow.
_LEAST_SIZE = 1e-300


@dataclass(frozen=True, slots=True)
class Regression:
    """X β = Z u + offset, where the free coefficients are β = `basis` @ u."""

    design: Design
    basis: Array
    offset: Array | None
    """What fixed coefficients add to each row."""
    collinear: Index
    """Free columns with flat priors that depend linearly on each other."""

    def stacked(self, count: int) -> "Regression":
        """Its rows are those of `count` problems of one length, one after another."""
        columns = self.design.dense().reshape(self.design.width, count, -1).swapaxes(0, 1)
        offset = None if self.offset is None else self.offset.reshape(count, -1)
        return replace(self, design=StackedDesign(np.ascontiguousarray(columns)), offset=offset)

    def for_problems(self, problems: Index) -> "Regression":
        offset = None if self.offset is None else self.offset[problems]
        return replace(self, design=self.design.for_problems(problems), offset=offset)

    def alone(self, problem: int, rows: Index) -> "Regression":
        """Some `rows` of one of its stacked problems."""
        offset = None if self.offset is None else self.offset[problem, rows][None]
        return replace(self, design=Design(self.design.columns[problem][:, rows]), offset=offset)


def build_regression(
    terms: list[TermColumns],
    moments: Moments,
    weights: Array,
    *,
    fixed: Array,
    centred: bool,
    flat: Mask,
    diffuse: Mask,
) -> Regression:
    """`fixed` is NaN for a free coefficient; the masks run over the free ones.

    If `centred`, the first column is an intercept that may absorb the others' means. Columns with
    a `diffuse` prior, `flat` ones included, may be mixed. The rest keep an axis of their own, so
    that their bounds and kinks stay simple.
    """
    free = np.isnan(fixed)
    numeric = numeric_columns(terms)
    moved = numeric & free & centred
    centre = np.where(moved, moments.mean, 0.0)
    size = np.where(moved & moments.varies, moments.sd, moments.size)
    # Scaling by powers of two is exact.
    scale = np.exp2(np.round(np.log2(np.where(size > _LEAST_SIZE, size, 1.0))))
    design, offset = assemble(terms, len(weights), centre, scale), None
    if not free.all():
        offset = design.predict(np.where(free, 0.0, fixed * scale)[None])
        design = Design(design.columns[np.flatnonzero(free)])
    centre, scale, raw_size = centre[free], scale[free], moments.size[free]
    basis = np.diag(1 / scale)
    if centred:
        basis[0] -= terms[0].sign * centre / scale

    # Ill-conditioned columns are made orthonormal by QR. Dependent ones cannot be, and are a fault
    # only if the dependence lies among those with flat priors.
    collinear = np.empty(0, dtype=np.intp)
    for chosen in (diffuse, flat) if (diffuse != flat).any() else (flat,):
        mixed = np.flatnonzero(chosen)
        if not mixed.size or _is_well_conditioned(design, mixed, weights):
            break
        work.EIGENVECTORS.charge(len(mixed) ** 2 * (len(mixed) + len(weights)))
        triangle = design.triangle(weights / weights.sum(), mixed)
        dependent = _dependent(triangle, (raw_size / scale)[mixed])
        if not dependent.size:
            mixing = linalg.solve_triangular(triangle, np.eye(len(mixed)))
            design, basis[:, mixed] = _mix(design, mixed, mixing), basis[:, mixed] @ mixing
            break
        if chosen is flat:
            collinear = mixed[dependent]
    return Regression(design, basis, offset, collinear)


def _is_well_conditioned(design: Design, mixed: Index, weights: Array) -> bool:
    """Columns that are so in a sample of the rows are so in all, which spares most fits a pass."""
    trials: list[Index | slice] = [slice(None)]
    if len(weights) > 4 * _TRIAL_ROWS and not design.is_sparse:
        trials.insert(0, spread_rows(len(weights), _TRIAL_ROWS))
    bound = _WELL_CONDITIONED_IF_SPARSE if design.is_sparse else _WELL_CONDITIONED
    for rows in trials:
        gram = design.take(rows).gram(weights[None, rows])[0]
        values = np.linalg.eigvalsh(gram[np.ix_(mixed, mixed)])
        if values[0] * bound > values[-1]:
            return True
    return False


def _dependent(triangle: Array, raw_size: Array) -> Index:
    """Columns in a combination that is 0 to within the rounding of the caller's numbers."""
    _, values, vectors = np.linalg.svd(triangle / np.where(raw_size > 0, raw_size, 1.0))
    null = vectors[values <= ROUNDING]
    return np.flatnonzero(np.abs(null).max(axis=0, initial=0) > _LEAST_PART)


def _mix(design: Design, mixed: Index, mixing: Array) -> Design:
    columns = design.dense()
    for rows in blocks(columns.shape[1], len(mixed), 2**17):
        columns[mixed, rows] = mixing.T @ columns[mixed, rows]
    return Design(columns)
