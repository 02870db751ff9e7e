"""A model's parameters: their names, their fixed values, and the coordinates that engines use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.encoding import Encoding
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.family import FLAT, Family, Parameter
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, SHARE

EDGE = 230.0
"""The log or logit coordinate that stands for an edge of the range: exp(−230) is 1e-100."""


@dataclass(frozen=True, slots=True)
class Name:
    """A name for the parameter at `place`, raised to `power`."""

    place: int
    power: float = 1.0


@dataclass(frozen=True, slots=True)
class Parameterisation:
    family: Family
    parameters: Sequence[Parameter]
    """Every parameter, fixed ones too. Coefficients come first, one equation after another."""
    names: Mapping[str, Name]
    """Main and alternative names."""
    fixed: Mapping[str, float]
    """Values by main name."""
    free: Sequence[int]
    """The places of the others."""
    n_coefficients: int = 0
    equations: int = 0
    """Linear predictors: 0 without predictors, labels − 1 for softmax, and otherwise 1."""

    @property
    def is_simplex(self) -> bool:
        return self.family.name == "categorical" and not self.equations

    @property
    def size(self) -> int:
        """How many parameters can vary on their own."""
        return max(len(self.free) - self.is_simplex, 0)

    @property
    def reported(self) -> dict[str, Name]:
        """The names that a result lists."""
        parameters, fixed = self.parameters, self.fixed
        return {n: at for n, at in self.names.items() if parameters[at.place].name not in fixed}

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

    def argument_matrix(self) -> Array:
        """The family's arguments from the parameters' coordinates; 0 for a linear predictor."""
        if self.family.name == "categorical":
            return np.zeros((self.equations, len(self.parameters)))
        whole = family_matrix(self.family)
        if not self.equations:
            return whole
        kept = [i for i, p in enumerate(self.family.parameters) if p.name != self.family.regressed]
        matrix = np.zeros((len(whole), len(self.parameters)))
        matrix[1:, self.n_coefficients :] = whole[1:, kept]
        return matrix


@cache
def _as_matrix(rows: tuple[tuple[float, ...], ...] | int) -> Array:
    return np.eye(rows) if isinstance(rows, int) else np.array(rows, dtype=float)


def family_matrix(family: Family) -> Array:
    rows = family.argument_matrix
    return _as_matrix(len(family.parameters) if rows is None else tuple(map(tuple, rows)))


@dataclass(frozen=True, slots=True)
class Frame:
    """An engine's point u gives every parameter's coordinate: `basis` @ u + `shift`."""

    basis: Array
    shift: Array

    def quantity(self, layout: Parameterisation, names: Mapping[str, Name]) -> Quantity:
        places = [at.place for at in names.values()]
        powers = np.array([at.power for at in names.values()])
        return Quantity(
            names=list(names),
            links=[layout.parameters[place].link for place in places],
            matrix=(self.basis[places] * powers[:, None])[:, None],
            shift=(self.shift[places] * powers)[:, None],
        )


def read_parameterisation(
    family: Family, rows: Rows, encoding: Encoding | None, given: Mapping[str, float]
) -> Parameterisation:
    parameters: Sequence[Parameter] = family.parameters
    coefficients, equations = [], 0
    if encoding is not None:
        labels = rows.categories[1:] or (None,)
        names = [*[None] * encoding.intercept, *encoding.names]
        coefficients = [Parameter(_name(a, b), IDENTITY, FLAT) for a in labels for b in names]
        others = (p for p in parameters if p.name != family.regressed and not rows.categories)
        parameters, equations = [*coefficients, *others], len(labels)
    elif rows.categories:
        edges = (True, True)
        parameters = [Parameter(f"p[{c}]", SHARE, FLAT, attains=edges) for c in rows.categories]

    known: dict[str, Name] = {}
    for place, parameter in enumerate(parameters):
        if parameter.name in known:
            raise InvalidRequest(
                ("predictors",), f"{parameter.name} would appear twice; rename one"
            )
        known[parameter.name] = Name(place)
        if parameter.alias:
            known[parameter.alias.name] = Name(place, parameter.alias.power)
    fixed: dict[str, float] = {}
    if rows.std_errors is not None:
        # Each row's own sigma multiplies this one.
        fixed["sigma"] = 1.0
        for name in {"sigma", "variance"} & given.keys():
            raise InvalidRequest(("fixed", name), "cannot go with `std_errors`, which give sigma")
    for name, value in given.items():
        if name not in known:
            raise unknown_name(("fixed", name), "parameter", name, known)
        parameter = parameters[known[name].place]
        _check_fixed(name, value, parameter, fixed, equations)
        fixed[parameter.name] = float(value) ** (1 / known[name].power)
    free = [place for place, parameter in enumerate(parameters) if parameter.name not in fixed]
    layout = Parameterisation(family, parameters, known, fixed, free, len(coefficients), equations)
    if layout.is_simplex:
        left = 1 - sum(fixed.values())
        if left <= 0 if free else abs(left) > 1e-9:
            raise InvalidRequest(("fixed",), "must add up to less than 1, or to 1 if all are fixed")
    return layout


def _name(label: str | None, column: str | None) -> str:
    if column is None:
        return "intercept" if label is None else f"intercept[{label}]"
    return f"coef[{column}]" if label is None else f"coef[{label},{column}]"


def _check_fixed(
    name: str, value: float, parameter: Parameter, fixed: Mapping[str, float], equations: int
) -> None:
    path, (low, high) = ("fixed", name), parameter.link.range
    if parameter.name in fixed:
        raise InvalidRequest(path, f"{parameter.name} is fixed under two names; keep one")
    if equations > 1:
        raise InvalidRequest(path, "softmax coefficients cannot be fixed; give it a narrow prior")
    at_low, at_high = parameter.attains
    if not (low < value < high or (at_low and value == low) or (at_high and value == high)):
        allowed = f"{'[' if at_low else '('}{low:g}, {high:g}{']' if at_high and high < 2 else ')'}"
        raise InvalidRequest(path, f"must be in {allowed}")
