"""Arithmetic on functions of a point, which keeps track of their range and of what stays linear.

A value is held as its coordinate on a link. So exp, log, logit, expit, 1 − p and products of
positive values lose no digits, and an interval built on the coordinate cannot leave the range.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.engines.quantity import Pivot, Quantity
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT, NON_NEGATIVE, RECIPROCAL, SHARE, Link

# Zero from each side, so that a quotient gives both of its limits.
_ZEROS = np.array([[-0.0], [0.0]])


@dataclass(frozen=True, slots=True, eq=False)
class Formula:
    """link⁻¹(coordinate). That is `affine_map` @ (point, 1), or `function` of others' own."""

    link: Link
    affine_map: Array | None = None
    function: Callable[..., Array] | None = None
    operands: tuple["Formula", ...] = ()
    stepped: bool = False
    pivot: "Formula | None" = None
    """An operand of either sign, at whose zero `function` has a pole or turns back."""

    @property
    def constant(self) -> float | None:
        if self.affine_map is None or self.affine_map[:-1].any():
            return None
        return float(self.link.to_value(self.affine_map[-1]))

    def on(self, link: Link) -> "Formula":
        """The same coordinate, read on another link."""
        return replace(self, link=link)

    def quantity(self, name: str) -> Quantity:
        parts = dict.fromkeys(step.pivot for step in _in_order(self, {}) if step.pivot)
        pivots = [
            Pivot(part._quantity(name, {}), [self._quantity(name, {part: z}) for z in _ZEROS])
            for part in parts
        ]
        return replace(self._quantity(name, {}), pivots=pivots)

    def _quantity(self, name: str, held: Mapping["Formula", Array]) -> Quantity:
        if self.affine_map is not None:
            return Quantity(
                [name], [self.link], self.affine_map[None, None, :-1], self.affine_map[None, -1:]
            )
        steps = _in_order(self, {})
        affine_maps = {
            step.affine_map.tobytes(): step.affine_map
            for step in steps
            if step.affine_map is not None and step.constant is None
        }
        inputs = np.array([list(affine_maps.values())])
        function = partial(_evaluate, steps, list(affine_maps), held)
        matrix, shift = inputs[..., :-1], inputs[..., -1]
        return Quantity([name], [self.link], matrix, shift, function, self.stepped)


def _in_order(formula: Formula, seen: dict[Formula, None]) -> list[Formula]:
    """Each distinct part once, after its operands."""
    for operand in formula.operands:
        if operand not in seen:
            _in_order(operand, seen)
    seen[formula] = None
    return list(seen)


def _evaluate(
    steps: list[Formula], keys: list[bytes], held: Mapping[Formula, Array], *inputs: Array
) -> Array:
    given, found = dict(zip(keys, inputs, strict=True)), {}
    for step in steps:
        if step in held:
            found[step] = held[step]
        elif step.affine_map is not None:
            found[step] = given.get(step.affine_map.tobytes(), step.affine_map[-1:])
        elif step.function is not None:
            found[step] = step.function(*(found[operand] for operand in step.operands))
            work.EXPRESSION.charge(np.size(found[step]))
    return found[steps[-1]]


def constant(value: float, size: int) -> Formula:
    return Formula(IDENTITY, np.append(np.zeros(size), value))


def apply(
    function: Callable[..., Array],
    *operands: Formula,
    link: Link = IDENTITY,
    stepped: bool = False,
) -> Formula:
    """The formula whose coordinate is `function` of the operands' coordinates."""
    affine_maps = [
        o.affine_map for o in operands if o.affine_map is not None and o.constant is not None
    ]
    if len(affine_maps) == len(operands):
        value = function(*(affine_map[-1:] for affine_map in affine_maps)).item()
        return constant(value, len(affine_maps[0]) - 1).on(link)
    return Formula(link, None, function, operands, stepped or any(o.stepped for o in operands))


def _pivoting(result: Formula, place: int, operand: Formula) -> Formula:
    """`result`, whose operand at `place` is the value of `operand`: a pivot if it has any sign."""
    if operand.link is not IDENTITY or operand.constant is not None or operand.stepped:
        return result
    return replace(result, pivot=result.operands[place])


def plain(a: Formula) -> Formula:
    """The value as its own coordinate."""
    return apply(a.link.to_value, a) if a.link in (LOG, LOGIT, RECIPROCAL) else a.on(IDENTITY)


def _sum(a: Formula, b: Formula, sign: float) -> Formula:
    """Of coordinates."""
    if a.affine_map is not None and b.affine_map is not None:
        return Formula(IDENTITY, a.affine_map + sign * b.affine_map)
    return apply(np.add if sign > 0 else np.subtract, a, b)


def _scaled(a: Formula, factor: float) -> Formula:
    """Of the coordinate."""
    if a.affine_map is not None and np.isfinite(factor):
        return Formula(IDENTITY, a.affine_map * factor)
    return apply(partial(np.multiply, factor), a)


def _are_positive(*operands: Formula) -> bool:
    """All are, and some only by their link: plain numbers keep plain arithmetic."""
    varying = [o for o in operands if o.constant is None]
    numbers = (o.constant for o in operands if o.constant is not None)
    linked = bool(varying) and all(o.link in (LOG, LOGIT) for o in varying)
    return linked and all(0 < number < np.inf for number in numbers)


def _sign_kept(result: Formula, *operands: Formula) -> Formula:
    """`result`, marked as 0 or more if the operands all are."""
    least = (o.link.range[0] if o.constant is None else o.constant for o in operands)
    return result.on(NON_NEGATIVE) if all(value >= 0 for value in least) else result


def _probability(logarithm: Formula) -> Formula:
    return apply(lambda log_p: log_p - np.log(-np.expm1(log_p)), logarithm, link=LOGIT)


def add(a: Formula, b: Formula) -> Formula:
    if _are_positive(a, b):
        return apply(np.logaddexp, log(a), log(b), link=LOG)
    return _sign_kept(_sum(plain(a), plain(b), 1), a, b)


def subtract(a: Formula, b: Formula) -> Formula:
    if a.constant == 1 and b.link is LOGIT:
        return _scaled(b, -1).on(LOGIT)
    difference = _sum(plain(a), plain(b), -1)
    return difference.on(SHARE) if a.constant == 1 and b.link is SHARE else difference


def multiply(a: Formula, b: Formula) -> Formula:
    if _are_positive(a, b):
        total = _sum(log(a), log(b), 1)
        return _probability(total) if a.link is b.link is LOGIT else total.on(LOG)
    if a.constant is not None:
        return _sign_kept(_scaled(plain(b), a.constant), a, b)
    if b.constant is not None:
        return multiply(b, a)
    product = apply(np.multiply, plain(a), plain(b))
    return product.on(SHARE) if a.link is b.link is SHARE else _sign_kept(product, a, b)


def divide(a: Formula, b: Formula) -> Formula:
    if _are_positive(a, b):
        if a.link is b.link is LOGIT and _are_opposite(a, b):
            return a.on(LOG)
        return _sum(log(a), log(b), -1).on(LOG)
    top = plain(a)
    if top.affine_map is not None and b.constant:
        return _sign_kept(Formula(IDENTITY, top.affine_map / b.constant), a, b)
    return _sign_kept(_pivoting(apply(np.divide, top, plain(b)), 1, b), a, b)


def _are_opposite(a: Formula, b: Formula) -> bool:
    """As the logits of p and 1 − p are, whose ratio is the odds."""
    return (
        a.affine_map is not None
        and b.affine_map is not None
        and np.array_equal(a.affine_map, -b.affine_map)
    )


def power(a: Formula, b: Formula) -> Formula:
    exponent = b.constant
    if _are_positive(a) or (exponent is None and 0 < (a.constant or 0) < np.inf):
        logarithm = multiply(plain(b), log(a))
        below_one = a.link is LOGIT and exponent is not None and exponent > 0
        return _probability(logarithm) if below_one else logarithm.on(LOG)
    result = _pivoting(apply(np.power, plain(a), plain(b)), 0, a)
    may_be_negative = exponent is None or exponent % 2 == 1
    return _sign_kept(result, a) if may_be_negative else result.on(NON_NEGATIVE)


def exp(a: Formula) -> Formula:
    return plain(a).on(LOG)


def log(a: Formula) -> Formula:
    if a.link is LOG:
        return a.on(IDENTITY)
    if a.link is LOGIT:
        return apply(special.log_expit, a)
    return _pivoting(apply(np.log, plain(a)), 0, a)


def sqrt(a: Formula) -> Formula:
    if _are_positive(a):
        half = _scaled(log(a), 0.5)
        return _probability(half) if a.link is LOGIT else half.on(LOG)
    return _pivoting(apply(np.sqrt, plain(a), link=NON_NEGATIVE), 0, a)


def absolute(a: Formula) -> Formula:
    return a if a.link.range[0] >= 0 else _pivoting(apply(np.abs, a, link=NON_NEGATIVE), 0, a)


def logit(a: Formula) -> Formula:
    return a.on(IDENTITY) if a.link is LOGIT else apply(special.logit, plain(a))


def expit(a: Formula) -> Formula:
    return plain(a).on(LOGIT)


def _compare(holds: np.ufunc, a: Formula, b: Formula) -> Formula:
    def indicator(left: Array, right: Array) -> Array:
        return np.where(np.isnan(left) | np.isnan(right), np.nan, holds(left, right))

    return apply(indicator, plain(a), plain(b), link=SHARE, stepped=True)


FUNCTIONS: Mapping[str, Callable[[Formula], Formula]] = {
    "exp": exp,
    "log": log,
    "sqrt": sqrt,
    "abs": absolute,
    "logit": logit,
    "expit": expit,
}
OPERATORS: Mapping[str, Callable[[Formula, Formula], Formula]] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "**": power,
    "<": partial(_compare, np.less),
    "<=": partial(_compare, np.less_equal),
    ">": partial(_compare, np.greater),
    ">=": partial(_compare, np.greater_equal),
    "==": partial(_compare, np.equal),
    "!=": partial(_compare, np.not_equal),
}
