"""Derivatives of a log tail T, where the tail's own in the first argument is a known density D.

With ∂eᵀ/∂a = ±eᴰ, Tₐ = ±exp(D − T) and Tₐⱼ = Tₐ (Dⱼ − Tⱼ). Only the other arguments are then
differenced, which takes five incomplete functions for a shape, where all would take 13 or 25.
"""

from collections.abc import Callable, Sequence

import numpy as np

from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import STEP, Derivatives, differentiate


def tail_from_density(
    log_tail: Callable[..., Array],
    arguments: Sequence[Array],
    order: int,
    density: Derivatives,
    rises: bool,
    resolutions: Sequence[Numeric] = (),
    floor: float = -np.inf,
) -> Derivatives:
    """`rises` says whether the tail grows with the first argument.

    `resolutions` are those of the other arguments, and `floor` is their least value.
    """
    if resolutions:
        steps = [None, *(STEP * size for size in resolutions)]
        tail = differentiate(log_tail, arguments, steps, order, [floor] * len(steps))
    else:
        tail = Derivatives(log_tail(*arguments), [0.0], [[0.0]])
    slope = np.exp(density.value - tail.value) * (1.0 if rises else -1.0)
    first = [slope, *tail.first[1:]]
    if order < 2:
        return Derivatives(tail.value, first)
    second = [
        [np.where(slope == 0, 0.0, slope * (of_density - of_tail)), *row[1:]]
        for of_density, of_tail, row in zip(density.first, first, tail.second, strict=True)
    ]
    return Derivatives(tail.value, first, second)
