"""The random effects at a maximum, stored, so that a fit scores known levels as it did at first.

This part alone grows with the rows: each effect keeps its mode, and how every parameter moves it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.multilevel.effects import EffectsBelief, FactorBelief
from estimand.core.inference.multilevel.reml import Satterthwaite
from estimand.core.inference.stored.chart import BELIEF
from estimand.core.inference.stored.document import Part, damaged, vector, without_blanks
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

_PATH = (*BELIEF, "effects")
_MATRICES = ("root", "covariance", "cautious", "covariance_errors")


def write_modes(model: Model, belief: EffectsBelief) -> dict[str, Any]:
    """Errors are of the parameters' own coordinates, which do not depend on the rows' frame."""
    arrays = {
        "errors": model.frame.square @ belief.errors,
        "changes": belief.satterthwaite.changes,
        "modes": belief.modes,
        "mode_errors": belief.mode_errors,
        "given_rest": _entries(belief.given_rest),
        "on_rest": _entries(belief.on_rest),
        "rest_covariance": belief.rest_covariance,
    }
    factors = [
        {"labels": list(own.labels), "start": own.start}
        | {name: getattr(own, name).ravel().tolist() for name in _MATRICES}
        for own in belief.populations
    ]
    dofs = {"most_dof": belief.satterthwaite.most, "residual_dof": belief.residual_dof}
    written = {name: own.ravel().tolist() for name, own in arrays.items()}
    finite = {name: dof for name, dof in dofs.items() if dof < np.inf}
    count = sum(own.size for own in arrays.values())
    model.problem.limits.check("max_answer_values", count, "numbers in the stored effects")
    return without_blanks({"factors": factors, **written, **finite})


def parameter_dof(fit: Fit) -> list[float]:
    """For `derived`: Satterthwaite's for a coefficient, and its levels less one for a factor's."""
    model, belief = fit.model, fit.effects
    dof = np.fmin(belief.satterthwaite.dof(model.frame.basis), model.rows.n[0])
    for (_, places), own in zip(model.layout.effect_blocks, belief.populations, strict=True):
        dof[places] = max(len(own.labels) - 1, 1)
    return dof[list(model.frame.owners)].tolist()


@dataclass(frozen=True)
class FitWithModes(Fit):
    stored: EffectsBelief = field(kw_only=True)

    @cached_property
    def effects(self) -> EffectsBelief:
        return self.stored


def read_modes(belief: Part, model: Model, point: Array) -> EffectsBelief:
    part, layout, size = belief.get("effects", {}), model.layout, model.layout.size
    if len(part.get("factors", ())) != len(layout.effect_blocks):
        raise damaged((*_PATH, "factors"), "must have an entry for each factor of `random`")
    pairs = zip(layout.effect_blocks, part["factors"], strict=True)
    populations = [_population(own, len(block.effects), size) for (block, _), own in pairs]
    sizes = [len(own.labels) * len(own.root) for own in populations]
    total, rest = sum(sizes), sum(sizes) - max(sizes)
    if any(own.start + count > total for own, count in zip(populations, sizes, strict=True)):
        raise damaged((*_PATH, "factors"), "start past the last effect")
    width = len(layout.free_among(layout.coefficient_blocks[0][1]))
    changes = _array(part, "changes", size - width, width, width)
    errors = np.linalg.solve(model.frame.square, _array(part, "errors", size, size))
    return EffectsBelief(
        populations,
        point,
        errors,
        Satterthwaite(errors[:width, :width], changes, part.get("most_dof", np.inf)),
        _array(part, "modes", total),
        _array(part, "mode_errors", total, size),
        _matrix(part, "given_rest", max(sizes), max(sizes)),
        _matrix(part, "on_rest", total, rest),
        _array(part, "rest_covariance", rest, rest),
        part.get("residual_dof", np.inf),
    )


def _population(part: Part, width: int, size: int) -> FactorBelief:
    root, covariance, cautious = (_array(part, name, width, width) for name in _MATRICES[:3])
    if not (part["labels"] and (root.diagonal() > 0).all()):
        raise damaged((*_PATH, "factors"), "must each have labels, and a positive root")
    errors = _array(part, "covariance_errors", width, width, size)
    return FactorBelief(part["labels"], np.triu(root), part["start"], covariance, cautious, errors)


def _array(part: Part, key: str, *shape: int) -> Array:
    return vector(part, key, int(np.prod(shape)), _PATH).reshape(shape)


def _entries(matrix: Any) -> Array:
    """Of a sparse matrix: the rows, the columns and the values."""
    entries = matrix.tocoo()
    return np.array([entries.row, entries.col, entries.data])


def _matrix(part: Part, key: str, *shape: int) -> Any:
    entries = _array(part, key, 3, len(part.get(key, ())) // 3)
    if not ((entries[:2] >= 0) & (shape > entries[:2].T).T).all():
        raise damaged((*_PATH, key), "has an entry outside the matrix")
    return sparse.csr_array((entries[2], tuple(entries[:2].astype(np.intp))), shape=shape)
