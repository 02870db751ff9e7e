import numpy as np
import pytest
from numpy.testing import assert_allclose

from estimand.core.families.base.distribution import Distribution, arguments_of
from estimand.core.families.composed.relinking import Relinked, with_own_arguments
from tests.core.families.cases import Case
from tests.core.families.test_shortcuts import assert_derivatives

RELINKED = [
    (Case("negative_binomial", (3.0, 0.5)), "dispersion"),
    (Case("student_t", (4.0, -30.0, 0.1)), "df"),
    (Case("weibull", (1.7, 1e-3)), "shape"),
]


@pytest.mark.parametrize(("case", "name"), RELINKED, ids=str)
def test_the_distribution_is_the_same_in_the_log_of_the_parameter(case, name):
    family = with_own_arguments(case.family, [name])
    arguments = arguments_of(family, case.values)
    assert arguments[-1] == pytest.approx(np.log(case.values[name]))
    ours = Distribution(family, arguments)
    assert_allclose(ours.cdf(case.x), case.reference.cdf(case.x), rtol=1e-9)
    assert_allclose([ours.mean(), ours.sd()], [case.reference.mean(), case.reference.std()])

    columns = [np.full((1, 1), argument) for argument in arguments]
    found = family.derivatives(case.y, columns, 2)
    assert_derivatives(family, lambda *at: family.log_density(case.y, *at), found, columns)


def test_a_logarithm_needs_no_relinking():
    assert not isinstance(with_own_arguments(Case("gamma", ()).family, ["shape"]), Relinked)
