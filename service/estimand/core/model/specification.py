"""A model without its rows: all that a function of the parameters, or a new row, needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from estimand.core.design.encoding import Encoding
from estimand.core.engines.quantity import Quantity
from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import Parameter
from estimand.core.model.arguments import Arguments
from estimand.core.model.plain import plain_parts
from estimand.core.parameters.frame import Frame
from estimand.core.parameters.layout import Layout
from estimand.core.priors.placement import NO_PRIOR, Prior
from estimand.core.problem import Problem


@dataclass(frozen=True)
class Specification:
    family: Family
    layout: Layout
    """The blocks of parameters; those of coefficients hold the encoding of their predictors."""
    prior: Prior = NO_PRIOR
    std_error: float | None = None
    """Where rows bring `std_errors`, that of a new row: the one that all share, or else NaN."""


@dataclass(frozen=True)
class Parameterised(ABC):
    """A specification, the frame in which its points are written, and what is asked of it."""

    problem: Problem
    specification: Specification

    @property
    @abstractmethod
    def frame(self) -> Frame: ...

    @property
    def n_problems(self) -> int:
        """How many problems are stacked."""
        return 1

    @property
    def family(self) -> Family:
        return self.specification.family

    @property
    def layout(self) -> Layout:
        return self.specification.layout

    @property
    def encoding(self) -> Encoding | None:
        return self.layout.encoding

    @property
    def prior(self) -> Prior:
        return self.specification.prior

    @property
    def with_prior(self) -> bool:
        return self.prior is not NO_PRIOR

    @cached_property
    def owners(self) -> list[Parameter]:
        """The parameter that each entry of a point stands for."""
        return [self.layout.parameters[place] for place in self.frame.owners]

    @cached_property
    def arguments(self) -> Arguments:
        if (plain := plain_parts(self.family)) and self.frame is plain.frame:
            return plain.arguments
        return Arguments.of(self.layout, self.frame)

    @cached_property
    def parameters(self) -> Quantity:
        """Every free parameter, under each of its names."""
        return self.frame.quantity(self.layout, self.layout.reported)
