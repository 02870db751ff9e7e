"""A design simulates a request, and says what is true of the data in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

METHODS = ("mle", "map", "bayes")


@dataclass(frozen=True)
class Replicate:
    request: Mapping[str, Any]
    """The body. One with `groups` goes to /v1/groups/METHOD, and any other to /v1/METHOD."""
    truths: Mapping[str, Any]
    """Keys name a parameter or derived quantity, or are a path to an interval or its holder, such
    as `predictions/0` or `groups/a/parameters/p`.

    A value is a number or, for a new observation, its SciPy distribution. A truth of 0 is also a
    true null, wherever the answer has a `p_value` for it.
    """


@dataclass(frozen=True)
class Design:
    name: str
    simulate: Callable[[np.random.Generator], Replicate]
    methods: Sequence[str]
    edges: Sequence[str]
    """Truths at an edge of the support or the range, where all misses may be on one side."""


DESIGNS: list[Design] = []


def design(name=None, *, methods=METHODS, edges=()):
    """Register a function from a random generator to a `Replicate`, by default under its name."""

    def register(simulate):
        module = simulate.__module__.rpartition(".")[2]
        DESIGNS.append(Design(f"{module}.{name or simulate.__name__}", simulate, methods, edges))
        return simulate

    return register
