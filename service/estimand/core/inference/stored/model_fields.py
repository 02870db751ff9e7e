"""The request's fields that say what the model is, which a `fit` keeps in place of the rows."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Literal, get_args

import numpy as np

from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.inference.stored.document import Part, without_blanks
from estimand.core.model.model import Model
from estimand.core.model.new_rows import has_unknown_sigma
from estimand.core.problem import Column, Data, Labels, Predictors, Problem, Random

KEPT_AS_GIVEN = (
    "family",
    "link",
    "shift",
    "components",
    "shared",
    "zeros",
    "equations",
    "fixed",
    "success",
    "interactions",
    "intercept",
)
"""A field of `Problem` or `Data` that is listed here is stored, validated and restored."""
SETTLED_BY_ROWS = ("levels", "categories")
"""These are stored as they were used, so that later rows may lack some labels."""
RowColumn = Literal["trials", "exposure", "offset", "std_errors"]
"""Columns without which later rows would mean something else."""

_OF_DATA = frozenset(field.name for field in fields(Data))
_NO_LABELS = Labels(np.empty(0, dtype=np.intp), ())
_BLANK = Problem(family="", data=Data())


def write_model(model: Model) -> dict[str, Any]:
    problem, data = model.problem, model.problem.data
    encodings = [block.encoding for block, _ in model.layout.coefficient_blocks]
    written = {
        **{name: _given(problem, name) for name in KEPT_AS_GIVEN},
        "predictors": data.predictors and list(data.predictors.columns),
        "matrix": (data.predictors and not data.predictors.named) or None,
        "levels": {name: own for each in encodings for name, own in each.levels.items()},
        "categories": list(model.rows.categories),
        "failure": model.rows.failure,
        "random": {name: _without_labels(entry) for name, entry in data.random.items()},
        "columns": [name for name in get_args(RowColumn) if getattr(data, name) is not None],
        "std_error": None if has_unknown_sigma(model) else model.specification.std_error,
    }
    if model.encoding is not None:
        # This marks a regression that has nothing but an intercept.
        written["intercept"] = data.intercept is not False
    return without_blanks(written)


def with_no_rows(stored: Part, asked: Problem) -> Problem:
    """What is `asked`, of the stored model."""
    levels = stored.get("levels", {})
    columns: dict[str, Column] = {
        name: _NO_LABELS if name in levels else np.empty(0) for name in stored.get("predictors", ())
    }
    predictors = Predictors(columns, named=not stored.get("matrix"))
    entries = stored.get("random", {}).items()
    data = Data(
        observations=np.empty(0),
        predictors=predictors if columns or "intercept" in stored else None,
        random={name: Random(labels=_NO_LABELS, **entry) for name, entry in entries},
    )
    extra: dict[str, Any] = {name: np.empty(0) for name in stored.get("columns", ())}
    return _restored(stored, replace(asked, data=replace(data, **extra)))


def with_new_rows(stored: Part, asked: Problem) -> Problem:
    """The stored model, with the rows of the request. Whatever that repeats must agree."""
    _refuse_contradictions(stored, asked)
    data = asked.data
    for name in stored.get("columns", ()):
        if getattr(data, name) is None:
            raise InvalidRequest((name,), "is required: the fit's earlier rows had it")
    if data.std_errors is not None and "std_errors" not in stored.get("columns", ()):
        raise InvalidRequest(("std_errors",), "cannot go with this fit, whose rows had none")
    fitted = with_no_rows(stored, asked).data.predictors
    predictors = _in_order_of(fitted, data.predictors)
    return _restored(stored, replace(asked, data=replace(data, predictors=predictors)))


def _restored(stored: Part, problem: Problem) -> Problem:
    names = (*KEPT_AS_GIVEN, *SETTLED_BY_ROWS, "failure")
    kept = {name: stored[name] for name in names if name in stored}
    of_data = {name: kept.pop(name) for name in _OF_DATA.intersection(kept)}
    return replace(problem, data=replace(problem.data, **of_data), **kept)


def _given(problem: Problem, name: str) -> Any:
    """None where the request left it out."""
    holder, blank = (problem.data, Data()) if name in _OF_DATA else (problem, _BLANK)
    value = getattr(holder, name)
    return None if value == getattr(blank, name) else value


def _without_labels(entry: Random) -> dict[str, Any]:
    names = (field.name for field in fields(Random) if field.name != "labels")
    return without_blanks({name: getattr(entry, name) for name in names})


def _refuse_contradictions(stored: Part, asked: Problem) -> None:
    data = asked.data
    differing = [n for n in KEPT_AS_GIVEN if _given(asked, n) not in (None, stored.get(n))]
    differing += ["random"] * bool(data.random)
    for name in differing:
        raise InvalidRequest((name,), "differs from the model in `fit`; leave it out")
    if asked.prior:
        raise InvalidRequest(("prior",), "cannot go with `fit`, which takes its place; remove it")
    known: Mapping[tuple[str, ...], Any] = {
        ("categories",): (data.categories or (), stored.get("categories", ())),
        **{
            ("levels", name): (own, stored.get("levels", {}).get(name, ()))
            for name, own in data.levels.items()
        },
    }
    for path, (given, fitted) in known.items():
        for label in (label for label in given if label not in fitted):
            message = f"{label!r} is new to `fit`, which cannot gain a label; fit all the rows"
            raise InvalidRequest(path, message)


def _in_order_of(fitted: Predictors | None, given: Predictors | None) -> Predictors | None:
    expected, columns = ({} if each is None else each.columns for each in (fitted, given))
    for name in (name for name in columns if name not in expected):
        raise unknown_name(("predictors", name), "predictor", name, expected)
    for name in (name for name in expected if name not in columns):
        raise InvalidRequest(("predictors", name), "is required: the fit's model uses it")
    if fitted is None:
        return None
    for name, column in columns.items():
        if isinstance(column, Labels) and len(column) and not isinstance(expected[name], Labels):
            raise InvalidRequest(("predictors", name), "has text, where the fit had numbers")
    return replace(fitted, columns={name: columns[name] for name in expected})
