"""The observations as numbers: a label becomes its place among `categories`, or 0 or 1."""

import re

import numpy as np

from estimand.core.data.columns import as_labels, positions, present, refuse_repeats
from estimand.core.data.table import Table, is_number
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Labels, Problem

_INTEGER = re.compile(r"-?[0-9]+")


def read_observations(
    table: Table, problem: Problem, family: Family
) -> tuple[Array, tuple[str, ...]]:
    data, path = problem.data, ("observations",)
    if "categories" in family.own_fields:
        labels = as_labels(table.column(path))
        order = data.categories or (_rising if family.ordered else _categories)(labels, problem)
        problem.limits.check("max_categories", len(order), "labels of the outcome")
        refuse_repeats(order, ("categories",))
        if not order:
            raise InvalidRequest(("categories",), "is needed where there are no observations")
        places = positions(labels, order)
        table.refuse(places < 0, path, "is not one of `categories`; add it there")
        return places.astype(float), tuple(order)
    if "success" in family.own_fields and isinstance(data.observations, Labels) and table.length:
        raise InvalidRequest(("success",), "is needed with text observations: name one label")
    x = table.numbers(*(path if data.summary is None else ("summary", "mean")))
    assert x is not None
    return x, ()


def read_successes(table: Table, success: str, failure: str | None) -> tuple[Array, str | None]:
    """1 or 0 for each row, and the label that counts as 0, if any is known by now."""
    path = ("observations",)
    labels = as_labels(table.column(path))
    failed = positions(labels, [success]) < 0
    if failure is not None:
        message = f"is neither {success!r} nor {failure!r}, the labels in `fit`; use one of those"
        table.refuse(failed & (positions(labels, [failure]) < 0), path, message)
    elif failed.any():
        # The commonest other label is the failure, so that a stray one is blamed itself.
        code = np.bincount(labels.codes[failed]).argmax()
        third, failure = failed & (labels.codes != code), labels.names[code]
        if third.any() and failed.all():
            raise unknown_name(("success",), "label", success, present(labels))
        table.refuse(third, path, "is a third label; correct it, or use categorical")
    return 1.0 - failed, failure


def _categories(labels: Labels, problem: Problem) -> list[str]:
    """Labels seen here, or named by the prior: a stored posterior keeps all of its own."""
    alpha = problem.prior.get("p", {}).get("alpha")
    names = {*present(labels), *(alpha if isinstance(alpha, dict) else ())}
    if all(_INTEGER.fullmatch(name) for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def _rising(labels: Labels, problem: Problem) -> list[str]:
    names = present(labels)
    if not all(map(is_number, names)):
        message = "is needed, since text has no order of its own: list the labels from low to high"
        raise InvalidRequest(("categories",), message)
    return sorted(names, key=float)
