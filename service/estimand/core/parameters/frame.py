"""The coordinates that engines work in, and the affine map from them to the parameters'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.numerics.arrays import Array
from estimand.core.parameters.blocks import Coefficients, Simplex
from estimand.core.parameters.layout import Layout, Name


@dataclass(frozen=True)
class Frame:
    """An engine's point u gives every parameter's coordinate: `basis` @ u + `shift`."""

    basis: Array
    shift: Array
    owners: Sequence[int]
    """For each entry of a point, the place of the parameter that it stands for."""

    @cached_property
    def square(self) -> Array:
        """The owners' rows of `basis`, which can be inverted."""
        return self.basis[list(self.owners)]

    def quantity(self, layout: Layout, names: Mapping[str, Name]) -> Quantity:
        places = [at.place for at in names.values()]
        powers = np.array([at.power for at in names.values()])
        return Quantity(
            names=list(names),
            links=[layout.parameters[place].link for place in places],
            matrix=(self.basis[places] * powers[:, None])[:, None],
            shift=(self.shift[places] * powers)[:, None],
        )

    def along(self, weights: Array) -> "Frame":
        """Of the entries of a point that move `weights` @ coordinates, only the last then does."""
        basis, moves = self.basis.copy(), weights @ self.basis
        entry = np.flatnonzero(moves)[-1]
        last = self.owners[entry]
        basis[last, :entry] -= moves[:entry] / weights[last]
        return Frame(basis, self.shift, self.owners)

    def in_coordinates(self, gradients: Array) -> Array:
        """Gradients (B, k) over points, as ones over the parameters' coordinates."""
        found, owners = np.zeros((len(gradients), len(self.basis))), list(self.owners)
        found[:, owners] = np.linalg.solve(self.square.T, gradients.T).T
        return found

    def points(self, coordinates: Array) -> Array:
        """The points (…, k) at which the parameters have these coordinates (…, parameters)."""
        owners = list(self.owners)
        if self._only_selects:
            return coordinates.take(owners, axis=-1).astype(float, copy=False)
        return np.linalg.solve(self.square, coordinates[..., owners, None])[..., 0]

    @cached_property
    def _only_selects(self) -> bool:
        """Each entry of a point is its owner's coordinate."""
        return np.array_equal(self.square, np.eye(len(self.owners)))


def build_frame(layout: Layout, bases: Sequence[Array] = (), counts: Array | None = None) -> Frame:
    """`bases` condition each block of coefficients; `counts` weigh each share of a simplex."""
    basis, shift = np.zeros((len(layout.parameters), layout.size)), layout.fixed_coordinates()
    owners: list[int] = []
    conditioning = iter(bases)
    for block, places in layout.placed:
        free, start = layout.free_among(places), len(owners)
        if isinstance(block, Simplex) and free:
            # The commonest takes what the others leave, so that it is never on a bound.
            commonest = 0 if counts is None else counts[np.subtract(free, places.start)].argmax()
            remainder = free.pop(int(commonest))
            basis[remainder, start : start + len(free)], shift[remainder] = -1.0, layout.room
        if isinstance(block, Coefficients):
            own = np.kron(np.eye(len(block.arguments)), next(conditioning))
            basis[free, start : start + len(free)] = own
        else:
            basis[free, range(start, start + len(free))] = 1.0
        owners += free
    if layout.further_intercepts and owners[0] == 0:
        # Centring the design moves every intercept as it does the first.
        basis[layout.further_intercepts, 1:] += basis[0, 1:]
    basis[layout.cuts] = basis[layout.cuts].cumsum(axis=0)
    return Frame(basis, shift, owners)
