"""The checks of the registry's families, for compositions to pass too."""

import pytest

from tests.core.families import test_distributions as distributions
from tests.core.families import test_shortcuts as shortcuts

every_check = pytest.mark.parametrize(
    "check",
    [
        distributions.test_density_and_tails,
        distributions.test_quantiles,
        distributions.test_moments,
        distributions.test_outside_the_support,
        distributions.test_draws_follow_the_distribution,
        distributions.test_points_broadcast_against_rows,
        shortcuts.test_single_precision_is_kept,
    ],
)
