"""From the core's results to JSON. Its dataclasses are the only definition of their shape."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any

import orjson

from estimand.api.problems import refusal_document
from estimand.core.errors import Refusal
from estimand.core.results.point import MapResult, MleResult
from estimand.core.results.posterior import BayesResult

_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY

# A person reading a reply meets the answer first and the long arrays last.
_PLACES = {
    **{"method": -5, "name": -5, "family": -4, "n": -3, "parameters": -2, "derived": -1},
    **{"covariance": 1, "draws": 2, "curves": 3},
}


@dataclass(frozen=True, slots=True)
class Estimates:
    """The three methods on one request."""

    mle: MleResult | Refusal
    """The maximum-likelihood fit, or the reason that there is none."""
    map: MapResult | Refusal
    """The posterior mode, or the reason that there is none."""
    bayes: BayesResult | Refusal
    """The posterior, or the reason that there is none."""


def encode(result: object, locate: Callable[[Refusal], Refusal]) -> bytes:
    """None is left out, NaN and infinity become null, and a refusal becomes {"error": problem}."""

    def plain(value: Any) -> Any:
        if names := _field_names(value.__class__):
            given = {}
            for name in names:
                if (item := getattr(value, name)) is not None:
                    given[name] = item
            return given
        if isinstance(value, Refusal):
            return {"error": refusal_document(locate(value))}
        return value.tolist()  # an array that is not contiguous

    return orjson.dumps(result, plain, _OPTIONS)


@cache
def _field_names(kind: type) -> list[str]:
    names = [field.name for field in fields(kind)] if is_dataclass(kind) else []
    return sorted(names, key=lambda name: _PLACES.get(name, 0))
