"""Samplers that run side by side."""

import numpy as np
import pytest

from estimand.core.engines.draws import Goal
from estimand.core.engines.sampling.ladder import sampling
from estimand.core.engines.sampling.lockstep import run_together
from estimand.core.errors import NotConverged
from tests.core.engines.targets import Known, log_gammas, student


def test_each_has_its_own_posterior_and_fails_alone():
    """They need different numbers of draws, and two need more from far out in their tails."""
    nowhere = Known(lambda x: np.full(len(x), -np.inf), [[0]], [0], [1])
    targets = [nowhere, log_gammas(1, 8.0), student(1.7), log_gammas(1, 0.3), student(2.5)]
    goal = Goal(lambda points: np.hstack((np.tanh(points), points)), 2000)
    failure, *found = run_together(
        [
            sampling(
                each, np.array(each.starts, float), each.region, goal, np.random.default_rng(1)
            )
            for each in targets
        ]
    )
    assert isinstance(failure, NotConverged)
    for target, together in zip(targets[1:], found, strict=True):
        alone = target.sample(1, values=goal.values)
        assert np.array_equal(together.points, alone.points)
        for name in alone.summary.__slots__:
            expected = pytest.approx(getattr(alone.summary, name), rel=1e-9, nan_ok=True)
            assert getattr(together.summary, name) == expected
    assert found[0].summary.sd[1] == pytest.approx(targets[1].sd[0], rel=0.02)
    assert np.isnan(found[1].summary.sd).tolist() == [False, True]
