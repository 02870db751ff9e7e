"""Newton's method and the profile searches, on targets whose answers are known by algebra."""

import numpy as np
import pytest
from scipy import stats

from estimand.core.engines.optimise.contour import trace_ends
from estimand.core.engines.optimise.newton import Status, maximise
from estimand.core.engines.optimise.profile import Profiles, solve_ends
from estimand.core.engines.optimise.ridge import Ascents
from estimand.core.engines.optimise.tether import Tethered
from estimand.core.engines.optimise.walk import walk_to_ends
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion
from estimand.core.numerics.links import IDENTITY
from tests.core.engines.targets import Known

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[2.0, 0.9], [0.9, 0.5]])
CUTS = np.full(2, 2.0)


def target(log_density, **bounds):
    return Known(log_density, starts=[], mean=[0, 0], sd=[], **bounds)


def gaussian(points):
    return np.atleast_1d(stats.multivariate_normal(MEAN, COVARIANCE).logpdf(points))


def banana(points):
    """x is standard normal, and y follows x²."""
    x, y = points.T
    return -(x**2) / 2 - 2 * (y - x**2) ** 2


def normal_sample(points):
    """Of mu and log sigma, for 10 rows with mean 0 and mean square 1."""
    mu, log_sigma = points.T
    return -10 * log_sigma - 5 * (1 + mu**2) * np.exp(-2 * log_sigma)


def climb(known, *starts):
    return maximise(known, np.array(starts, dtype=float), known.region)


def both_sides(known, row):
    """The low and the high half of the profile of row @ point."""
    quantity = Quantity(["g"], [IDENTITY], np.array([[row]], dtype=float), np.zeros((1, 1)))
    first, top = np.zeros(2, dtype=int), climb(known, [0.1, 0.1])
    sides = np.array([-1.0, 1.0])
    return Profiles(known, known.region, top, quantity, first, first, sides, np.zeros((2, 1)))


def by_newton(profiles):
    starts = profiles.tops + 0.3 * profiles.outward(profiles.tops, 1).gradient
    points, solved = solve_ends(profiles, CUTS, starts, np.ones(2), tolerance=1e-9)
    assert solved.all()
    return points


def by_walking(profiles):
    points, unbounded = walk_to_ends(profiles, CUTS, np.full(2, 0.1))
    assert not unbounded.any()
    return points


def by_contour(profiles):
    points, unbounded = trace_ends(profiles, CUTS, np.ones((2, 2)))
    assert not unbounded.any()
    return points


def test_newton_finds_a_gaussians_mean_and_covariance():
    top = climb(target(gaussian), [0, 0], [30, -40])
    assert top.converged.all()
    assert top.point == pytest.approx(np.array([MEAN, MEAN]), abs=1e-6)
    assert top.covariance[0] == pytest.approx(COVARIANCE, rel=1e-3)


def test_newton_follows_a_curved_ridge_from_where_it_is_not_concave():
    top = climb(target(banana), [0.5, 3], [-3, 9])
    assert top.converged.all()
    assert top.point == pytest.approx(np.zeros((2, 2)), abs=1e-6)


def test_a_bound_holds_its_coordinate_and_the_other_takes_its_conditional_mean():
    top = climb(target(gaussian, upper=np.array([0, np.inf])), [-1, 0])
    assert top.held.tolist() == [[True, False]]
    assert top.point[0] == pytest.approx([0, -2 - 0.9 / 2])
    assert top.covariance[0] == pytest.approx(np.diag([0, 0.5 - 0.9**2 / 2]), rel=1e-3)


def test_a_function_that_only_levels_off_is_a_runaway():
    top = climb(target(lambda points: -np.exp(-points[:, 0]) - points[:, 1] ** 2), [0, 1])
    assert top.status.tolist() == [Status.RUNAWAY]


@pytest.mark.parametrize("search", [by_newton, by_walking, by_contour])
def test_a_gaussians_profile_ends_are_walds(search):
    row = np.array([1.0, -3.0])
    expected = row @ MEAN + np.array([-2, 2]) * np.sqrt(row @ COVARIANCE @ row)
    assert search(both_sides(target(gaussian), row)) @ row == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("search", [by_newton, by_walking, by_contour])
def test_the_profile_of_a_normal_mean(search):
    """Its r² is n log(1 + mu²)."""
    reach = np.sqrt(np.expm1(4 / 10))
    found = search(both_sides(target(normal_sample), [1, 0]))
    assert found[:, 0] == pytest.approx([-reach, reach], rel=1e-4)


@pytest.mark.parametrize("search", [by_newton, by_walking, by_contour])
def test_a_bound_within_the_cut_is_the_end(search):
    found = search(both_sides(target(gaussian, upper=np.array([2, np.inf])), [1, 0]))
    assert found[:, 0] == pytest.approx([1 - 2 * np.sqrt(2), 2], rel=1e-4)


def test_a_profile_that_levels_off_above_the_cut_has_no_end():
    """ℓ̂ − ℓ = (1 − e⁻ˣ)², which never passes 1 on the right."""
    known = target(lambda points: -(np.expm1(-points[:, 0]) ** 2) - points[:, 1] ** 2)
    points, unbounded = walk_to_ends(both_sides(known, [1, 0]), CUTS, np.ones(2))
    assert unbounded.tolist() == [False, True]
    assert points[0, 0] == pytest.approx(-np.log1p(np.sqrt(2)), rel=1e-5)


def test_a_walk_ends_where_the_other_coordinate_has_run_off_for_ever():
    """Over y, the greatest ℓ is −x² / 2, approached as y grows. Only the top holds y back."""

    def log_density(points):
        x, y = points.T
        return -(x**2) / 2 - np.exp(-y) + 2 * np.exp(-8 * x**2 - y**2)

    known = target(log_density)
    profiles = both_sides(known, [1, 0])
    points, unbounded = walk_to_ends(profiles, np.full(2, 3.0), np.ones(2))
    end = np.sqrt(9 - 2 * profiles.optimum.value[0])
    assert not unbounded.any()
    assert points[:, 0] == pytest.approx([-end, end], rel=2e-4)


def test_an_ascent_follows_a_narrow_curved_ridge_in_few_rounds():
    """Rosenbrock's valley, which a line search crosses in 21 steps and over 30 evaluations."""
    known = target(lambda p: -((1 - p[:, 0]) ** 2) - 100 * (p[:, 1] - p[:, 0] ** 2) ** 2)
    ascents, live = Ascents(known, np.array([[-1.2, 1.0]]), known.region), np.arange(1)
    for _ in range(15):
        ascents.advance(live)
    assert ascents.is_done(live, 1e-9).all()
    assert ascents.points[0] == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("slack", [0.01, 1.0])
def test_a_tethers_maximum_is_on_the_profile_whatever_its_slack(slack):
    profiles = both_sides(target(banana), [1, 0])
    tethered = Tethered(profiles, np.full(2, 1.5), np.full(2, slack))
    x, y = maximise(tethered, profiles.tops, profiles.region).point.T
    assert x == pytest.approx(np.array([-1.5, 1.5]) / (1 + slack**2), rel=1e-5)
    assert y == pytest.approx(x**2, rel=1e-5)


class FalseSlope:
    """A level function whose derivatives, as if lost to rounding, promise a gain."""

    def expand(self, points, order=0, problems=None):
        count = len(points)
        hessian = np.tile(-1e99 * np.eye(2), (count, 1, 1))
        return Expansion(np.full(count, -1e100), np.full((count, 2), 1e99), hessian)


def test_a_climb_stops_when_its_gradient_leads_nowhere():
    top = maximise(FalseSlope(), np.zeros((1, 2)), target(gaussian).region)
    assert top.status[0] == Status.STALLED
    assert top.iterations[0] < 10


def test_a_climb_ends_once_the_caller_sees_it_on_a_spike():
    """−x⁴ takes dozens of steps, each a third of the way to 0. Only problem 7 is said to spike."""
    known = target(lambda points: -(points[:, 0] ** 4) - points[:, 1] ** 2)
    starts, problems = np.array([[1.0, 0.0], [1.0, 0.0]]), np.array([3, 7])
    found = maximise(known, starts, known.region, problems, is_on_spike=lambda _, own: own == 7)
    assert (found.status == Status.SPIKE).tolist() == [False, True]
    assert abs(found.point[0, 0]) < 1e-3 < found.point[1, 0]
