"""From the core's results to JSON. Its dataclasses are the only definition of their shape."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import orjson

from estimand.api.operations import OPERATIONS, Operation
from estimand.api.problems import Failure, Reply, problem, refusal_document, refusal_reply
from estimand.api.tables.readings import TableReading
from estimand.core.errors import Refusal
from estimand.core.limits import Limits

_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY

# A person reading a reply meets the answer first and the long arrays last.
_PLACES = {
    **{"method": -5, "name": -5, "family": -4, "n": -3, "parameters": -2, "derived": -1},
    "marginal_effects": -1,
    **{"covariance": 1, "draws": 2, "curves": 3},
}


Locate = Callable[[Refusal], Refusal]
"""Says where in an uploaded table a refusal's faults lie."""


def _as_raised(refusal: Refusal) -> Refusal:
    return refusal


def reply_to(
    operation: Operation,
    document: Any,
    limits: Limits,
    locate: Locate = _as_raised,
    table: TableReading | None = None,
) -> Reply:
    try:
        result = operation.run(document, limits)
        if table is not None:
            result = _given_fields(result) | {"table": table}
        return Reply(200, encode(result, locate))
    except Refusal as refusal:
        return refusal_reply(locate(refusal))


def no_such_operation() -> Reply:
    return problem("not_found", f"no such path here; use one of {', '.join(OPERATIONS)}")


def encode(result: object, locate: Locate = _as_raised) -> bytes:
    """None is left out, NaN and infinity become null, and a refusal becomes {"error": problem}."""

    def plain(value: Any) -> Any:
        if _field_names(value.__class__):
            return _given_fields(value)
        if isinstance(value, Refusal):
            return Failure(refusal_document(locate(value)))
        return value.tolist()  # an array that is not contiguous

    return orjson.dumps(result, plain, _OPTIONS)


def _given_fields(value: Any) -> dict[str, Any]:
    names = _field_names(value.__class__)
    return {name: item for name in names if (item := getattr(value, name)) is not None}


@cache
def _field_names(kind: type) -> list[str]:
    names = [field.name for field in fields(kind)] if is_dataclass(kind) else []
    return sorted(names, key=lambda name: _PLACES.get(name, 0))
