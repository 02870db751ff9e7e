"""Zellner's prior on an equation's slopes, which is their default.

The slopes are normal with covariance scale² C⁻¹, where C is the covariance of their columns. So
the prior sees only how much the linear predictor varies over the rows, and never its level.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from estimand.core.design.whitening import Whitening
from estimand.core.errors import InvalidRequest, Path
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.blocks import Coefficients
from estimand.core.parameters.layout import Layout
from estimand.core.priors.catalogue import ZELLNER, check_fields
from estimand.core.priors.joint import JointPrior
from estimand.core.problem import PriorSpec

# The prior's least idea of the sd of the linear predictor, in the link's units. Rows one sd either
# side of the middle then differ by 4, which takes a chance from 12% to 88%.
_LEAST_SPREAD = 2.0


@dataclass(frozen=True, slots=True)
class Scaling:
    """What an equation's rows say about the size of its slopes."""

    whiten: Callable[[Index, bool], Whitening]
    """For these columns, given whether the equation has a free intercept."""
    unit: float | None
    """A large change in the linear predictor; None where slopes are flat by default."""
    means: Callable[[], Array]
    """Of all its columns."""


@dataclass(frozen=True, slots=True)
class SlopePrior:
    """`root` @ the coefficients at `places` are independent normal(0, `scale`)."""

    key: str
    equation: int
    places: Sequence[int]
    root: Array
    log_determinant: float
    scale: float
    is_default: bool
    jeffreys: float = 0.0
    """The power of the information's determinant that multiplies it."""
    tilt: Array | None = None
    """That factor as a linear term in the parameters' coordinates, once a mode has been found."""
    widenings: Array | None = None
    """In a stack, what multiplies `scale` for each problem. `tilt` then has a row for each too."""

    def for_problems(self, problems: Index) -> "SlopePrior":
        chosen = problems[0] if len(problems) == 1 else problems
        found = self if self.tilt is None else replace(self, tilt=self.tilt[chosen])
        if self.widenings is None:
            return found
        return replace(found, widenings=None).widened(self.widenings[problems])

    def widened(self, factors: Array) -> "SlopePrior":
        """By a factor for each problem."""
        if len(factors) > 1:
            return replace(self, widenings=factors)
        return replace(self, scale=self.scale * factors.item())

    @property
    def spec(self) -> PriorSpec:
        spec = {"family": ZELLNER.name, "scale": self.scale}
        return spec | {"jeffreys": self.jeffreys} if self.jeffreys else spec

    @property
    def n_flat(self) -> int:
        """How many directions stand in for intercepts, and are left flat as those would be."""
        return len(self.places) - len(self.root)

    def as_joint(self) -> JointPrior:
        log_determinant = self.log_determinant - len(self.root) * np.log(self.scale)
        centre = np.zeros(len(self.places))
        return JointPrior(self.spec, self.places, centre, self.root / self.scale, log_determinant)


def read_slope_prior(
    spec: PriorSpec | None,
    layout: Layout,
    equation: int,
    places: Sequence[int],
    scaling: Scaling | None,
) -> SlopePrior | None:
    """For the slopes at `places`: the caller's `spec`, or else the default, if there is one."""
    key = layout.parameters[places[0]].prior_key or ""
    if spec is not None:
        _check(spec, ("prior", key), has_rows=scaling is not None)
    if scaling is None or (spec is None and scaling.unit is None):
        return None
    block, own = layout.coefficient_blocks[equation]
    has_intercept = any(layout.parameters[p].role == "intercept" for p in layout.free_among(own))
    root, log_determinant = _root(block, np.subtract(places, own.start), has_intercept, scaling)
    # The directions of one set of slopes share the variance of its linear predictor.
    directions = max(len(root) / len(block.arguments), 1)
    scale = spec["scale"] if spec else _LEAST_SPREAD * (scaling.unit or 1.0) / directions**0.5
    power = spec.get("jeffreys", 0.0) if spec else 0.0
    return SlopePrior(key, equation, places, root, log_determinant, float(scale), not spec, power)


def _check(spec: PriorSpec, path: Path, has_rows: bool) -> None:
    check_fields(ZELLNER, spec, path)
    if not isinstance(spec["scale"], float | int) or spec["scale"] <= 0:
        raise InvalidRequest((*path, "scale"), "must be a number greater than 0")
    if not 0 <= spec.get("jeffreys", 0.0) <= 1:
        raise InvalidRequest((*path, "jeffreys"), "must be from 0 to 1; Jeffreys's own is 0.5")
    if not has_rows:
        message = "takes its shape from the predictors; send rows, or choose another prior"
        raise InvalidRequest(path, message)


def _root(
    block: Coefficients, chosen: Index, has_intercept: bool, scaling: Scaling
) -> tuple[Array, float]:
    """For the `chosen` coefficients of a block, with its log determinant.

    Softmax's K − 1 sets are contrasts with the first label. The precision 2 (I − 1 / K) across
    them gives the contrast between any two labels the same prior, whichever comes first.
    """
    sets, (labels, columns) = len(block.arguments), np.divmod(chosen, block.width)
    used = np.unique(columns)
    whitening = scaling.whiten(used, has_intercept)
    if sets == 1:
        return whitening.root, whitening.log_determinant
    across = np.linalg.cholesky(2 * (np.eye(sets) - 1 / (sets + 1))).T
    root = np.kron(across, whitening.root)[:, labels * len(used) + np.searchsorted(used, columns)]
    if len(root) > len(chosen):
        # Some labels' slopes have priors of their own; these are taken given that those are 0.
        root = linalg.qr(root, mode="economic")[1]
    return root, float(np.linalg.slogdet(root)[1]) if len(root) == len(chosen) else 0.0
