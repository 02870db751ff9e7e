"""The rows' arguments as linear functions of a point, as they are and with a predictor changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.design.columns import TermColumns, assemble, dense
from estimand.core.design.encoding import Encoding
from estimand.core.design.matrix import Design
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import Column, Labels

_PATH = ("predictors",)
_ONES = Design(np.ones((1, 1)))


@dataclass(frozen=True, slots=True)
class Addend:
    """Z @ `affine_maps` @ (point, 1), added to one argument. A Z of one row stands for all."""

    argument: int
    design: Design
    affine_maps: Array
    """(columns, k + 1)."""

    @property
    def _is_shared(self) -> bool:
        return self.design.columns.shape[1] == 1

    def take(self, rows: Index | slice) -> "Addend":
        return self if self._is_shared else replace(self, design=self.design.take(rows))

    def times(self, factor: float) -> "Addend":
        return replace(self, affine_maps=factor * self.affine_maps)

    def at(self, points: Array) -> Array:
        """(B, k) to (B, rows), or to (B, 1)."""
        return self.design.predict(points @ self.affine_maps[:, :-1].T + self.affine_maps[:, -1])

    def summed(self, weights: Array) -> Array:
        """Σ weight × the row's affine map: (B, rows) to (B, k + 1)."""
        weights = weights.sum(axis=1, keepdims=True) if self._is_shared else weights
        return self.design.transposed_times(weights) @ self.affine_maps

    def jacobian(self) -> Array:
        """(rows, k), or (1, k)."""
        return self.design.predict(self.affine_maps[:, :-1].T).T


@dataclass(frozen=True, slots=True)
class _Equation:
    encoding: Encoding
    affine_maps: Mapping[int, Array]
    """For each argument that it feeds, its columns' coefficients: (columns, k + 1)."""


class Scenarios:
    """Of a model with one problem.

    With `random_effects`, the family's arguments are followed by one for each parameter of
    `random`: the row's column times an sd, or else a correlation.
    """

    def __init__(self, model: Model, random_effects: bool) -> None:
        self._model, frame = model, model.frame
        self._affine_maps = np.column_stack([frame.basis, frame.shift])
        self._equations = []
        for block, places in model.layout.coefficient_blocks:
            sets = self._affine_maps[places].reshape(len(block.arguments), block.width, -1)
            affine_maps = dict(zip(block.arguments, sets, strict=True))
            self._equations.append(_Equation(block.encoding, affine_maps))
        self.observed = list(self._of_family())
        self.n_arguments = len(model.arguments.matrix)
        if random_effects:
            self._add_random_effects()

    def removing(self, name: str) -> list[Addend]:
        """Takes away every term that has this predictor."""
        return [
            each.times(-1) for each in self._terms_with(name, self._model.rows.predictors[name])
        ]

    def setting(self, name: str, value: str | float) -> list[Addend]:
        """Puts those terms back, with the predictor at one level or number in every row."""
        if isinstance(value, str):
            return self._terms_with(name, Labels(np.zeros(1, np.intp), (value,)))
        return self._terms_with(name, np.array([value]))

    def slope_in(self, name: str, x: Array) -> list[Addend]:
        """The arguments' derivatives in a number: a term with xᵐ gives m xᵐ⁻¹."""
        found: list[Addend] = []
        for equation in self._equations:
            for term, at, own in self._columns(equation, name, np.ones(1)):
                if (power := term.count(name)) > 1 and own.values is not None:
                    own = own._replace(values=power * x ** (power - 1) * own.values)
                found += _addends(equation, at, own)
        return found

    def _terms_with(self, name: str, column: Column) -> list[Addend]:
        return [
            addend
            for equation in self._equations
            for _, at, own in self._columns(equation, name, column)
            for addend in _addends(equation, at, own)
        ]

    def _columns(
        self, equation: _Equation, name: str, column: Column
    ) -> Iterator[tuple[tuple[str, ...], int, TermColumns]]:
        """Each term that has the predictor, the place of its first column, and its columns."""
        encoding, predictors = equation.encoding, {**self._model.rows.predictors, name: column}
        start = int(encoding.intercept)
        for term in encoding.terms:
            if name in term:
                levels = {each: encoding.levels[each] for each in term if each in encoding.levels}
                alone = replace(encoding, intercept=False, terms=(term,), levels=levels)
                yield term, start, alone.columns(predictors, _PATH)[0]
            start += encoding.width(term)

    def _of_family(self) -> Iterator[Addend]:
        model, arguments = self._model, self._model.arguments
        axes = np.eye(model.layout.size + 1)
        for argument, affine_map in enumerate(np.column_stack([arguments.matrix, arguments.shift])):
            yield Addend(argument, _ONES, affine_map[None])
        for own in arguments.regressions:
            assert own.design is not None
            yield Addend(own.argument, model.regressions[own.design].design, axes[own.inputs])
        equations = zip(model.layout.coefficient_blocks, model.regressions, strict=True)
        offsets = [(block.arguments[0], own.offset) for (block, _), own in equations]
        for argument, offset in [(0, model.rows.offset), *offsets]:
            if offset is not None:
                yield Addend(argument, Design(offset), axes[-1:])

    def _add_random_effects(self) -> None:
        for block, places in self._model.layout.effect_blocks:
            first, size, affine_maps = (
                self.n_arguments,
                len(block.effects),
                self._affine_maps[places],
            )
            sds = {first + i: axis[:, None] * affine_maps[i] for i, axis in enumerate(np.eye(size))}
            self._equations.append(_Equation(block.encoding, sds))
            terms = block.encoding.columns(self._model.rows.predictors, _PATH)
            design = Design(dense(terms, len(self._model.rows)))
            self.observed += [Addend(argument, design, own) for argument, own in sds.items()]
            correlations = range(size, len(places))
            self.observed += [
                Addend(first + i, _ONES, affine_maps[i : i + 1]) for i in correlations
            ]
            self.n_arguments += len(places)


def _addends(equation: _Equation, start: int, term: TermColumns) -> Sequence[Addend]:
    """With only those of the term's columns that some row has: one level has few."""
    parts = (part for part in (term.values, term.places) if part is not None)
    count, used = max(map(len, parts)), np.zeros(1, np.intp)
    if term.places is not None:
        places = np.broadcast_to(term.places, count)
        used = np.flatnonzero(np.bincount(places + 1)[1:])
        values = None if term.values is None else np.broadcast_to(term.values, count)
        places = np.where(places < 0, -1, np.searchsorted(used, places))
        term = TermColumns(len(used), values, places)
    if not len(used):
        return []
    design = assemble([term], count, np.zeros(len(used)), np.ones(len(used)))
    return [
        Addend(argument, design, own[start + used])
        for argument, own in equation.affine_maps.items()
    ]
