"""Many rows' predictions, held as arrays. As objects they cost more to make than to work out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from estimand.core.numerics.arrays import Array
from estimand.core.results.common import Prediction


class PredictionColumns(Sequence[Prediction]):
    """A sequence of `Prediction`s, each made when it is read."""

    def __init__(self, columns: Mapping[str, Array], labels: Sequence[str] = ()) -> None:
        self.columns = columns
        """By the name of a field, an array with an entry for each row."""
        self._labels = labels

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @overload
    def __getitem__(self, place: int) -> Prediction: ...

    @overload
    def __getitem__(self, place: slice) -> "PredictionColumns": ...

    def __getitem__(self, place: int | slice) -> "Prediction | PredictionColumns":
        rows = place if isinstance(place, slice) else [place]
        chosen = PredictionColumns({n: own[rows] for n, own in self.columns.items()}, self._labels)
        return chosen if isinstance(place, slice) else next(iter(chosen))

    def __iter__(self) -> Iterator[Prediction]:
        return (Prediction(**row) for row in self.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"{list(self[:3])}{'…' * (len(self) > 3)}"

    def tolist(self) -> list[dict[str, Any]]:
        """Each row's fields, as JSON values."""
        lists = [column.tolist() for column in self.columns.values()]
        if self._labels:
            lists = [[dict(zip(self._labels, row, strict=True)) for row in own] for own in lists]
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*lists, strict=True)]
