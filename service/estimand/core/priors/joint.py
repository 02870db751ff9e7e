"""Priors over several parameters at once, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from estimand.core.design.encoding import Encoding
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.parameter import FLAT
from estimand.core.numerics.arrays import Array
from estimand.core.parameters.layout import Layout
from estimand.core.priors.catalogue import DIRICHLET, MULTIVARIATE_NORMAL, NORMAL_INVERSE_GAMMA
from estimand.core.problem import PriorSpec

_PATH: Path = ("prior", "joint")


@dataclass(frozen=True, slots=True)
class JointPrior:
    """Free coefficients (or `mu`) ~ normal(`mean`, v (RᵀR)⁻¹) for R = `root`, in the model's order.

    For `multivariate_normal` v is 1. For `normal_inverse_gamma` it is the family's variance, which
    is inverse_gamma(`shape`, `scale`). A root with fewer rows than columns leaves the rest flat.
    """

    spec: PriorSpec
    places: Sequence[int]
    mean: Array
    root: Array
    log_determinant: float
    """log |R|, over the directions that are not flat."""
    variance_place: int | None = None
    shape: float = 0.0
    scale: float = 0.0

    @property
    def proper(self) -> bool:
        has_variance = self.variance_place is None or (self.shape > 0 and self.scale > 0)
        return has_variance and len(self.root) == len(self.places)


@dataclass(frozen=True, slots=True)
class DirichletPrior:
    spec: PriorSpec
    places: Sequence[int]
    """Of the free shares."""
    alpha: Array
    """One for each of those."""
    is_default: bool = False

    @property
    def proper(self) -> bool:
        return bool((self.alpha > 0).all())


def read_dirichlet(spec: PriorSpec, key: str, layout: Layout) -> DirichletPrior:
    path, places = ("prior", key), layout.free_among(layout.shares)
    if spec["family"] not in (DIRICHLET.name, FLAT["family"]):
        raise InvalidRequest(
            (*path, "family"), f"{key} adds up to 1, so it takes a dirichlet prior"
        )
    labels = [layout.parameters[place].label or "" for place in places]
    alpha, path_of_alpha = spec.get("alpha", 1.0), (*path, "alpha")
    if isinstance(alpha, dict):
        for label in alpha.keys() - labels:
            raise unknown_name((*path_of_alpha, label), "label", label, labels)
        for label in labels:
            if label not in alpha:
                raise InvalidRequest(path_of_alpha, f"has no entry for {label!r}; add one")
            if alpha[label] < 0:
                raise InvalidRequest((*path_of_alpha, label), "must be 0 or more")
        return DirichletPrior(
            spec, places, np.array([alpha[label] for label in labels], dtype=float)
        )
    if alpha < 0:
        raise InvalidRequest(path_of_alpha, "must be 0 or more")
    return DirichletPrior(
        {"family": DIRICHLET.name, "alpha": alpha}, places, np.full(len(labels), alpha * 1.0)
    )


def read_joint(spec: PriorSpec, layout: Layout) -> JointPrior:
    kinds = {kind.name: kind for kind in (MULTIVARIATE_NORMAL, NORMAL_INVERSE_GAMMA)}
    if (kind := kinds.get(spec["family"])) is None:
        raise InvalidRequest((*_PATH, "family"), f"must be {' or '.join(kinds)}")
    for key in kind.required:
        if key not in spec:
            raise InvalidRequest((*_PATH, key), f"is required by {kind.name}")
    places = layout.with_role("mean", "intercept", "slope")
    if not places:
        raise InvalidRequest(_PATH, "needs free coefficients, or the free mu of a normal family")
    if len(layout.coefficient_blocks) > 1 and isinstance(spec["mu"], list):
        # Beside `equations`, it may cover the main equation alone.
        main = [place for place in places if place in layout.coefficient_blocks[0][1]]
        places = main if len(spec["mu"]) == len(main) > 0 else places
    names = [layout.parameters[place].name for place in places]
    if layout.encoding is not None and layout.encoding.levels:
        _check_levels(spec, layout.encoding)
        spec = {**spec, "levels": dict(layout.encoding.levels)}
    order = _order(spec.get("names"), names)
    mean = _array(spec, "mu", (len(names),))[order]
    key = "covariance" if kind is MULTIVARIATE_NORMAL else "precision"
    matrix = _array(spec, key, (len(names), len(names)))[np.ix_(order, order)]
    if "root" in spec:
        root = _array(spec, "root", matrix.shape)[:, order]
        log_determinant = _check_root(root, matrix, key)
    else:
        root, log_determinant = _root(matrix, key)
        if key == "covariance":
            if len(root) < len(names):
                raise InvalidRequest((*_PATH, key), "must be positive definite")
            root, log_determinant = np.linalg.inv(root).T, -log_determinant
    if layout.coefficient_blocks:
        spec = {**spec, "names": spec.get("names") or names}
    if kind is MULTIVARIATE_NORMAL:
        return JointPrior(spec, places, mean, root, log_determinant)
    if not (sds := layout.with_role("sd")):
        message = "normal_inverse_gamma needs a normal or lognormal family whose sigma is free"
        raise InvalidRequest((*_PATH, "family"), f"{message}; use multivariate_normal")
    for key in ("shape", "scale"):
        if spec[key] < 0:
            raise InvalidRequest((*_PATH, key), "must be 0 or more")
    return JointPrior(
        spec, places, mean, root, log_determinant, sds[0], spec["shape"], spec["scale"]
    )


def _check_levels(spec: PriorSpec, encoding: Encoding) -> None:
    """`names` leave out each reference level, so they would match under another one in silence."""
    stored = spec.get("levels", {})
    for name, levels in encoding.levels.items():
        if name in stored and set(stored[name]) != set(levels):
            message = f"differ from the request's `levels` of {name!r}; leave those out"
            raise InvalidRequest((*_PATH, "levels", name), message)
        is_spelled_out = name == encoding.saturated
        if name in encoding.inferred and "names" in spec and not is_spelled_out:
            message = (
                f"does not say which level of {name!r} was the reference; "
                "send the `levels` of the result that it came from"
            )
            raise InvalidRequest(_PATH, message)


def _order(given: Sequence[str] | None, names: list[str]) -> list[int]:
    """For each of the model's names, its place in the caller's vectors."""
    if given is None:
        return list(range(len(names)))
    place = {name: i for i, name in enumerate(given)}
    for name in place.keys() - names:
        raise unknown_name((*_PATH, "names", place[name]), "coefficient", name, names)
    if len(given) != len(names) or len(place) != len(names):
        absent = next((f"; {name} is missing" for name in names if name not in place), "")
        raise InvalidRequest((*_PATH, "names"), f"must list each free coefficient once{absent}")
    return [place[name] for name in names]


def _array(spec: PriorSpec, key: str, shape: tuple[int, ...]) -> Array:
    value: Any = spec[key]
    try:
        array = np.array(value, dtype=float)
    except ValueError:
        array = np.empty(0)
    if array.shape != shape and not (array.size == 1 == shape[0]):
        size = " × ".join(map(str, shape))
        raise InvalidRequest((*_PATH, key), f"must have {size} entries, one for each coefficient")
    return array.reshape(shape)


def _check_root(root: Array, matrix: Array, key: str) -> float:
    """log |R| of a stored root, which keeps digits that the matrix beside it has lost."""
    sign, log_determinant = np.linalg.slogdet(root)
    factor = np.linalg.inv(root).T if sign and key == "covariance" else root
    size = np.sqrt(np.abs(matrix.diagonal()))
    if not (sign and (np.abs(factor.T @ factor - matrix) <= 1e-6 * np.outer(size, size)).all()):
        raise InvalidRequest(
            (*_PATH, "root"), f"is not a root of `{key}`; if that was edited, remove it"
        )
    return float(log_determinant)


def _root(matrix: Array, key: str) -> tuple[Array, float]:
    """R with RᵀR = matrix, and one row for each direction in which that is not 0."""
    size = np.sqrt(np.abs(matrix.diagonal()))
    size = np.where(size > 0, size, 1.0)
    scaled = matrix / np.outer(size, size)
    if np.abs(scaled - scaled.T).max() > 1e-8:
        raise InvalidRequest((*_PATH, key), "must be symmetric")
    try:
        root = np.linalg.cholesky(scaled).T * size
        return root, float(np.log(root.diagonal()).sum())
    except np.linalg.LinAlgError:
        values, vectors = linalg.eigh(scaled)
    if values[0] < -1e-10:
        raise InvalidRequest((*_PATH, key), "must not be negative in any direction")
    kept = values > 1e-14
    root = np.sqrt(values[kept])[:, None] * vectors.T[kept] * size
    return root, float(np.linalg.slogdet(root @ root.T)[1] / 2)
