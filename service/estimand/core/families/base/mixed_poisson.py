"""What the Poisson and the negative binomial share."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from estimand.core.families.base.discrete import Discrete
from estimand.core.families.base.tails import tail_from_density
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives


class MixedPoisson(Discrete):
    """A Poisson count whose mean is the exponential of the first argument, times some factor.

    Then ∂P(Y > y) / ∂log mean = (y + 1) P(y + 1). Any other argument is a dispersion.
    """

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives:
        following = np.maximum(y + 1, 0)
        mass = self.derivatives(following, arguments, 1)
        assert mass is not None
        value = mass.value + (self.log_constant(following, None) + np.log(following))
        tail = partial(self.log_sf if upper else self.log_cdf, y)
        sizes = self.resolutions(*arguments)[1:]
        density = Derivatives(value, mass.first)
        return tail_from_density(tail, arguments, order, density, upper, sizes, floor=0)
