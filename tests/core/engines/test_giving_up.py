"""HMC stops as soon as it is sure to fail."""

import numpy as np
import pytest

from estimand.core.engines.draws import Goal
from estimand.core.engines.sampling import hmc
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.sampling.trajectory import State
from estimand.core.engines.sampling.warmup import Tuning
from estimand.core.engines.sampling.whitening import Whitened, Whitening
from estimand.core.errors import NotConverged
from tests.core.engines.targets import Known, normal
from tests.support import call


def test_a_run_ends_once_too_many_trajectories_have_diverged():
    known = Known(lambda x: normal(x[:, 0]), [[0.0]], [0.0], [1.0])
    density = Density(Unconstrained(known, known.region, np.zeros((1, 1))), 1.0)
    rng = np.random.default_rng(0)
    # Leapfrog steps are unstable past two sds, and this whitening makes them ten.
    whitening = Whitening.of(np.zeros(1), 10 * np.eye(1), np.dtype(float))
    state = State.at(Whitened(density, whitening), rng.normal(0, 0.1, (32, 1)))
    unstable = Tuning(state, whitening, step=1.0, leaps=4)
    failure = hmc._sample(density, unstable, hmc._EFFORTS[0], Goal(lambda x: x, 2000), 4, rng)
    assert failure == "32 of 32 HMC trajectories diverged"


def test_chains_that_are_far_from_the_posterior_are_not_tuned_again():
    def two_peaks(x):
        """Half of the chains start on the lower one, and cannot leave it."""
        return normal(np.abs(x[:, 0]) - 1e4) - 1e6 * (x[:, 0] > 0)

    known = Known(two_peaks, [[-1e4]], [-1e4], [1.0])
    density = Density(Unconstrained(known, known.region, np.array(known.starts)), 1.0)
    guess = Proposal.of(np.ones(2), np.array([[-1e4], [1e4]]), np.ones((2, 1, 1)), 0.0)
    with pytest.raises(NotConverged, match="did not find the bulk"):
        hmc.hamiltonian(density, guess, Goal(lambda x: x, 2000), np.random.default_rng(0))


def test_chains_that_arithmetic_cannot_move_are_not_tuned_again():
    rows = {"observations": [1e17, 0], "weights": [39.4, 49], "left_censored": [False, True]}
    status, reply = call("/v1/bayes", {"family": "student_t", **rows, "seed": 1})
    assert status == 422
    assert "narrower than arithmetic" in reply["detail"]
