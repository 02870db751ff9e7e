"""The level of each new row in `predict`, and the columns that its effects multiply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from estimand.core.data.columns import positions
from estimand.core.design.columns import dense
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.model.multilevel.random_terms import nested_labels
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.covariance import RandomEffects
from estimand.core.parameters.layout import Layout
from estimand.core.problem import Column, Labels


@dataclass(frozen=True, slots=True)
class NewLevels:
    """Of one factor."""

    labels: Labels
    """As results spell them, OUTER:INNER if nested. The code of an absent label is −1."""
    columns: Array
    """(q, rows), in the caller's own units."""
    _matched: list[tuple[Sequence[str], Index]] = field(default_factory=list)
    """The place of each name among some fitted labels, which every run of rows shares."""

    def take(self, rows: slice) -> "NewLevels":
        labels = Labels(self.labels.codes[rows], self.labels.names)
        return replace(self, labels=labels, columns=self.columns[:, rows])

    def among(self, fitted: Sequence[str]) -> Index:
        """Each row's place in the `fitted` labels; −1 for a new member of the population."""
        if not self._matched or self._matched[0][0] is not fitted:
            names = Labels(np.arange(len(self.labels.names)), self.labels.names)
            self._matched[:] = [(fitted, np.append(positions(names, fitted), -1))]
        return self._matched[0][1][self.labels.codes]


def read_new_levels(
    layout: Layout, labels: Mapping[str, Labels], predictors: Mapping[str, Column], count: int
) -> list[NewLevels]:
    """One for each factor."""
    blocks = {block.name: block for block, _ in layout.effect_blocks}
    if labels and not blocks:
        raise InvalidRequest(("predict", "random"), "needs a model with `random`; remove it")
    for name in labels:
        if name not in blocks:
            raise unknown_name(("predict", "random", name), "entry of `random`", name, blocks)
        for outer in blocks[name].within:
            if outer not in labels:
                message = f"is required, since the labels of {name} are nested in it"
                raise InvalidRequest(("predict", "random", outer), message)
    path = ("predict", "predictors")
    return [
        NewLevels(_labels(own, labels, count), dense(own.encoding.columns(predictors, path), count))
        for own in blocks.values()
    ]


def _labels(block: RandomEffects, given: Mapping[str, Labels], count: int) -> Labels:
    codes = np.full(count, -1)
    if block.name not in given:
        return Labels(codes, ())
    columns = [given[name] for name in (*block.within, block.name)]
    whole = np.all([column.codes >= 0 for column in columns], axis=0)
    found = nested_labels([Labels(column.codes[whole], column.names) for column in columns])
    codes[whole] = found.codes
    return Labels(codes, found.names)
