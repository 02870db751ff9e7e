"""From the text of an expression to a `Quantity` of a model."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.expressions import algebra, features
from estimand.core.expressions.algebra import Formula
from estimand.core.expressions.syntax import Node, fault, parse
from estimand.core.model.new_rows import UNKNOWN_SIGMA, has_unknown_sigma, plain_rows
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.links import CORRELATION, IDENTITY
from estimand.core.parameters.covariance import RandomEffects

_FEATURES = {
    "mean": features.mean_feature,
    "sd": features.sd_feature,
    "quantile": features.quantile_feature,
    "cdf": features.cdf_feature,
    "sf": features.sf_feature,
    "limited_mean": features.limited_mean_feature,
}
_TAKE_NOTHING = ("mean", "sd")


def derived_quantities(model: Parameterised) -> list[Quantity]:
    """One for each entry of `derived`, in order."""
    derived = model.problem.derived
    model.problem.limits.check("max_derived", len(derived), "derived quantities")
    for name in derived:
        if name in model.layout.reported:
            raise InvalidRequest(("derived", name), "is a parameter's name; choose another")
    return [quantity_of(model, name, text, ("derived", name)) for name, text in derived.items()]


def implied_correlations(model: Parameterised) -> list[Quantity]:
    """Those between effects after the first, which results list beside the parameters."""
    reader = _Reader(model, ())
    return [reader.read(Node(name, 0), {}).quantity(name) for name in _implied(model)]


def _implied(model: Parameterised) -> dict[str, RandomEffects]:
    return {name: block for block, _ in model.layout.effect_blocks for name in block.implied}


@np.errstate(all="ignore")
def quantity_of(model: Parameterised, name: str, text: str, path: Path) -> Quantity:
    """Errors point at `path`."""
    tree = parse(text, {**model.layout.names, **_implied(model)}, path, model.problem.limits)
    return _Reader(model, path).read(tree, {}).quantity(name)


@dataclass(frozen=True, slots=True)
class _Reader:
    model: Parameterised
    path: Path

    def read(self, node: Node, known: dict[int, Formula]) -> Formula:
        """`known` holds the nodes already read, since chained comparisons share theirs."""
        if id(node) not in known:
            operands = [self.read(operand, known) for operand in node.operands or ()]
            known[id(node)] = formula = self._combine(node, operands)
            affine_map = formula.affine_map
            if affine_map is not None and not np.isfinite(affine_map[:-1]).all():
                raise fault(self.path, node.position, "this overflows; use smaller factors")
            if affine_map is not None and np.isnan(affine_map[-1]):
                raise fault(self.path, node.position, "this has no value, like 0/0 or log(-1)")
        return known[id(node)]

    def _combine(self, node: Node, operands: list[Formula]) -> Formula:
        head = node.head
        if not isinstance(head, str):
            return algebra.constant(head, self.model.layout.size)
        if node.operands is None:
            return self._parameter(head, node.position)
        if head in algebra.OPERATORS:
            return algebra.OPERATORS[head](*operands)
        if head not in algebra.FUNCTIONS and head not in _FEATURES:
            known = [*algebra.FUNCTIONS, *_FEATURES]
            message = f"unknown function {head[:80]!r}; use one of {', '.join(known)}"
            raise fault(self.path, node.position, message)
        if len(operands) != (head not in _TAKE_NOTHING):
            wanted = "no argument" if head in _TAKE_NOTHING else "one argument"
            raise fault(self.path, node.position, f"{head}() takes {wanted}")
        if head in algebra.FUNCTIONS:
            return algebra.FUNCTIONS[head](*operands)
        return self._feature(head, node.position, [algebra.plain(o) for o in operands])

    def _parameter(self, name: str, position: int) -> Formula:
        layout = self.model.layout
        if (block := _implied(self.model).get(name)) is not None:
            pairs = block.parameters[len(block.effects) :]
            partials = [self._parameter(each.name, position) for each in pairs]
            between = partial(block.correlation, block.implied[name])
            return algebra.apply(between, *partials, link=CORRELATION)
        if name not in layout.names:
            if name in _FEATURES or name in algebra.FUNCTIONS:
                raise fault(self.path, position, f"{name} is a function; add its ( )")
            raise fault(self.path, position, str(unknown_name((), "parameter", name, layout.names)))
        at = layout.names[name]
        parameter = layout.parameters[at.place]
        if parameter.role == "sd" and self.model.specification.std_error is not None:
            raise fault(self.path, position, f"there is no {name} where `std_errors` is given")
        if parameter.name in layout.fixed:
            value = np.float64(layout.fixed[parameter.name]) ** at.power
            return algebra.constant(float(value), layout.size)
        own = self.model.frame.quantity(layout, {name: at})
        return Formula(parameter.link, np.append(own.matrix, own.shift))

    def _feature(self, name: str, position: int, operands: list[Formula]) -> Formula:
        model, given = self.model, [operand.constant for operand in operands]
        if model.encoding is not None:
            message = f"{name}() differs from row to row in a regression; use `predict`"
            raise fault(self.path, position, message)
        if model.family.labels and not (model.family.ordered and name in ("mean", "sd")):
            instead = "cut[1], or `predict`" if model.family.ordered else "p[LABEL]"
            raise fault(self.path, position, f"labels have no {name}(); use {instead}")
        if name != "mean" and has_unknown_sigma(model):
            raise fault(self.path, position, f"{name}() {UNKNOWN_SIGMA}")
        if name == "quantile" and given[0] is not None and not 0 < given[0] < 1:
            raise fault(self.path, position, "quantile() needs a probability between 0 and 1")
        feature = _FEATURES[name](model.family)
        affine_maps = plain_rows(model).affine_maps[0]
        first, *others = arguments = [Formula(IDENTITY, affine_map) for affine_map in affine_maps]
        leading = [value for value in given if value is not None]
        if len(leading) == len(given):
            gap = feature.shift(leading, [other.constant for other in others])
            if gap is not None:
                return algebra.add(first, algebra.constant(gap, model.layout.size)).on(feature.link)
        moves_in_steps = model.family.support.integer and name in ("cdf", "sf") and None in given
        stepped = feature.stepped or moves_in_steps
        inputs = (*operands, *arguments)
        found = algebra.apply(feature.coordinate, *inputs, link=feature.link, stepped=stepped)
        is_positive = name == "limited_mean" and model.family.support.lower == 0
        if is_positive and leading and leading[0] > 0:
            return algebra.exp(algebra.log(found))
        return found
