"""Normal groups with spreads of their own, which are pooled too.

    mu ~ normal(population_mean, population_sd)
    (population_sigma / sigma)² ~ χ²(population_sigma_df) / population_sigma_df

This is semi-conjugate. Either of a group's parameters integrates out exactly, and leaves a known
density for the other, which takes a quadrature.

A Student t likelihood has heavier tails than a normal population, so this model alone would call a
distant group noisy, however closely its own rows agree. So sigma answers only for as much of the
distance as the model could have given. The rest is normal, at the sigma that the rows show.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.engines.diagnostics.summaries import within_tails
from estimand.core.errors import NoEstimate
from estimand.core.families.base.parameter import RECIPROCAL_PRIOR, Parameter
from estimand.core.inference.groups.pooling.grid import Extent, Grid, Integrals, depths
from estimand.core.inference.groups.pooling.measurements import (
    NO_SPREAD,
    POPULATION_MEAN,
    GroupMeans,
    shrunk,
)
from estimand.core.inference.groups.pooling.pool import (
    BARELY,
    MEAN,
    SPREAD,
    Pool,
    PopulationDraws,
    spread_prior,
)
from estimand.core.inference.groups.pooling.precision import LogPrecision
from estimand.core.inference.groups.pooling.thinning import Thinned, until_precise
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.numerics.special import LOG_ROOT_TWO_PI, gamma_peak
from estimand.core.priors.scalar import ScalarPrior
from estimand.core.problem import Problem

_SIGMA = Parameter("population_sigma", LOG, RECIPROCAL_PRIOR)
# The sd of log sigma is about 1 / √(2 df), so a group with twice another's sigma is ordinary.
_SIGMA_DF = Parameter("population_sigma_df", LOG, spread_prior(1.0))
_AT_SIGMA, _AT_SIGMA_DF = 2, 3  # their places, after the mean and the spread
_MAX_DF = 1e9  # sigmas then agree to four digits, and a larger df would only lose digits
# How far the model could put a group's mean: this many of the population's sds, and as many errors
# as Student's t passes with probability exp(−depth), about 1 in 10,000.
_PLAUSIBLE_SDS, _PLAUSIBLE_DEPTH = 3.0, 9.0
_ROUNDING = 1e-14  # rows whose spread is this share of their size differ only by arithmetic


@dataclass(frozen=True, slots=True)
class _GroupGivenPopulation:
    """Arrays have an entry for each group and population."""

    mean: Array
    """The group's mean, or else the nearest that is plausible."""
    log_precision: LogPrecision
    shift: Array
    """What the rest of the distance adds to mu."""
    log_factor: Array
    """And to the log likelihood."""


class OwnSpreadsPool(Pool):
    names = ("mu", "sigma", "variance")
    # The sigmas' funnel depends less on the means' than that does on it.
    funnels = ((_AT_SIGMA_DF, _AT_SIGMA), (SPREAD, MEAN))
    regular_powers = (0, 2, 0, -1)
    cost = work.POOL_OF_SPREADS
    scaled_defaults = frozenset({"population_sd"})

    def __init__(self, model: Model, count: int) -> None:
        groups = GroupMeans.of(model, count)
        # Rows that are all equal were rounded, and would drag every sigma to 0. They count towards
        # their group's mean only, which leaves the model without an evidence.
        varies = groups.squares > groups.sizes * (_ROUNDING * groups.means) ** 2
        df = np.where(varies, np.maximum(groups.sizes - 1, 0), 0.0)
        super().__init__(groups.sizes, groups.means, groups.squares, df)
        self._means, self._squares, self._df = self.statistics
        self.has_evidence = bool((df == groups.sizes - 1)[groups.sizes > 0].all())
        self.constant = -float(groups.sizes.sum()) * LOG_ROOT_TWO_PI
        variances = groups.squares[df > 0] / df[df > 0]
        sigma = math.sqrt(np.median(variances) if variances.size else groups.means.var()) or 1.0
        within = math.sqrt(groups.squares.sum() / df.sum()) if variances.size else sigma
        mean, sd, self.unit = groups.rough_population(min(within, 2 * sigma))
        self.guess = np.array([mean, math.log(sd), *_rough_sigmas(variances, df[df > 0], sigma)])
        self.parameters = (POPULATION_MEAN, groups.population_sd(sigma), _SIGMA, _SIGMA_DF)

    def _given(self, values: Sequence[Array], kinds: Index) -> _GroupGivenPopulation:
        mean, sd, sigma, sigma_df = values
        size, prior_shape = self.size[kinds] / sigma**2, np.minimum(sigma_df, _MAX_DF) / 2
        half_df, half_squares = self._df[kinds] / 2, self._squares[kinds] / (2 * sigma**2)
        shape = prior_shape + half_df
        squared_error = (prior_shape + half_squares) / (shape * size)
        # Under 2 degrees of freedom any distance would be plausible.
        t_df = np.maximum(2 * shape, 2)
        squared_t = t_df * np.expm1(2 * _PLAUSIBLE_DEPTH / t_df)
        reach = np.sqrt((_PLAUSIBLE_SDS * sd) ** 2 + squared_t * squared_error)
        distance, variance = self._means[kinds] - mean, sd**2 + squared_error
        near = np.minimum(np.maximum(distance, -reach), reach)
        rest = (distance - near) / variance
        parts = prior_shape, half_df, half_squares, size * sd**2, size * near**2 / 2
        return _GroupGivenPopulation(
            mean=self._means[kinds] - (distance - near),
            log_precision=LogPrecision(*np.broadcast_arrays(*parts)),
            shift=rest * sd**2,
            log_factor=-rest * (distance + near) / 2,
        )

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        mean, log_sd, log_sigma, log_df = coordinates
        values = [mean, np.exp(log_sd), np.exp(log_sigma), np.exp(log_df)]
        log_shape = np.minimum(log_df, math.log(_MAX_DF)) - math.log(2)
        constant = gamma_peak(log_shape, 0)[0] - (self._df[kinds] + 1) * log_sigma
        group = self._given(values, kinds)
        return constant + group.log_precision.log_integral(len(self.kind_of)) + group.log_factor

    def draw(self, values: Sequence[Array], kinds: Index, rng: np.random.Generator) -> list[Array]:
        """mu given a node of the quadrature, and then sigma given mu."""
        (mean, sd, sigma, sigma_df), kinds = values, kinds[:, None]
        group, size, seen = self._given(values, kinds), self.size[kinds], self.has_rows[kinds]
        precision = np.exp(group.log_precision.random_nodes(rng)) / sigma**2
        given = shrunk(group.mean, size * precision, mean, sd)
        mu = given.mean + np.sqrt(given.variance) * rng.standard_normal(precision.shape)
        squares = sigma_df * sigma**2 + self._squares[kinds] + size * (group.mean - mu) ** 2
        chi_square = rng.chisquare(sigma_df + self._df[kinds] + seen)
        return [mu + group.shift, np.log(squares / np.maximum(chi_square, 1e-300)) / 2]

    def posteriors(
        self, kinds: Index, population: PopulationDraws, problem: Problem
    ) -> Iterator[Integrals]:
        """Each parameter's posterior turns most on its own spread and mean in the population."""
        mean, sd, sigma, sigma_df = population.values
        pairs = (self._integrate_mu, (sd, mean)), (self._integrate_sigma, (sigma_df, sigma))
        for integrate, by in pairs:
            own = partial(integrate, problem=problem)
            yield from until_precise(own, kinds, population, by, problem.min_ess)

    def _integrate_mu(self, kinds: Index, given: Thinned, problem: Problem) -> Iterator[Integrals]:
        """Given the population, mu has a normal prior and a Student t likelihood."""
        (mean, sd, sigma, sigma_df), column = given.values, kinds[:, None]
        group, size = self._given(given.values, column), self.size[column]
        own, centre = group.mean + group.shift, mean + group.shift
        power = (sigma_df + self._df[column] + 1) / 2
        steepness = size / (sigma_df * sigma**2 + self._squares[column])

        def log_density(block: slice, mu: Array) -> Array:
            log = np.log1p(steepness[block, :, None] * (mu - own[block, :, None]) ** 2)
            log *= -power[block, :, None]
            log -= ((mu - centre[block, :, None]) / (math.sqrt(2) * sd[:, None])) ** 2
            return log

        # It is also a mixture of normals, which lie between those at the ends of the precision.
        depth = depths(given.weights, problem)
        precision = group.log_precision.extent(depth)
        middle, widest, narrowest = (
            shrunk(own, size * np.exp(u) / sigma**2, centre, sd)
            for u in (precision.centre, precision.low, precision.high)
        )
        reach = np.sqrt(2 * depth * widest.variance)
        low, high = np.minimum(widest.mean, narrowest.mean), np.maximum(widest.mean, narrowest.mean)
        extent = Extent(middle.mean, np.sqrt(middle.variance), low - reach, high + reach)
        grid = Grid.of(IDENTITY, log_density, extent, given.weights, problem)
        yield Integrals("mu", kinds, given.summary(grid, problem), grid)

    def _integrate_sigma(
        self, kinds: Index, given: Thinned, problem: Problem
    ) -> Iterator[Integrals]:
        (_, _, sigma, sigma_df), weights = given.values, given.weights
        precision, typical = self._given(given.values, kinds[:, None]).log_precision, np.log(sigma)

        def log_density(block: slice, log_sigma: Array) -> Array:
            part = precision.take(np.s_[block, :, None])
            return part.log_density(2 * (typical[:, None] - log_sigma))

        u = precision.extent(depths(weights, problem))
        extent = Extent(
            typical - u.centre / 2, u.width / 2, typical - u.high / 2, typical - u.low / 2
        )
        grid = Grid.of(LOG, log_density, extent, weights, problem)
        # Given the population, sigma has a Pareto tail of this index. The least df sets it, among
        # the draws with over a hundredth of the mean weight.
        index = self._df[kinds] + 1 + sigma_df[weights > 0.01 / len(weights)].min()
        for name, power in (("sigma", 1), ("variance", 2)):
            raised = grid.raised(power)
            summary = within_tails(given.summary(raised, problem), power / index)
            yield Integrals(name, kinds, summary, raised)

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        varied, sigma = self.count(self._df > 0), priors.get(_SIGMA.name)
        if not varied and sigma is not None and sigma.open_ends[0]:
            raise NoEstimate(NO_SPREAD)
        groups = self.groups_beyond_mean(priors)
        df = float(self.repeats @ self._df)
        return [(math.inf, math.inf), (0, groups), (BARELY, groups + df), (varied, 0)]


def _rough_sigmas(variances: Array, df: Array, typical: float) -> tuple[float, float]:
    """log population_sigma and log population_sigma_df, from the moments of the log variances.

    log (χ² / df) has mean ψ(df / 2) − log (df / 2), and variance ψ′(df / 2) ≈ 2 / df + 4 / df².
    """
    if len(variances) < 2:
        return math.log(typical), math.log(4.0)
    half_df = np.maximum(df, 1) / 2
    logs = np.log(variances) - special.digamma(half_df) + np.log(half_df)
    # A variance among so few values is not known to less than this.
    excess = max(logs.var(ddof=1) - special.polygamma(1, half_df).mean(), 1 / len(logs))
    shape = (1 + math.sqrt(1 + 4 * excess)) / (2 * excess)
    return (logs.mean() + special.digamma(shape) - math.log(shape)) / 2, math.log(2 * shape)
