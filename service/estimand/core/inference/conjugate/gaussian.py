"""The posterior of every normal and lognormal pair, with predictors or without.

Given the variance v, the free means or coefficients are normal with covariance v × a matrix.
v is fixed, or inverse gamma.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from estimand.core.errors import NoEstimate
from estimand.core.inference.conjugate.confined import Certain
from estimand.core.inference.conjugate.law import Law, member
from estimand.core.inference.conjugate.laws import GammaLaw, NormalLaw, StudentTLaw
from estimand.core.inference.conjugate.posterior import (
    ExactPosterior,
    MarginalBlock,
    Spec,
    WithPredictive,
    finite,
    improper,
)
from estimand.core.inference.conjugate.predictives import Conditions, Exponentiated, Predictive
from estimand.core.inference.conjugate.statistics import normal_constant
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.results.common import Covariance

# A matrix loses twice the digits of this condition number of its root, which is then stored too.
_NEEDS_ROOT = 1e3


@dataclass(frozen=True, slots=True)
class PenalisedFit:
    """Least squares over the rows and the prior together, for k free means or coefficients."""

    centre: Array
    """(G, k): the minimum, in the model's frame."""
    triangle: Array
    """(G, k, k): upper triangular R, where the sum of squares grows by ‖R (u − centre)‖²."""
    squares: Array
    """The sum of squares at the minimum."""
    prior_root: Array
    """(G, rows, k): what the prior adds to the sum of squares, as R does for both."""
    flat: Array | int
    """How many of the k directions the prior leaves flat."""
    log_prior_determinant: Array | float
    """log |R| of the prior alone, in the model's frame; −inf if any direction is flat."""
    determined: Mask
    """Whether R has full rank."""
    precision: Array | float = 0.0
    """Without predictors, R² before any rounding: it is stored, and is often a whole number."""

    @property
    def overflowed(self) -> Mask:
        return ~np.isfinite(self.centre.sum(axis=1) + self.triangle.sum(axis=(1, 2)))


def conclude(model: Model, fit: PenalisedFit, prior: GammaLaw | None) -> ExactPosterior:
    """shape + (n − flat) / 2, scale + squares / 2. `prior` is on 1 / variance; None if fixed."""
    n, diagonal = model.rows.n, np.abs(fit.triangle.diagonal(axis1=1, axis2=2))
    log_evidence = normal_constant(model) + fit.log_prior_determinant - np.log(diagonal).sum(axis=1)
    usable = fit.determined & ~fit.overflowed
    if prior is None:
        sigma = model.layout.fixed["sigma"]
        log_evidence -= n * np.log(sigma) + fit.squares / sigma / sigma / 2
        return GaussianPosterior(model, usable, finite(log_evidence), fit, None, None)
    law = prior.updated((n - fit.flat) / 2, fit.squares / 2)
    log_evidence += law.log_normaliser() - prior.log_normaliser()
    return GaussianPosterior(model, usable & law.proper, finite(log_evidence), fit, law, prior)


@dataclass(frozen=True)
class GaussianPosterior(WithPredictive):
    fit: PenalisedFit
    precision: GammaLaw | None
    """The law of 1 / variance; None where sigma is fixed."""
    prior_precision: GammaLaw | None

    @cached_property
    def _names(self) -> list[str]:
        return [p.name for p in self.model.layout.free_parameters[: self.fit.centre.shape[1]]]

    @cached_property
    def _basis(self) -> Array:
        regression = self.model.regression
        return np.eye(len(self._names)) if regression is None else regression.basis

    @cached_property
    def _inverse(self) -> Array:
        triangle = self.fit.triangle
        if triangle.shape[1] <= 1:
            return 1 / triangle
        return np.array([inverse for inverse, _ in map(linalg.lapack.dtrtri, triangle)])

    @cached_property
    def _loadings(self) -> Array:
        """L, where the caller's coefficients have covariance v L Lᵀ."""
        return self._basis @ self._inverse

    def _around(self, centre: Array, spread: Array) -> NormalLaw | StudentTLaw:
        """The law of centre + spread × sigma × a standard normal. Problems run along the end."""
        each = np.ones(np.broadcast(centre, spread).shape)
        centre, spread = (centre * each).ravel(), spread * each
        if self.precision is None:
            return NormalLaw(centre, spread.ravel() * self.model.layout.fixed["sigma"])
        shape, rate = self.precision.shape, self.precision.rate
        return StudentTLaw(
            (2 * shape * each).ravel(), centre, (spread * np.sqrt(rate / shape)).ravel()
        )

    @cached_property
    def _coefficients(self) -> NormalLaw | StudentTLaw:
        return self._around(self._basis @ self.fit.centre.T, _lengths(self._loadings).T)

    def blocks(self) -> list[MarginalBlock]:
        found = [MarginalBlock(self._names, self._coefficients)] if self._names else []
        if self.precision is not None:
            found.append(MarginalBlock(["sigma"], self.precision.raised(-0.5)))
            found.append(MarginalBlock(["variance"], self.precision.raised(-1)))
        return found

    def covariances(self) -> list[Covariance]:
        """sigma is uncorrelated with the rest, wherever the variance has a mean."""
        width, product = len(self._names), self._loadings @ self._loadings.mT
        if self.precision is None:
            names, matrix = self._names, product * self.model.layout.fixed["sigma"] ** 2
        else:
            names = [*self._names, "sigma"]
            matrix = np.zeros((len(product), width + 1, width + 1))
            matrix[:, :width, :width] = product
            matrix *= self.precision.raised(-1).mean()[:, None, None]
            matrix[:, width, width] = self.precision.raised(-0.5).sd() ** 2
        return [Covariance(names, rows) for rows in matrix.tolist()]

    def specs(self) -> list[Spec]:
        if self.precision is None:
            if self.model.regression is not None:
                return [{"joint": joint} for joint in self._joints()]
            law = self._coefficients
            normals = zip(law.mean().tolist(), law.sd().tolist(), strict=True)
            return [{"mu": {"family": "normal", "mu": mu, "sigma": sd}} for mu, sd in normals]
        pairs = zip(self.precision.shape.tolist(), self.precision.rate.tolist(), strict=True)
        variances = [{"shape": shape, "scale": scale} for shape, scale in pairs]
        if not self._names:
            return [{"variance": {"family": "inverse_gamma", **rest}} for rest in variances]
        if self.model.regression is not None:
            return [{"joint": a | b} for a, b in zip(self._joints(), variances, strict=True)]
        means, precisions = self.fit.centre.ravel().tolist(), np.ravel(self.fit.precision).tolist()
        return [
            {"joint": {"family": "normal_inverse_gamma", "mu": mu, "precision": precision, **rest}}
            for mu, precision, rest in zip(means, precisions, variances, strict=True)
        ]

    def _joints(self) -> list[dict[str, object]]:
        # The basis only ever adds earlier columns to later ones, so it is triangular too.
        count, width = self.fit.centre.shape
        rows = self.fit.triangle.reshape(count * width, width)
        roots = linalg.lapack.dtrtrs(self._basis, rows.T, trans=1)[0].T.reshape(count, width, width)
        if self.precision is None:
            family, key = "multivariate_normal", "covariance"
            matrices = [covariance.matrix for covariance in self.covariances()]
            roots = roots / self.model.layout.fixed["sigma"]
        else:
            family, key, matrices = "normal_inverse_gamma", "precision", (roots.mT @ roots).tolist()
        levels = self.model.encoding and self.model.encoding.levels
        shared = {"levels": dict(levels)} if levels else {}
        specs: list[dict[str, object]] = [
            {"family": family, "names": self._names, "mu": mu, key: matrix, **shared}
            for mu, matrix in zip((self.fit.centre @ self._basis.T).tolist(), matrices, strict=True)
        ]
        for g in np.flatnonzero(~is_conditioned(roots, _NEEDS_ROOT)):
            specs[g]["root"] = roots[g].tolist()
        return specs

    def prior_shares(self) -> Array:
        """(Σ P Σ)ⱼⱼ / Σⱼⱼ, for prior precision P and posterior covariance Σ."""
        from_prior = self._loadings @ (self.fit.prior_root @ self._inverse).mT
        shares = (_lengths(from_prior) / _lengths(self._loadings)) ** 2
        if self.precision is None or self.prior_precision is None:
            return shares
        return np.column_stack([shares, self.prior_precision.shape / self.precision.shape])

    def points(self, rng: np.random.Generator, count: int, problem: int = 0) -> Array:
        if self.precision is None:
            return self._given(np.full((count, 1), self.model.layout.fixed["sigma"]), rng, problem)
        log_sigma = self.precision.take(problem).raised(-0.5).coordinates(rng, count)
        return np.hstack([self._given(np.exp(log_sigma), rng, problem), log_sigma])

    def _given(self, sigma: Array, rng: np.random.Generator, problem: int) -> Array:
        """One draw of the mean or the coefficients for each row of `sigma`."""
        noise = rng.standard_normal((len(sigma), len(self._names))) @ self._inverse[problem].T
        return self.fit.centre[problem] + sigma * noise

    def quantile_points(self, q: Array, problem: int | Index = 0) -> Array | None:
        if self.model.layout.size != 1:
            return None
        values = self.blocks()[0].law.take(problem).quantile(q)[:, None]
        return values / self._basis if self._names else np.log(values)

    def points_from(self, values_of: Callable[[Law], Array], problem: int = 0) -> Array | None:
        if self.model.regression is not None:
            return None
        if self.precision is None:
            sigma, spreads = np.array(self.model.layout.fixed["sigma"]), []
        else:
            sigma = values_of(self.precision.take([problem]).raised(-0.5))
            spreads = [np.log(sigma)]
        if not self._names:
            return np.hstack(spreads)
        noise = values_of(NormalLaw(np.zeros(1), np.ones(1))) * self._inverse[problem]
        return np.hstack([self.fit.centre[problem] + sigma * noise, *spreads])

    def _locate(self, new: Conditions) -> tuple[Array, Array]:
        """The mean of mu at each new row, and its sd in units of sigma: (rows, problems)."""
        layout = self.model.layout
        design = np.ones((1, 1)) if new.design is None else new.design
        columns = layout.fixed_coordinates()[: design.shape[1]]
        known = design @ columns + (0.0 if new.offset is None else new.offset)
        rows = design[:, layout.free[: len(self._names)]] @ self._basis
        return rows @ self.fit.centre.T + known[:, None], _lengths(rows @ self._inverse).T

    def linear_predictor(self, new: Conditions) -> Law:
        centre, spread = self._locate(new)
        return self._around(centre, spread) if self._names else Certain(centre.ravel())

    def predictive(self, new: Conditions) -> Predictive:
        centre, spread = self._locate(new)
        law = self._around(centre, np.hypot(spread, np.reshape(new.std_error, (-1, 1))))
        if self.model.family.name == "normal":
            return law
        if isinstance(law, NormalLaw):
            return member("lognormal", mu=law.loc, sigma=law.scale)
        return Exponentiated(law)

    def refusal(self, problem: int) -> NoEstimate:
        n, width, regression = self.model.rows.n[problem], len(self._names), self.model.regression
        way_out = "add rows, or give a proper prior"
        if not n:
            return improper("there are no observations", way_out)
        if not self.fit.determined[problem]:
            assert regression is not None
            if len(self.model.rows) < width:
                return improper(f"there are more coefficients ({width}) than rows", way_out)
            names = ", ".join(self._names[i] for i in self._collinear(problem)[:20])
            return improper(f"{names} are collinear", "remove one, or give them a firmer prior")
        if self.fit.overflowed[problem]:
            return NoEstimate(
                "The posterior's precision overflows. Use units in which sigma, `std_errors` and "
                "the prior's spread are not so near 0."
            )
        assert self.precision is not None
        if self.precision.shape[problem] <= 0:
            return improper(f"n = {n:g} leaves nothing to estimate sigma from", way_out)
        cause = "the data is constant" if regression is None else "the predictors fit exactly"
        return improper(cause, "fix sigma, or give the variance a proper prior")

    def _collinear(self, problem: int) -> list[int]:
        regression = self.model.regression
        assert regression is not None
        if regression.collinear.size:
            return regression.collinear.tolist()
        triangle = self.fit.triangle[problem]
        size = np.maximum(_lengths(triangle.T), 1e-300)
        null = np.linalg.svd(triangle / size)[2][-1]
        return np.flatnonzero(np.abs(null) > 1e-7).tolist()


def is_conditioned(triangles: Array, bound: float) -> Mask:
    """Which have a condition number below `bound`, with their columns scaled to one length."""
    if not triangles.size:
        return np.ones(len(triangles), dtype=bool)
    scaled = triangles / _lengths(triangles.mT)[:, None]
    usable = np.isfinite(scaled).all(axis=(1, 2))
    found = usable & (np.array([linalg.lapack.dtrcon(each)[0] for each in scaled]) * bound > 1)
    # LAPACK's quick estimate is in a norm that overstates it for a wide matrix.
    if (doubtful := usable & ~found).any():
        found[doubtful] = np.linalg.cond(scaled[doubtful]) < bound
    return found


def _lengths(rows: Array) -> Array:
    return np.sqrt(np.vecdot(rows, rows))
