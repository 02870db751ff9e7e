"""The fits that were opened last. Opening one takes far longer than scoring a row from it.

A fit always opens to the same thing, so no answer depends on what is remembered here.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache

from estimand.core import work
from estimand.core.inference.stored.document import Part
from estimand.core.inference.stored.opening import Opened, open_fit
from estimand.core.limits import Limits
from estimand.core.problem import Data, Problem

# So many fits of this size hold under 100 MB when open, draws included.
_REMEMBERED, _MOST_PARAMETERS = 16, 100


@dataclass(frozen=True)
class _Key:
    identity: int
    """Validation gives the same object for the same text, and `fit` keeps that object alive."""
    limits: Limits
    fit: Part = field(compare=False)


def recall(fit: Part, asked: Problem) -> Opened:
    """The opened fit, whose model's problem is what is `asked`."""
    opening = _opened if _count_parameters(fit) <= _MOST_PARAMETERS else _opened.__wrapped__
    opened = opening(_Key(id(fit), asked.limits, fit))
    question = {name: getattr(asked, name) for name in ("predict", "derived", "level", "seed")}
    # A copy keeps all that the model has worked out, none of which depends on the question.
    model = copy(opened.model)
    vars(model)["problem"] = replace(model.problem, **question)
    return replace(opened, model=model)


@lru_cache(_REMEMBERED)
@work.uncharged
def _opened(key: _Key) -> Opened:
    opened = open_fit(key.fit, Problem(family="", data=Data(), limits=key.limits))
    _ = opened.model.arguments  # worked out here, so that every copy has it
    return opened


def _count_parameters(fit: Part) -> int:
    """Near enough, and before the fit is opened."""
    listed = [
        fit["belief"].get("parameters", ()),
        fit.get("prior", {}).get("joint", {}).get("names", ()),
    ]
    return max(map(len, [*listed, *(own["means"] for own in fit.get("moments", {}).values())]))
