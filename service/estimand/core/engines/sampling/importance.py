"""Importance sampling from a proposal that is refined only while its weights say that it pays."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from estimand.core.engines.diagnostics.replicates import error_variance
from estimand.core.engines.draws import MAX_R_HAT, Draws, Goal, Posterior, capacity
from estimand.core.engines.sampling.adaptation import refitted
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.lattice import lattice_size, shifted_lattices
from estimand.core.engines.sampling.lockstep import Candidate, Sampling, run_alone
from estimand.core.engines.sampling.modes import rescaled
from estimand.core.engines.sampling.plans import SamplingPlan
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.errors import NotConverged
from estimand.core.numerics.arrays import Array, blocks

# Independent lattices. Their spread is the error, which needs a dozen; a few can reject a proposal.
_RUNS, _PILOT_RUNS = 12, 3
# Draws in those lattices for each effective one that is asked for. Cheap ones spare a second call.
_DRAWS_EACH, _CHEAP_DRAWS_EACH = 1.125, 1.5
# Whatever is asked for, the checks of the weights need this many effective draws.
_LEAST_ESS = 500
# From a wider proposal, to judge whether a suspect tail has moments.
_FAR_DRAWS = 6000

# A sample grows a little past its shortfall, to spare another round; by more where that is in the
# tails' ESS, which is noisier than the weights'. A great shortfall is too rough to meet at once.
_SPARE, _SPARE_FOR_TAILS, _MOST_GROWTH = 1.04, 1.15, 8
# The share of effective draws falls as a sample grows, and meets more of the rare large weights.
_KEPT_OF_BAR = 0.7

# With a smaller share of effective draws, the weights are too uneven to fit one Gaussian to.
_HOPELESS = 0.04
# A curvature that is wrong by this factor along some axis would take many refits to correct.
_WRONG_SCALE = 4.0
# Even weights can hide a thin tail. Past this shortfall in ESS a refit beats more draws.
_WORTH_REFITTING = 2.5
# In units, or in a mode's sds if they are larger. On a log scale it is a factor of 1e13.
_ADRIFT = 30.0


@dataclass(frozen=True, slots=True)
class _Weighted:
    """Whole lattices drawn from one proposal."""

    points: Array
    log_ratios: Array
    draws: Draws
    log_evidence: float

    @staticmethod
    def of(points: Array, log_ratios: Array, runs: int) -> "_Weighted":
        top = log_ratios.max()
        weights = np.exp(log_ratios - top)
        total = weights.sum()
        draws = Draws(weights / total, runs, "lattices")
        return _Weighted(points, log_ratios, draws, top + np.log(total / len(points)))

    @property
    def efficiency(self) -> float:
        """NaN where no draw is inside the support."""
        return self.draws.effective_size / len(self.points)

    @property
    def log_evidence_error(self) -> float:
        excess = self.draws.weights - 1 / len(self.points)
        totals = excess.reshape(self.draws.runs, -1).sum(axis=1)
        return float(np.sqrt(error_variance(totals, excess @ excess, self.draws)))


class ImportanceSampler:
    def __init__(self, density: Density, goal: Goal, rng: np.random.Generator) -> None:
        self._density, self._goal, self._rng = density, goal, rng
        self._least_ess = max(goal.min_ess, _LEAST_ESS)
        each = _CHEAP_DRAWS_EACH if density.is_cheap else _DRAWS_EACH
        self._lattice = lattice_size(each * self._least_ess / _RUNS)

    def run(self, first: Proposal) -> Posterior | None:
        """None where no proposal that it can fit covers the posterior."""
        return run_alone(self.sampling(first))

    def sampling(self, first: Proposal) -> Sampling[Posterior | None]:
        plan, proposal = SamplingPlan.of(first, self._density, self._goal), first
        runs = _RUNS if plan.components and self._density.is_cheap else _PILOT_RUNS
        stretch = plan.stretch
        for attempt, bar in enumerate(plan.bars):
            wide = proposal.widened(stretch)
            sample = self._extended(None, wide, runs)
            if sample.efficiency >= bar:
                sample, posterior = yield from self._complete(sample, wide, plan, attempt)
                if posterior is not None:
                    return posterior
            if attempt == len(plan.bars) - 1:
                break
            if (better := self._improved(proposal, sample, plan, attempt)) is None:
                break
            proposal, stretch = better, plan.stretch_after(attempt, sample.efficiency)
            _refuse_if_adrift(proposal, first, self._density.target.region.unit)
            runs = max(runs, _RUNS, math.ceil(plan.draws_after(attempt) / self._lattice))
        return None

    def _improved(
        self, proposal: Proposal, sample: _Weighted, plan: SamplingPlan, attempt: int
    ) -> Proposal | None:
        """The next proposal, after one that failed. None where the draws show no way to it."""
        if np.isnan(sample.efficiency):
            return rescaled(self._density, proposal)
        is_hopeless = sample.efficiency <= _HOPELESS
        if is_hopeless and not plan.components:
            return None
        if is_hopeless and not attempt:
            probed = rescaled(self._density, proposal)
            ratios = (proposal.inverses @ probed.factors).diagonal(axis1=1, axis2=2)
            if ((ratios > _WRONG_SCALE) | (ratios < 1 / _WRONG_SCALE)).any():
                return probed
        # A first proposal that is nearly right needs only to be moved.
        most = plan.components if attempt or is_hopeless else 0
        return refitted(proposal, sample.points, sample.log_ratios, most, self._rng)

    def _complete(
        self, sample: _Weighted, proposal: Proposal, plan: SamplingPlan, attempt: int
    ) -> Sampling[tuple[_Weighted, Posterior | None]]:
        """Add lattices until the goal is met, or until the weights show the proposal to be poor."""
        goal, bar = self._goal, _KEPT_OF_BAR * plan.bars[attempt]
        shortfall, width = self._least_ess / sample.draws.effective_size, 2 * proposal.size
        far_draws = cache(partial(self._far_draws, proposal))
        while True:
            runs = sample.draws.runs
            if shortfall > 1 or runs < _RUNS:
                wanted = max(math.ceil(_SPARE * runs * min(shortfall, _MOST_GROWTH)), _RUNS)
                extra = (wanted - runs) * self._lattice
                room = min(capacity(width), plan.draws_each * self._least_ess)
                if wanted * self._lattice > room or not self._density.affords(extra):
                    return sample, None
                sample = self._extended(sample, proposal, wanted - runs)
            if not sample.efficiency >= bar:
                return sample, None
            shortfall = self._least_ess / sample.draws.effective_size
            if shortfall > 1:
                continue
            points = self._valid_points(sample)
            if (findings := (yield Candidate(goal, points, sample.draws, far_draws))) is None:
                return sample, None
            values, summary = findings.values, findings.summary
            shortfall, width = goal.min_ess / summary.least_ess, proposal.size + values.shape[1]
            if plan.prefers_refits(attempt) and shortfall > _WORTH_REFITTING:
                return sample, None
            if shortfall > 1:
                shortfall *= _SPARE_FOR_TAILS
            elif summary.greatest_r_hat > MAX_R_HAT + 1 / (self._lattice * sample.efficiency):
                return sample, None
            else:
                return sample, Posterior(
                    points,
                    sample.draws,
                    values,
                    summary,
                    sample.log_evidence,
                    sample.log_evidence_error,
                    "importance" if len(proposal) == 1 else "mixture_importance",
                    pareto_k=findings.pareto_k,
                )

    def _far_draws(self, proposal: Proposal) -> tuple[Array, Array]:
        runs = math.ceil(_FAR_DRAWS / self._lattice)
        sample = self._extended(
            None, replace(proposal.widened(1 + 2 / proposal.size), heavy=0.95), runs
        )
        return self._goal.values(self._valid_points(sample)), sample.draws.weights

    def _valid_points(self, sample: _Weighted) -> Array:
        weights = sample.draws.weights
        sample.points[weights == 0] = sample.points[weights.argmax()]
        return self._density.target.to_points(sample.points)

    def _extended(self, sample: _Weighted | None, proposal: Proposal, runs: int) -> _Weighted:
        points = [] if sample is None else [sample.points.T]
        log_ratios = [] if sample is None else [sample.log_ratios]
        for part in blocks(runs, self._lattice * proposal.size * len(proposal), 2**19):
            count = part.stop - part.start
            drawn = proposal.draw(
                shifted_lattices(self._lattice, count, proposal.size + 1, self._rng)
            )
            points.append(drawn.T)
            log_ratios.append(self._density.log_ratios(drawn, proposal.log_density(drawn)))
        runs += 0 if sample is None else sample.draws.runs
        return _Weighted.of(np.concatenate(points, axis=1).T, np.concatenate(log_ratios), runs)


def _refuse_if_adrift(proposal: Proposal, first: Proposal, unit: Array) -> None:
    """Refits follow infinite mass until a number overflows, and there they would seem to settle."""
    gaps = np.abs(proposal.centres[:, None] - first.centres)
    sds = np.sqrt((first.factors**2).sum(axis=2))
    is_far = (gaps > _ADRIFT * np.maximum(sds, unit)).any(axis=2).all(axis=1)
    if proposal.shares @ is_far > 0.5:
        raise NotConverged("its mass runs off far from every mode; give more informative priors")
