"""What a family declares about itself. Other code asks for a trait, never for a family's name."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.families.base.support import Support
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, Link
from estimand.core.problem import PriorSpec


class Traits:
    """A family must set those that have no default."""

    name: str
    density: str
    """The density as a formula, for the catalogue."""
    scipy: str
    r: str
    parameters: tuple[Parameter, ...]
    support: Support
    transform: Link = IDENTITY
    argument_matrix: Sequence[Sequence[float]] | None = None
    """arguments = this @ the parameters' coordinates; by default they are the coordinates."""
    column: Literal["trials", "exposure", "std_errors"] | None = None
    """The extra column that it takes."""
    own_fields: tuple[Literal["summary", "success", "categories"], ...] = ()
    """The other ways of writing observations that it takes."""
    support_hint: str = "correct it, or choose another family"
    """The way out, for an observation outside the support."""
    counts_successes: bool = False
    """Its mean is a chance, times the number of trials."""
    overdispersed_form: str | None = None
    """For an exponential family whose mean settles its variance, the family that frees it."""
    labels: Sequence[str] = ()
    """Where observations are labels, their names: y is a place here."""
    multinomial: bool = False
    """Its parameters are the labels' shares, so the labels' counts are sufficient."""
    ordered: bool = False
    """Its labels have an order, and share one linear predictor, whose intercept is subtracted."""
    takes_censoring: bool = True
    """False where the values are labels, which have no order to be censored in."""

    regressed: str | None = None
    """The parameter that a linear predictor replaces; None refuses predictors."""
    intercept_prior: PriorSpec = FLAT
    """The default for the intercept of that predictor."""
    regression_link: str = "identity"
    """What the first argument is of `regressed`, or of `linked`: "log", for example."""
    linked: str | None = None
    """What the coefficients act on, where that is not the parameter that they replace."""
    other_links: tuple[str, ...] = ()
    """What `with_link` takes beside its default."""
    binary_regression: str | None = None
    """The family that a caller means, who regresses only 0s and 1s under this one's name."""
    regression_hint: str = "remove them"
    """The way out, where it refuses predictors."""
    predicted: Sequence[str | None] = (None,)
    """A label for each of the leading arguments that predictors give, where there are several."""
    additive: bool = False
    """The first argument shifts y, so least squares on y gives a start for regression."""

    tolerates_far_rows: bool = False
    """The first argument is near y, and rows far from it cost so little that a regression can have
    a mode for each subset of them."""
    levels_off: bool = False
    """A row's density has a limit above 0 as the first argument grows, so that such a mode can rest
    on a few outer rows and pass far above the others."""

    scale_sign: float = 0.0
    """±1 where the second argument is ± the log of the scale on which y's tails fall; else 0."""
    unimodal: bool = True
    """False where the likelihood can have several maxima, so that every start must be tried."""
    smooth: bool = True
    """False where the likelihood has corners, or a cliff that moves with a parameter."""
    gaussian: bool = False
    """y is normal, so least squares applies."""
    hurdle: bool = False
    """Rows at the atom bear on one parameter, of role `atom`, and the other rows on the rest."""
    n_components: int = 1
    """How many `components` it mixes."""
    as_prior: PriorTraits = PriorTraits()

    @cached_property
    def loadings(self) -> Array:
        """`argument_matrix`, as an array."""
        rows = self.argument_matrix
        return np.eye(len(self.parameters)) if rows is None else np.array(rows, dtype=float)

    @cached_property
    def floors(self) -> list[float]:
        """The least value that each argument may take."""
        stops_at_zero = [p.link.bounds[0] == 0 for p in self.parameters]
        return [0.0 if row[stops_at_zero].any() else -np.inf for row in self.loadings]

    @property
    def is_location_scale(self) -> bool:
        """Its arguments are the location and log scale of y, then any shape. No composition is."""
        return False

    @property
    def has_moving_edge(self) -> bool:
        """Its support ends at a point that moves with its shape, as for extreme values."""
        return any(parameter.regular_above > -np.inf for parameter in self.parameters)

    @property
    def takes_zeros(self) -> bool:
        """It describes counts or positive amounts, with room for a parameter that only 0 has."""
        support = self.support
        is_binary = support.integer and support.upper == 1
        return support.lower == 0 and not (
            support.atom or is_binary or "categories" in self.own_fields
        )
