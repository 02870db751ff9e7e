"""A model's parameters, block after block: their names, their places, and which are fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np

from estimand.core.design.encoding import Encoding
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.parameter import Parameter, Role
from estimand.core.numerics.arrays import Array
from estimand.core.parameters.blocks import Block, Coefficients, Ordered, Scalars, Simplex
from estimand.core.parameters.covariance import RandomEffects

EDGE = 230.0
"""The log or logit coordinate that stands for an edge of the range: exp(−230) is 1e-100."""


@dataclass(frozen=True, slots=True)
class Name:
    """A name for the parameter at `place`, raised to `power`."""

    place: int
    power: float = 1.0


@dataclass(frozen=True)
class Layout:
    blocks: Sequence[Block]
    names: Mapping[str, Name]
    """Main and alternative names."""
    fixed: Mapping[str, float]
    """Values by main name."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Every parameter, fixed ones too. A parameter's *place* is its position here."""
        return [parameter for block in self.blocks for parameter in block.parameters]

    @cached_property
    def placed(self) -> list[tuple[Block, range]]:
        """Each block, with the places of its parameters."""
        ends = accumulate((len(block.parameters) for block in self.blocks), initial=0)
        return list(zip(self.blocks, starmap(range, pairwise(ends)), strict=True))

    @cached_property
    def free(self) -> list[int]:
        return self.free_among(range(len(self.parameters)))

    @cached_property
    def free_parameters(self) -> list[Parameter]:
        return [self.parameters[place] for place in self.free]

    def free_among(self, places: Sequence[int]) -> list[int]:
        return [place for place in places if self.parameters[place].name not in self.fixed]

    @cached_property
    def further_intercepts(self) -> list[int]:
        """The places of the main equation's free intercepts that have no column in its design."""
        scalars = (at for block, at in self.placed if isinstance(block, Scalars))
        return sorted({place for at in scalars for place in at} & {*self.with_role("intercept")})

    def with_role(self, *roles: Role) -> list[int]:
        """The places of the free parameters that have one of these roles."""
        return [place for place in self.free if self.parameters[place].role in roles]

    @cached_property
    def coefficient_blocks(self) -> list[tuple[Coefficients, range]]:
        """One for each equation, the main one first; none without predictors."""
        return [(block, at) for block, at in self.placed if isinstance(block, Coefficients)]

    @cached_property
    def effect_blocks(self) -> list[tuple[RandomEffects, range]]:
        """One for each factor. They come last."""
        return [(block, at) for block, at in self.placed if isinstance(block, RandomEffects)]

    @property
    def encoding(self) -> Encoding | None:
        """Of the main equation."""
        return self.coefficient_blocks[0][0].encoding if self.coefficient_blocks else None

    @cached_property
    def shares(self) -> range:
        """The places of a simplex; empty where there is none."""
        return next((at for block, at in self.placed if isinstance(block, Simplex)), range(0))

    @cached_property
    def gaps(self) -> range:
        """The places of the cuts whose entry in a point is the gap from the cut before."""
        return next((at for block, at in self.placed if isinstance(block, Ordered)), range(0))

    @cached_property
    def cuts(self) -> list[int]:
        """The places of all the cuts, in order; empty where there are none."""
        return [0, *self.gaps] if any(isinstance(b, Ordered) for b in self.blocks) else []

    @cached_property
    def room(self) -> float:
        """What the fixed shares leave to the free ones."""
        return 1 - sum(self.fixed.get(self.parameters[place].name, 0.0) for place in self.shares)

    @cached_property
    def size(self) -> int:
        """How many parameters can vary on their own."""
        return len(self.free) - bool(self.free_among(self.shares))

    @cached_property
    def reported(self) -> dict[str, Name]:
        """The names that a result lists."""
        parameters, fixed = self.parameters, self.fixed
        names = {parameters[place].name: Name(place) for place in self.cuts} | dict(self.names)
        return {n: at for n, at in names.items() if parameters[at.place].name not in fixed}

    @cached_property
    def loadings(self) -> Array:
        """The family's arguments from the parameters' coordinates, less any linear predictor."""
        scalars = [(b, at) for b, at in self.placed if isinstance(b, Scalars | Simplex | Ordered)]
        matrix = np.zeros((len(scalars[0][0].loadings), len(self.parameters)))
        for block, places in [*scalars, *self.coefficient_blocks]:
            if block.loadings is not None:
                matrix[:, places.start : places.stop] = block.loadings
        return matrix

    def find(self, name: str, path: Path) -> Name:
        if name not in self.names:
            raise unknown_name(path, "parameter", name, self.names)
        return self.names[name]

    def fixed_coordinates(self) -> Array:
        """Each parameter's coordinate where it is fixed, and 0 where it is free."""
        shift = np.zeros(len(self.parameters))
        for name, value in self.fixed.items():
            place = self.names[name].place
            shift[place] = self.parameters[place].link.to_coordinate(np.array(value))
        return np.where(np.isinf(shift), np.sign(shift) * EDGE, shift)


def lay_out(blocks: Sequence[Block], fixed: Mapping[str, float]) -> Layout:
    """`fixed` is as the caller wrote it: under either of a parameter's names, and unchecked."""
    names: dict[str, Name] = {}
    owners = [(block, parameter) for block in blocks for parameter in block.parameters]
    for place, (_, parameter) in enumerate(owners):
        if parameter.name in names:
            message = f"{parameter.name} would appear twice; rename one"
            raise InvalidRequest(("predictors",), message)
        names[parameter.name] = Name(place)
        if parameter.alias:
            names[parameter.alias.name] = Name(place, parameter.alias.power)

    values: dict[str, float] = {}
    for name, value in fixed.items():
        path = ("fixed", name)
        if name not in names:
            raise unknown_name(path, "parameter", name, names)
        block, parameter = owners[names[name].place]
        if parameter.name in values:
            raise InvalidRequest(path, f"{parameter.name} is fixed under two names; keep one")
        if isinstance(block, Coefficients) and len(block.arguments) > 1:
            message = "softmax coefficients cannot be fixed; give it a narrow prior"
            raise InvalidRequest(path, message)
        _check_range(parameter, value, path)
        values[parameter.name] = float(value) ** (1 / names[name].power)

    layout = Layout(blocks, names, values)
    _check_shares(layout)
    for name in values.keys() & {layout.parameters[place].name for place in layout.cuts}:
        raise InvalidRequest(("fixed", name), "cuts cannot be fixed; give it a narrow prior")
    return layout


def _check_range(parameter: Parameter, value: float, path: Path) -> None:
    (low, high), (at_low, at_high) = parameter.link.range, parameter.attains
    if not (low < value < high or (at_low and value == low) or (at_high and value == high)):
        closing = "]" if at_high and high < np.inf else ")"
        raise InvalidRequest(path, f"must be in {'[' if at_low else '('}{low:g}, {high:g}{closing}")


def _check_shares(layout: Layout) -> None:
    if not layout.shares:
        return
    # Shares typed to nine decimals may miss 1 by their rounding.
    if layout.room <= 0 if layout.free_among(layout.shares) else abs(layout.room) > 1e-9:
        raise InvalidRequest(("fixed",), "must add up to less than 1, or to 1 if all are fixed")
