"""Standard coordinates z for a stored belief, defined by the parameters' names and scales.

The parameters, each on its scale, are `centre` + `root` @ z. The root keeps the digits that a
covariance would lose to uncentred predictors. A parameter whose scale has a bound, such as 1/df,
may have a `margin` c: it is then taken as log(distance from the bound + c), which straightens a
skewed likelihood and still reaches the bound. With two bounds it is the difference of two such.
With a `rescaling`, locations are first divided by a power of the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy import linalg, special

from estimand.core.engines.target import Expansion
from estimand.core.errors import Path, unknown_name
from estimand.core.inference.stored.document import (
    Part,
    damaged,
    lower_root,
    packed,
    triangle,
    vector,
    without_blanks,
)
from estimand.core.inference.stored.rescaling import Rescaling
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import LOG, LOGIT, RECIPROCAL, Link
from estimand.core.parameters.layout import Layout

BELIEF: Path = ("fit", "belief")
_SCALES = ((LOG, "log"), (LOGIT, "logit"), (RECIPROCAL, "reciprocal"))
# Of the typical distance from the bound. Less spends the polynomial's terms on the last sliver
# before the bound, and more leaves the far side skewed.
_MARGIN = 0.5


@dataclass(frozen=True)
class NamedChart:
    model: Parameterised
    places: Sequence[int]
    """The parameters that it names: all that are free, but for one share of a simplex."""
    centre: Array
    root: Array
    margins: Array
    """0 where a parameter has none."""
    rescaling: Rescaling | None = None

    @staticmethod
    def at(model: Parameterised, point: Array, spread: Array) -> "NamedChart":
        """Around a point, whose covariance is `spread` @ its transpose."""
        places, frame = list(model.frame.owners), model.frame
        centre, root = frame.square @ point + frame.shift[places], lower_root(frame.square @ spread)
        return NamedChart(model, places, centre, root, np.zeros(len(places)))

    @staticmethod
    def around(
        model: Parameterised, points: Array, weights: Array, like: "NamedChart | None" = None
    ) -> "NamedChart":
        """In which these draws are white. It is an affine map away from the chart it is `like`."""
        if like is None:
            places, size = list(model.frame.owners), model.layout.size
            plain = NamedChart(model, places, np.zeros(size), np.eye(size), np.zeros(size))
            values, (low, high) = plain._scaled(points), plain._bounds
            room = weights @ np.minimum(values - low, high - values)
            margins = np.where(np.isfinite(room), _MARGIN * room, 0.0)
            rescaling = Rescaling.of(model, points, weights, margins)
            like = replace(plain, margins=margins, rescaling=rescaling)
        values = like._scaled(like._rescaled(points))
        centre = weights @ values
        root = lower_root((values - centre).T * np.sqrt(weights))
        return replace(like, centre=centre, root=root)

    @staticmethod
    def read(belief: Part, model: Parameterised) -> "NamedChart":
        entries, size = belief.get("parameters", ()), model.layout.size
        places = _places_of(entries, model.layout)
        centre = vector(belief, "centre", size, BELIEF)
        root = triangle(belief, "root", size, BELIEF)
        if (root.diagonal() < 0).any():
            raise damaged((*BELIEF, "root"), "has a negative number on its diagonal")
        margins = np.array([entry.get("margin", 0.0) for entry in entries])
        chart = NamedChart(model, places, centre, root, margins)
        if "rescaling" not in belief:
            return chart
        return replace(chart, rescaling=chart._read_rescaling(belief["rescaling"]))

    def _read_rescaling(self, part: Part) -> Rescaling:
        path, names = (*BELIEF, "rescaling"), self._axes
        for name in {part["scale"], *part["locations"]} - set(names):
            raise unknown_name(path, "free parameter", name, names)
        origin = self.steps(vector(part, "origin", len(names), path)[None] - self._shift)[0]
        locations, scale = np.isin(names, part["locations"]), names.index(part["scale"])
        margins = dict(zip(self.places, self.margins.tolist(), strict=True))
        margin = margins.get(self.model.frame.owners[scale], 0.0)
        return Rescaling(locations, scale, part["power"], origin, margin)

    def written(self) -> dict[str, Any]:
        parameters = (self.model.layout.parameters[place] for place in self.places)
        entries = [
            without_blanks({"name": p.name, "scale": _scale_of(p.link), "margin": margin or None})
            for p, margin in zip(parameters, self.margins.tolist(), strict=True)
        ]
        written = {"parameters": entries, "centre": self.centre.tolist(), "root": packed(self.root)}
        if (own := self.rescaling) is None:
            return written
        rescaling = {
            "locations": list(compress(self._axes, own.locations)),
            "scale": self._axes[own.scale],
            "power": own.power,
            "origin": (self._basis @ own.origin + self._shift).tolist(),
        }
        return written | {"rescaling": rescaling}

    def to_points(self, z: Array) -> Array:
        """(N, k). A bounded parameter may come out past its bound, by up to its margin."""
        values, at = self.centre + z @ self.root.T, self._warped
        low, high = self._widened_bounds
        between = low + np.where(high < np.inf, high - low, 0.0) * special.expit(values[:, at])
        values[:, at] = np.where(high < np.inf, between, low + np.exp(values[:, at]))
        points = self.steps(values - self._shift)
        return points if self.rescaling is None else self.rescaling.inverse(points)

    def steps(self, moves: Array) -> Array:
        """The moves of a point (N, k) that move the parameters' coordinates by these."""
        return np.linalg.solve(self._basis, moves.T).T

    def to_standard(self, points: Array) -> Array:
        points, (matrix, shift) = self._rescaled(points), self._linear_part
        z, at = points @ matrix.T + shift, self._warped
        if at.size:
            z += (self._warp(points)[0] - self.centre[at]) @ self._inverse[:, at].T
        return z

    def pull_back(self, points: Array, found: Expansion, order: int) -> Expansion:
        """The derivatives at `points` of a function whose derivatives in z were `found`."""
        if not order:
            return found
        inner = self._unwarped(self._rescaled(points), found, order)
        return inner if self.rescaling is None else self.rescaling.pull_back(points, inner, order)

    def _unwarped(self, points: Array, found: Expansion, order: int) -> Expansion:
        matrix, at = self._linear_part[0], self._warped
        rows, inverse = self._basis[at], self._inverse[:, at]
        _, first, second = self._warp(points)
        along = found.gradient @ inverse
        gradient = found.gradient @ matrix + (along * first) @ rows
        if order == 1:
            return Expansion(found.value, gradient)
        jacobian = matrix + (inverse * first[:, None]) @ rows
        own = (rows.T * (along * second)[:, None]) @ rows
        return Expansion(found.value, gradient, jacobian.mT @ found.hessian @ jacobian + own)

    def push_forward(self, points: Array, gradients: Array) -> Array:
        """Gradients in z, from those at `points`."""
        points = self._rescaled(points)
        if self.rescaling is not None:
            known = Expansion(np.zeros(len(points)), gradients)
            gradients = self.rescaling.inverse.pull_back(points, known, 1).gradient
        scaled = np.linalg.solve(self._basis.T, gradients.T).T
        scaled[:, self._warped] /= self._warp(points)[1]
        return scaled @ self.root

    def _rescaled(self, points: Array) -> Array:
        return points if self.rescaling is None else self.rescaling(points)

    @property
    def _axes(self) -> list[str]:
        return [parameter.name for parameter in self.model.owners]

    @cached_property
    def _basis(self) -> Array:
        return self.model.frame.basis[list(self.places)]

    @cached_property
    def _shift(self) -> Array:
        return self.model.frame.shift[list(self.places)]

    @cached_property
    def _inverse(self) -> Array:
        return linalg.solve_triangular(self.root, np.eye(len(self.root)), lower=True)

    @cached_property
    def _linear_part(self) -> tuple[Array, Array]:
        """Multiplied out once, so that large terms cancel here and not at every point."""
        plain = self.margins == 0
        inverse = self._inverse[:, plain]
        return inverse @ self._basis[plain], inverse @ (self._shift - self.centre)[plain]

    @cached_property
    def _warped(self) -> Index:
        return np.flatnonzero(self.margins)

    @cached_property
    def _bounds(self) -> Array:
        parameters = self.model.layout.parameters
        return np.reshape([parameters[place].link.bounds for place in self.places], (-1, 2)).T

    @cached_property
    def _widened_bounds(self) -> Array:
        return (self._bounds + np.outer([-1, 1], self.margins))[:, self._warped]

    def _warp(self, points: Array) -> tuple[Array, Array, Array]:
        """The parameters that have margins, with the warp's first and second derivatives."""
        at, (low, high) = self._warped, self._widened_bounds
        values = points @ self._basis[at].T + self._shift[at]
        above, below = values - low, high - values
        warped = np.log(above) - np.log(np.where(high < np.inf, below, 1.0))
        return warped, 1 / above + 1 / below, below**-2.0 - above**-2.0

    def _scaled(self, points: Array) -> Array:
        values = points @ self._basis.T + self._shift
        values[:, self._warped] = self._warp(points)[0]
        return values


def _scale_of(link: Link) -> str:
    return next((name for known, name in _SCALES if link is known), "identity")


def _places_of(entries: Sequence[Part], layout: Layout) -> list[int]:
    path, free = (*BELIEF, "parameters"), {layout.parameters[p].name: p for p in layout.free}
    for i, entry in enumerate(entries):
        if entry["name"] not in free:
            raise unknown_name((*path, i, "name"), "free parameter", entry["name"], free)
        link = layout.parameters[free[entry["name"]]].link
        if entry["scale"] != _scale_of(link):
            raise damaged((*path, i, "scale"), f"must be {_scale_of(link)}")
        if "margin" in entry and link.bounds[0] == -np.inf:
            raise damaged((*path, i, "margin"), "is only for a parameter with a bound")
    places = [free[entry["name"]] for entry in entries]
    left_out = set(layout.free) - set(places)
    if not len(set(places)) == len(places) == layout.size or not left_out <= set(layout.shares):
        raise damaged(path, f"must name each of the model's {layout.size} free parameters once")
    return places
