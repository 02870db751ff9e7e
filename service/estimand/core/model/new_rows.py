"""The rows that `predict` describes, checked, and their arguments as functions of a point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.data.columns import is_missing, refuse_rows
from estimand.core.design.encoding import Block, dense
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.problem import Column, Predict, Predictors

UNKNOWN_SIGMA = "needs a new row's sigma, which is unknown where `std_errors` differ; remove it"

_COLUMNS = ("trials", "exposure", "offset")


@dataclass(frozen=True)
class NewRows:
    model: Model
    at: Array
    quantiles: Array
    offset: Array
    """(rows,): `offset` + log `exposure`."""
    trials: Array
    blocks: list[Block] | None = None

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def values(self) -> int:
        """How many things are asked of each row, each with an interval."""
        return len(self.model.rows.categories) or 2 + len(self.at) + len(self.quantiles)

    def take(self, rows: slice) -> "NewRows":
        blocks = None if self.blocks is None else [_take(block, rows) for block in self.blocks]
        return replace(self, offset=self.offset[rows], trials=self.trials[rows], blocks=blocks)

    @cached_property
    def design(self) -> Array | None:
        """(rows, coefficients of one equation)."""
        return None if self.blocks is None else dense(self.blocks, len(self)).T

    @cached_property
    def lines(self) -> Array:
        """(rows, S, k + 1): the family's S arguments, `trials` too, are this @ (point, 1)."""
        model, arguments = self.model, self.model.arguments
        size, takes_trials = len(arguments.matrix), model.family.column == "trials"
        lines = np.zeros((len(self), size + takes_trials, model.layout.size + 1))
        lines[:, :size] = np.column_stack([arguments.matrix, arguments.shift])
        if self.design is not None:
            shape = (arguments.equations, self.design.shape[1], -1)
            frame = np.column_stack([model.frame.basis, model.frame.shift])
            coefficients = frame[: model.layout.n_coefficients].reshape(shape)
            lines[:, : arguments.equations] = (self.design @ coefficients).swapaxes(0, 1)
        lines[:, 0, -1] += self.offset
        if takes_trials:
            lines[:, -1, -1] = self.trials
        if model.rows.std_errors is not None and not has_unknown_sigma(model):
            lines[:, 1, -1] += np.log(_common_std_error(model))
        return lines

    def arguments(self, points: Array) -> list[Array]:
        """At N points: each (rows, N), with an axis of 1 where it does not vary along it."""
        found = []
        for lines in self.lines.swapaxes(0, 1):
            own = lines[:1] if (lines == lines[0]).all() else lines
            slopes, shift = own[:, :-1], own[:, -1:]
            found.append(slopes @ points.T + shift if slopes.any() else shift)
        return found

    @property
    def first_decides(self) -> bool:
        """Only the first argument varies; means, quantiles and tails are monotone in it."""
        return not any(self.model.arguments.varies[1:])


def plain_rows(model: Model) -> NewRows:
    """One row, of one trial and unit exposure."""
    return NewRows(model, np.empty(0), np.empty(0), np.zeros(1), np.ones(1))


def has_unknown_sigma(model: Model) -> bool:
    return model.rows.std_errors is not None and np.isnan(_common_std_error(model))


def _common_std_error(model: Model) -> float:
    """A new row is taken to have the `std_errors` that all rows share; NaN if they do not."""
    given = np.ravel(np.asarray(model.problem.data.std_errors, dtype=float))
    given = given[~np.isnan(given)]
    return float(given[0]) if given.size and (given == given[0]).all() else np.nan


def read_new_rows(model: Model) -> NewRows | None:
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
    _refuse(
        predict, "trials", (trials < 0) | (trials % 1 != 0), "must be a whole number, 0 or more"
    )
    _refuse(predict, "exposure", exposure <= 0, "must be greater than 0")
    at, quantiles = np.array(predict.at, dtype=float), np.array(predict.quantiles, dtype=float)
    rows = NewRows(model, at, quantiles, offset + np.log(exposure), trials)
    numbers = len(model.rows.weights) * count * (3 * rows.values + len(at))
    limits.check("max_answer_values", numbers, "numbers in the predictions")
    if model.encoding is None or predict.predictors is None:
        return rows
    cells = count * model.layout.n_coefficients
    limits.check("max_design_cells", cells, "prediction rows × coefficients")
    columns = _predictors(model, predict.predictors)
    return replace(rows, blocks=model.encoding.blocks(columns, ("predict", "predictors")))


def _refuse_unusable_fields(model: Model, predict: Predict) -> None:
    family = model.family
    for name in ("trials", "exposure"):
        if getattr(predict, name) is not None and name != family.column:
            message = f"the {family.name} family has no use for it; remove it"
            raise InvalidRequest(("predict", name), message)
    for name in ("predictors", "offset"):
        if getattr(predict, name) is not None and model.encoding is None:
            message = "only applies to regression; remove it, or fit with `predictors`"
            raise InvalidRequest(("predict", name), message)
    if model.encoding is not None and predict.predictors is None:
        raise InvalidRequest(("predict", "predictors"), "is required: a regression's new rows")
    if model.rows.categories and predict.offset is not None:
        raise InvalidRequest(("predict", "offset"), "softmax takes no offset; remove it")
    for name in ("at", "quantiles"):
        if len(getattr(predict, name)) and model.rows.categories:
            message = "does not apply to labels; remove it, and read `probabilities`"
            raise InvalidRequest(("predict", name), message)
        if len(getattr(predict, name)) and has_unknown_sigma(model):
            raise InvalidRequest(("predict", name), UNKNOWN_SIGMA)


def _count_rows(predict: Predict) -> int:
    lengths: dict[Path, int] = {}
    if predict.predictors is not None:
        lengths = {("predictors", n): len(c) for n, c in predict.predictors.columns.items()}
    lengths |= {(n,): len(c) for n in _COLUMNS if isinstance(c := getattr(predict, n), np.ndarray)}
    first, count = next(iter(lengths.items()), ((), 1))
    for path, length in lengths.items():
        if length != count:
            message = f"has {length} rows, but {'/'.join(map(str, first))} has {count}"
            raise InvalidRequest(("predict", *path), f"{message}; give one entry for each new row")
    return count


def _column(predict: Predict, name: str, default: float, count: int) -> Array:
    given = getattr(predict, name)
    column = np.full(count, default if given is None else given, dtype=float)
    _refuse(predict, name, np.isnan(column), "is null; give a value")
    return column


def _refuse(predict: Predict, name: str, bad: Mask, message: str) -> None:
    if not np.ndim(getattr(predict, name)) and bad.any():
        raise InvalidRequest(("predict", name), message)
    refuse_rows(bad, ("predict", name), message)


def _predictors(model: Model, given: Predictors) -> dict[str, Column]:
    path, fitted = ("predict", "predictors"), model.problem.data.predictors
    assert fitted is not None
    if not given.named and fitted.named:
        raise InvalidRequest(path, "must be named columns, as the model's predictors are")
    if not given.named and len(given.columns) != len(fitted.columns):
        message = f"has rows of {len(given.columns)} numbers, but the model's have"
        raise InvalidRequest(path, f"{message} {len(fitted.columns)}")
    for name, column in given.columns.items():
        if name not in fitted.columns:
            raise unknown_name((*path, name), "predictor", name, fitted.columns)
        refuse_rows(is_missing(column), (*path, name), "is null; give a value, or remove the row")
    for name in fitted.columns:
        if name not in given.columns:
            raise InvalidRequest((*path, name), "is required: the model uses this predictor")
    return dict(given.columns)


def _take(block: Block, rows: slice) -> Block:
    values = None if block.values is None else block.values[rows]
    return Block(block.width, values, None if block.places is None else block.places[rows])
