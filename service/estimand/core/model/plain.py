"""The parts of a model that its family alone settles, built once for all requests.

They serve a family of the registry with no predictors and nothing fixed. Building them would take
a third as long as a small fit.
"""

from dataclasses import dataclass
from functools import cache

from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Family
from estimand.core.model.arguments import Arguments
from estimand.core.parameters.blocks import blocks_of
from estimand.core.parameters.frame import Frame, build_frame
from estimand.core.parameters.layout import Layout, lay_out


@dataclass(frozen=True, slots=True)
class PlainParts:
    layout: Layout
    frame: Frame
    arguments: Arguments


def plain_parts(family: Family) -> PlainParts | None:
    """None for a family that a request has composed, or whose parameters follow from labels."""
    is_plain = FAMILIES.get(family.name) is family and "categories" not in family.own_fields
    return _built(family.name) if is_plain else None


@cache
def _built(name: str) -> PlainParts:
    layout = lay_out(blocks_of(FAMILIES[name], None), {})
    frame = build_frame(layout)
    arguments = Arguments.of(layout, frame)
    for shared in (layout.loadings, frame.basis, frame.shift, arguments.matrix, arguments.shift):
        shared.flags.writeable = False
    return PlainParts(layout, frame, arguments)
