"""A truncated sample divides by this tail, so too small a value would make a false mode."""

import mpmath
import numpy as np
import pytest

from estimand.core.families.inverse_gaussian import InverseGaussian


@pytest.mark.parametrize("x", [0.5, 5.0])
@pytest.mark.parametrize("log_shape", [-10.0, -22.0, -26.0, -80.0])
def test_the_upper_tail_keeps_its_digits_as_the_shape_vanishes(x, log_shape):
    with mpmath.workdps(80):
        shape = mpmath.exp(log_shape)
        a, b = (mpmath.sqrt(shape / x) * (x / 2 + sign) for sign in (-1, 1))
        expected = float(mpmath.log(mpmath.ncdf(-a) - mpmath.exp(shape) * mpmath.ncdf(-b)))
    with np.errstate(all="ignore"):
        found = InverseGaussian().log_sf(np.log([x]), np.log([2.0]), np.array([log_shape]))
    assert found == pytest.approx(expected, abs=1e-9)
