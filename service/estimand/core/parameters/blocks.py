"""Blocks of parameters. Each owns its parameters' names, roles, coordinates and default priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.design.encoding import Encoding
from estimand.core.errors import InvalidRequest
from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.covariance import RandomEffects
from estimand.core.problem import PriorSpec


@dataclass(frozen=True)
class Scalars:
    """Parameters that are the same in every row, and that each have a coordinate of their own."""

    parameters: Sequence[Parameter]
    loadings: Array
    """The family's arguments are this (arguments, parameters) matrix @ their coordinates."""

    @staticmethod
    def standing_alone(parameters: Sequence[Parameter]) -> "Scalars":
        """Each is an argument of its own, as the parameters of a pooled population are."""
        return Scalars(parameters, np.eye(len(parameters)))


@dataclass(frozen=True)
class Simplex:
    """Shares that add up to 1. One has no coordinate: it takes what the others leave."""

    parameters: Sequence[Parameter]
    loadings: Array


@dataclass(frozen=True)
class Ordered:
    """Cuts that rise from the model's first parameter. A point holds the gaps between them."""

    parameters: Sequence[Parameter]
    loadings: Array


@dataclass(frozen=True)
class Coefficients:
    """An equation's intercept and slopes. Softmax has a set for each label, on one design."""

    parameters: Sequence[Parameter]
    encoding: Encoding
    arguments: Sequence[int]
    """The family's argument that each set predicts."""
    replaces: Parameter | None = None
    """For one of `equations`, the parameter whose coordinate it gives. None for the main one."""
    loadings: Array | None = None
    """Where an intercept reaches other arguments than its own, as for `Scalars`."""

    @staticmethod
    def of(
        encoding: Encoding,
        arguments: Sequence[int],
        labels: Sequence[str | None] = (None,),
        intercept_prior: PriorSpec = FLAT,
    ) -> "Coefficients":
        columns = [*[None] * encoding.intercept, *encoding.names]
        intercept = replace(_INTERCEPT, default_prior=intercept_prior)
        parameters = [
            _coefficient(intercept if column is None else _SLOPE, label, column)
            for label in labels
            for column in columns
        ]
        return Coefficients(parameters, encoding, arguments)

    @staticmethod
    def in_place_of(parameter: Parameter, encoding: Encoding, argument: int) -> "Coefficients":
        """sigma.intercept and sigma.coef[…], for a parameter sigma."""
        parameters = [
            replace(
                own,
                name=f"{parameter.name}.{own.name}",
                prior_key=f"{parameter.name}.{own.prior_key}",
            )
            for own in Coefficients.of(encoding, [argument]).parameters
        ]
        return Coefficients(parameters, encoding, [argument], parameter)

    def with_intercept(self, parameter: Parameter, loadings: Array) -> "Coefficients":
        """For a family that has intercepts of its own, of which the design carries the first."""
        if not self.encoding.intercept:
            message = "cannot be false, since each cut or component has one; remove it"
            raise InvalidRequest(("intercept",), message)
        matrix = np.outer(loadings, np.eye(1, len(self.parameters)))
        return replace(self, parameters=[parameter, *self.parameters[1:]], loadings=matrix)

    @property
    def width(self) -> int:
        """The columns of its design."""
        return len(self.parameters) // len(self.arguments)


Block = Scalars | Simplex | Ordered | Coefficients | RandomEffects


def blocks_of(
    family: Family, encoding: Encoding | None, equations: Mapping[str, Encoding] | None = None
) -> list[Block]:
    """The coefficients of each equation; then the parameters that they do not replace."""
    blocks: list[Block] = []
    parameters, loadings = list(family.parameters), family.loadings
    if encoding is not None:
        predicted = range(len(family.predicted))
        main = Coefficients.of(encoding, predicted, family.predicted, family.intercept_prior)
        loadings, kept = loadings.copy(), []
        loadings[predicted] = 0
        for parameter, column in zip(parameters, loadings.T, strict=True):
            if parameter.name == family.regressed and parameter.role == "intercept":
                main = main.with_intercept(parameter, column)
        blocks.append(main)
        for i, parameter in enumerate(parameters):
            if equations and parameter.name in equations:
                (argument,) = np.flatnonzero(loadings[:, i]).tolist()
                own = equations[parameter.name]
                blocks.append(Coefficients.in_place_of(parameter, own, argument))
            elif parameter.name != family.regressed:
                kept.append(i)
        parameters, loadings = [parameters[i] for i in kept], loadings[:, kept]

    if family.ordered:
        first = int(encoding is None)
        alone = Scalars(parameters[:first], loadings[:, :first])
        return [*blocks, alone, Ordered(parameters[first:], loadings[:, first:])]
    is_share = np.array([parameter.role == "share" for parameter in parameters], dtype=bool)
    if is_share.any():
        blocks.append(Simplex([p for p in parameters if p.role == "share"], loadings[:, is_share]))
    return [*blocks, Scalars([p for p in parameters if p.role != "share"], loadings[:, ~is_share])]


_INTERCEPT = Parameter("intercept", IDENTITY, FLAT, role="intercept", prior_key="intercept")
_SLOPE = Parameter("coef", IDENTITY, FLAT, role="slope", prior_key="coef")


def _coefficient(kind: Parameter, label: str | None, column: str | None) -> Parameter:
    """intercept or coef[column]; under softmax, intercept[label] or coef[label,column]."""
    index = [part for part in (label, column) if part is not None]
    return replace(kind, name=f"{kind.name}[{','.join(index)}]", label=label) if index else kind
