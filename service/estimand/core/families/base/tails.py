"""Derivatives of log tails, and of the ranges between them, from as few tails as will give them."""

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
    """Of a log tail T, where ∂eᵀ/∂a = ±eᴰ for the first argument a and a log `density` D.

    The sign is + if the tail `rises`. Then Tₐ = ±exp(D − T) and Tₐⱼ = Tₐ (Dⱼ − Tⱼ), so only the
    other arguments are differenced: `resolutions` are theirs, and `floor` is their least value.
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


def log_difference(whole: Derivatives, rest: Derivatives, order: int) -> Derivatives:
    """Of log(eᵂ − eᴿ) = W + log(1 − eᴰ), for D = R − W."""
    gap = rest.value - whole.value
    odds = 1 / np.expm1(-gap)

    def change(of_rest: Numeric, of_whole: Numeric) -> Array:
        """Where the rest is 0, its derivatives may be anything."""
        return np.where(odds == 0, 0.0, of_rest - of_whole)

    slopes = [change(*pair) for pair in zip(rest.first, whole.first, strict=True)]
    taken = [odds * slope for slope in slopes]
    first = [own - part for own, part in zip(whole.first, taken, strict=True)]
    second = [
        [
            entry - odds * change(rest.second[i][j], entry) - taken[i] * (slopes[j] + taken[j])
            for j, entry in enumerate(whole.second[i])
        ]
        for i in range(len(first) if order > 1 else 0)
    ]
    return Derivatives(whole.value + np.log(-np.expm1(gap)), first, second)
