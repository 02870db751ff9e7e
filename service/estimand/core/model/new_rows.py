"""The rows that `predict` describes, checked, and their arguments as functions of a point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.data.columns import common_length, has_missing, is_missing, refuse_rows
from estimand.core.design.columns import TermColumns, dense
from estimand.core.design.encoding import Encoding
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.family import LOG_SD
from estimand.core.model.multilevel.new_levels import NewLevels, read_new_levels
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.problem import Column, Predict, Predictors

UNKNOWN_SIGMA = "needs a new row's sigma, which is unknown where `std_errors` differ; remove it"

_COLUMNS = ("trials", "exposure", "offset")


@dataclass(frozen=True)
class NewRows:
    model: Parameterised
    at: Array
    quantiles: Array
    offset: Array
    """(rows,): `offset` + log `exposure`."""
    trials: Array
    columns: Sequence[list[TermColumns]] = ()
    """Of each equation."""
    levels: Sequence[NewLevels] = ()
    """Of each factor. `affine_maps` and `arguments` leave their effects out."""

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def values(self) -> int:
        """How many things are asked of each row, each with an interval."""
        return len(self.model.family.labels) or 2 + len(self.at) + len(self.quantiles)

    def take(self, rows: slice) -> "NewRows":
        if rows.indices(len(self)) == (0, len(self), 1):
            return self
        columns = [[term.take(rows) for term in terms] for terms in self.columns]
        levels, offset = [each.take(rows) for each in self.levels], self.offset[rows]
        return replace(
            self, offset=offset, trials=self.trials[rows], columns=columns, levels=levels
        )

    @cached_property
    def designs(self) -> list[Array]:
        """For each equation: (rows, columns)."""
        return [dense(terms, len(self)).T for terms in self.columns]

    @property
    def design(self) -> Array | None:
        """Of the main equation."""
        return self.designs[0] if self.designs else None

    @cached_property
    def affine_maps(self) -> Array:
        """(rows, S, k + 1): the family's S arguments, `trials` too, are this @ (point, 1)."""
        model, arguments = self.model, self.model.arguments
        size, takes_trials = len(arguments.matrix), model.family.column == "trials"
        affine_maps = np.zeros((len(self), size + takes_trials, model.layout.size + 1))
        affine_maps[:, :size] = np.column_stack([arguments.matrix, arguments.shift])
        for design, (block, at) in zip(self.designs, model.layout.coefficient_blocks, strict=False):
            coefficients = np.column_stack([model.frame.basis[at], model.frame.shift[at]])
            sets = coefficients.reshape(len(block.arguments), block.width, -1)
            affine_maps[:, block.arguments] += (design @ sets).swapaxes(0, 1)
        affine_maps[:, 0, -1] += self.offset
        if takes_trials:
            affine_maps[:, -1, -1] = self.trials
        if (std_error := model.specification.std_error) is not None and not np.isnan(std_error):
            affine_maps[:, LOG_SD, -1] += np.log(std_error)
        return affine_maps

    def arguments(self, points: Array) -> list[Array]:
        """At N points: each (rows, N), with an axis of 1 where it does not vary along it."""
        found = []
        for affine_maps in self.affine_maps.swapaxes(0, 1):
            own = affine_maps[:1] if (affine_maps == affine_maps[0]).all() else affine_maps
            slopes, shift = own[:, :-1], own[:, -1:]
            found.append(slopes @ points.T + shift if slopes.any() else shift)
        return found

    @property
    def first_decides(self) -> bool:
        """Only the first argument varies; means, quantiles and tails are monotone in it."""
        return not any(self.model.arguments.varies[1:])


def plain_rows(model: Parameterised) -> NewRows:
    """One row, of one trial and unit exposure."""
    return NewRows(model, np.empty(0), np.empty(0), np.zeros(1), np.ones(1))


def has_unknown_sigma(model: Parameterised) -> bool:
    std_error = model.specification.std_error
    return std_error is not None and np.isnan(std_error)


def read_new_rows(model: Parameterised) -> NewRows | None:
    """None where the request has no `predict`."""
    predict, limits = model.problem.predict, model.problem.limits
    if predict is None:
        return None
    _refuse_unusable_fields(model, predict)
    count = _count_rows(predict)
    trials, exposure, offset = (
        _column(predict, "trials", 1.0, count),
        _column(predict, "exposure", 1.0, count),
        _column(predict, "offset", 0.0, count),
    )
    is_whole = (trials >= 0) & (trials == np.floor(trials))
    _refuse(predict, "trials", ~is_whole, "must be a whole number, 0 or more")
    _refuse(predict, "exposure", exposure <= 0, "must be greater than 0")
    at, quantiles = np.array(predict.at, dtype=float), np.array(predict.quantiles, dtype=float)
    offset, trials = np.full(count, offset + np.log(exposure)), np.full(count, trials)
    rows = NewRows(model, at, quantiles, offset, trials)
    numbers = model.n_problems * count * (3 * rows.values + len(at))
    limits.check("max_answer_values", numbers, "numbers in the predictions")
    given = _predictors(model.encoding, predict.predictors)
    rows = replace(rows, levels=read_new_levels(model.layout, predict.random, given, count))
    if model.encoding is None:
        return rows
    equations = [block for block, _ in model.layout.coefficient_blocks]
    cells = count * sum(len(block.parameters) for block in equations)
    limits.check("max_design_cells", cells, "prediction rows × coefficients")
    path = ("predict", "predictors")
    return replace(rows, columns=[block.encoding.columns(given, path) for block in equations])


def _refuse_unusable_fields(model: Parameterised, predict: Predict) -> None:
    family = model.family
    for name in ("trials", "exposure"):
        if getattr(predict, name) is not None and name != family.column:
            message = f"the {family.name} family has no use for it; remove it"
            raise InvalidRequest(("predict", name), message)
    for name in ("predictors", "offset"):
        if getattr(predict, name) is not None and model.encoding is None:
            message = "only applies to regression; remove it, or fit with `predictors`"
            raise InvalidRequest(("predict", name), message)
    if predict.predictors is None and model.encoding is not None and model.encoding.predictors:
        raise InvalidRequest(("predict", "predictors"), "is required: a regression's new rows")
    if family.labels and not family.ordered and predict.offset is not None:
        raise InvalidRequest(("predict", "offset"), "softmax takes no offset; remove it")
    for name in ("at", "quantiles"):
        if len(getattr(predict, name)) and model.family.labels:
            message = "does not apply to labels; remove it, and read `probabilities`"
            raise InvalidRequest(("predict", name), message)
        if len(getattr(predict, name)) and has_unknown_sigma(model):
            raise InvalidRequest(("predict", name), UNKNOWN_SIGMA)


def _count_rows(predict: Predict) -> int:
    lengths: dict[Path, int] = {}
    if predict.predictors is not None:
        lengths = {("predictors", n): len(c) for n, c in predict.predictors.columns.items()}
    lengths |= {(n,): len(c) for n in _COLUMNS if isinstance(c := getattr(predict, n), np.ndarray)}
    lengths |= {("random", name): len(labels) for name, labels in predict.random.items()}
    return common_length(lengths, "give one entry for each new row", ("predict",))


def _column(predict: Predict, name: str, default: float, count: int) -> Array:
    """One entry stands for all, where the rows share it."""
    given = getattr(predict, name)
    size = count if isinstance(given, np.ndarray) else min(count, 1)
    column = np.full(size, default if given is None else given, dtype=float)
    _refuse(predict, name, np.isnan(column), "is null; give a value")
    return column


def _refuse(predict: Predict, name: str, bad: Mask, message: str) -> None:
    if (given := getattr(predict, name)) is None:
        return
    if not np.ndim(given) and bad.any():
        raise InvalidRequest(("predict", name), message)
    refuse_rows(bad, ("predict", name), message)


def _predictors(encoding: Encoding | None, given: Predictors | None) -> Mapping[str, Column]:
    if encoding is None or given is None:
        return {}
    path, fitted = ("predict", "predictors"), encoding.predictors
    if not given.named and encoding.named:
        raise InvalidRequest(path, "must be named columns, as the model's predictors are")
    if not given.named and len(given.columns) != len(fitted):
        message = f"has rows of {len(given.columns)} numbers, but the model's have {len(fitted)}"
        raise InvalidRequest(path, message)
    known = set(fitted)
    for name, column in given.columns.items():
        if name not in known:
            raise unknown_name((*path, name), "predictor", name, fitted)
        if has_missing(column):
            message = "is null; give a value, or remove the row"
            refuse_rows(is_missing(column), (*path, name), message)
    for name in fitted:
        if name not in given.columns:
            raise InvalidRequest((*path, name), "is required: the model uses this predictor")
    return given.columns
