"""Priors on the covariance of a factor's random effects, and their defaults.

By default an effect's sd is half Student t. Correlated effects take that on orthonormal columns,
with a uniform correlation matrix there, so that no predictor's origin, unit or place matters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from estimand.core.engines.target import Expansion
from estimand.core.errors import InvalidRequest
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.jets import Jet
from estimand.core.parameters.covariance import RandomEffects
from estimand.core.parameters.frame import Frame
from estimand.core.parameters.layout import Layout
from estimand.core.priors.catalogue import LKJ, WHITENED_HALF_T, PriorKind, check_fields
from estimand.core.problem import Priors, PriorSpec

# The fewest that leave an sd, and so the intercept, a posterior variance with only two levels.
_DF = 3.0
# In the link's units, or in sds of the outcome. Levels one sd either side of the middle then
# differ by 5, which takes a chance from 8% to 92%.
_SCALE = 2.5


@dataclass(frozen=True, slots=True)
class EffectScales:
    """What the rows say about the size of random effects."""

    roots: Sequence[Array]
    """For each factor, the R that carries its effects onto orthonormal columns."""
    unit: float
    """A large change in the linear predictor."""

    @staticmethod
    def unknown(layout: Layout) -> "EffectScales":
        """For a stored fit, which has no rows and never evaluates its prior."""
        return EffectScales([np.eye(len(block.effects)) for block, _ in layout.effect_blocks], 1.0)


@dataclass(frozen=True, slots=True)
class Lkj:
    """det(correlation matrix)^(`eta` − 1) (Lewandowski, Kurowicka and Joe, 2009).

    A vine's partial correlations are then independent: given i of q effects, one is
    beta(b, b) on (−1, 1), for b = `eta` + (q − 2 − i) / 2.
    """

    key: str
    places: Sequence[int]
    spare: Array
    """q − 2 − i, for each."""
    eta: float
    is_default: bool

    @staticmethod
    def of(block: RandomEffects, at: range, places: Sequence[int], eta: float | None) -> "Lkj":
        """On some `places` of the block that lies `at` these. It is uniform by default."""
        width = len(block.effects)
        given = np.array([block.pairs[place - at.start - width][0] for place in places])
        return Lkj(f"{block.name}.cor", places, width - 2 - given, eta or 1.0, eta is None)

    @property
    def spec(self) -> PriorSpec:
        return {"family": LKJ.name, "eta": self.eta}

    def density(self, frame: Frame, jacobian: bool) -> "SymmetricBetas":
        """Over the correlation matrix or, with `jacobian`, over the partial correlations."""
        shapes = self.eta + self.spare / 2
        constant = -special.betaln(0.5, shapes).sum()
        powers = shapes - 1 if jacobian else np.full(len(shapes), self.eta - 1)
        matrix = frame.basis[list(self.places)]
        return SymmetricBetas(matrix[powers != 0], powers[powers != 0], float(constant))


@dataclass(frozen=True, slots=True)
class SymmetricBetas:
    """Σ power × log(1 − p²), for p = `matrix` @ point."""

    matrix: Array
    powers: Array
    constant: float

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        p = points @ self.matrix.T
        left = 1 - p * p
        value = self.constant + np.log(left) @ self.powers
        value[~(value < np.inf)] = -np.inf
        if not order:
            return Expansion(value)
        gradient = (-2 * self.powers * p / left) @ self.matrix
        if order < 2:
            return Expansion(value, gradient)
        second = -2 * self.powers * (1 + p * p) / left**2
        return Expansion(value, gradient, (self.matrix.T * second[:, None]) @ self.matrix)


@dataclass(frozen=True, slots=True)
class WhitenedHalfT:
    """`root` @ a level's effects have half Student t sds, and a uniform correlation matrix."""

    block: RandomEffects
    places: range
    root: Array
    df: float
    scale: float
    is_default: bool

    @property
    def key(self) -> str:
        return f"{self.block.name}.cov"

    @property
    def spec(self) -> PriorSpec:
        return {"family": WHITENED_HALF_T.name, "df": self.df, "scale": self.scale}

    def density(self, frame: Frame, jacobian: bool) -> "HalfTs":
        """Always over the whitened sds and correlations, where samplers work too.

        Over the caller's own, its mode would move with a predictor's origin.
        """
        return HalfTs(self, frame.basis[self.places])

    def unwhitened(self) -> list["EffectPrior"]:
        """The same prior, for parameters that are themselves those of the whitened effects."""
        width = len(self.root)
        uniform = Lkj.of(self.block, self.places, self.places[width:], None)
        return [replace(self, root=np.eye(width)), uniform]


@dataclass(frozen=True, slots=True)
class HalfTs:
    """−(df + 1) / 2 × Σ log(1 + v / (df scale²)), over the whitened variances v."""

    prior: WhitenedHalfT
    matrix: Array
    """The block's parameters are this @ point."""

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        prior, width = self.prior, len(self.prior.root)
        power, spread = (prior.df + 1) / 2, prior.df * prior.scale**2
        own = np.eye(len(self.matrix), len(self.matrix) * (order > 0))
        entries = prior.block.covariance(Jet.affine(points @ self.matrix.T, own))
        loadings = np.array(
            [prior.root[:, i] * prior.root[:, j] * (1 + (i != j)) for i, j in entries]
        )

        def of_variances(part: str) -> Array:
            return np.tensordot(loadings, [getattr(jet, part) for jet in entries.values()], (0, 0))

        totals = spread + np.maximum(of_variances("value"), 0)
        constant = math.log(2) - special.betaln(0.5, prior.df / 2) - math.log(spread) / 2
        value = width * constant - power * np.log(totals / spread).sum(axis=0)
        value[~(value < np.inf)] = -np.inf
        if not order:
            return Expansion(value)
        slopes = of_variances("gradient") / totals[..., None]
        gradient = -power * slopes.sum(axis=0) @ self.matrix
        if order < 2:
            return Expansion(value, gradient)
        second = of_variances("hessian") / totals[..., None, None]
        second -= slopes[..., None] * slopes[..., None, :]
        return Expansion(value, gradient, -power * self.matrix.T @ second.sum(axis=0) @ self.matrix)


EffectPrior = Lkj | WhitenedHalfT


def read_effect_priors(given: Priors, layout: Layout, scales: EffectScales) -> list[EffectPrior]:
    """Those that cover several parameters of a factor at once: the caller's, or defaults."""
    found: list[EffectPrior] = []
    for (block, at), root in zip(layout.effect_blocks, scales.roots, strict=True):
        if not block.pairs:
            continue
        symmetric = _symmetric_root(root, block.encoding.intercept)
        own = {p: {layout.parameters[p].name, layout.parameters[p].prior_key} for p in at}
        taken = [p for p in at if own[p] & {*given, *layout.fixed}]
        whole, correlations = f"{block.name}.cov", f"{block.name}.cor"
        if whole in given:
            df, scale = _positive_fields(WHITENED_HALF_T, given[whole], whole)
            if taken:
                name = layout.parameters[taken[0]].name
                message = f"covers {name}, which is fixed or has another prior; keep one"
                raise InvalidRequest(("prior", whole), message)
            found.append(WhitenedHalfT(block, at, symmetric, df, scale, False))
        elif not taken:
            found.append(WhitenedHalfT(block, at, symmetric, _DF, _SCALE * scales.unit, True))
        elif (spec := given.get(correlations)) is None or spec["family"] == LKJ.name:
            eta = None if spec is None else _positive_fields(LKJ, spec, correlations)[0]
            free = layout.free_among(at[len(root) :])
            if places := [p for p in free if layout.parameters[p].name not in given]:
                found.append(Lkj.of(block, at, places, eta))
    return found


def _symmetric_root(root: Array, has_intercept: bool) -> Array:
    """With the slopes whitened by the symmetric root of their correlations (Löwdin, 1950).

    A triangular root treats each slope by its place, so their order would change the prior.
    """
    found, slopes = root.copy(), slice(int(has_intercept), None)
    sizes = np.hypot.reduce(root[slopes, slopes], axis=0, initial=0)  # squares could underflow
    found[slopes, slopes] = linalg.polar(root[slopes, slopes] / sizes)[1] * sizes
    return found


def default_sd_priors(layout: Layout, scales: EffectScales) -> dict[str, PriorSpec]:
    """By name, for sds that no `WhitenedHalfT` covers. A slope's is in its predictor's units."""
    found = {}
    for (block, _), root in zip(layout.effect_blocks, scales.roots, strict=True):
        # Correlated effects can offset each other, as they must far from a predictor's origin.
        sizes = np.linalg.norm(np.linalg.inv(root), axis=1)
        sizes = sizes if block.pairs else 1 / np.linalg.norm(root, axis=0)
        for parameter, size in zip(block.parameters, sizes.tolist(), strict=False):
            scale = _SCALE * scales.unit * size
            found[parameter.name] = {"family": "half_student_t", "df": _DF, "scale": scale}
    return found


def _positive_fields(kind: PriorKind, spec: PriorSpec, key: str) -> list[float]:
    if spec["family"] != kind.name:
        raise InvalidRequest(("prior", key, "family"), f"must be {kind.name}")
    check_fields(kind, spec, ("prior", key))
    for name in kind.required:
        if not isinstance(spec[name], float | int) or spec[name] <= 0:
            raise InvalidRequest(("prior", key, name), "must be a number greater than 0")
    return [float(spec[name]) for name in kind.required]
