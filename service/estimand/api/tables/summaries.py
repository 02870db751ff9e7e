"""What a reply says of a column that was read."""

from math import inf

import numpy as np

from estimand.api.tables import spelling
from estimand.api.tables.readings import ColumnKind, ColumnReading
from estimand.api.tables.source import ReadNumbers
from estimand.core.problem import Labels

# Enough to find a misspelt label among, without listing a column of identifiers.
_LABELS_SHOWN = 50


def reading_of_labels(name: str, found: Labels, kind: ColumnKind = "text") -> ColumnReading:
    counts = spelling.label_counts(found)
    shown = spelling.commonest_first(found)[:_LABELS_SHOWN]
    return ColumnReading(
        name=name,
        kind=kind,
        blanks=len(found) - int(counts.sum()),
        n_labels=len(found.names),
        labels={found.names[code]: int(counts[code]) for code in shown},
    )


def reading_of_numbers(name: str, read: ReadNumbers) -> ColumnReading:
    values = read.values
    if np.isnan(least := values.min(initial=inf)):
        values = values[~np.isnan(values)]
        least = values.min(initial=inf)
    # The first rows nearly always hold a fraction if any do, which spares a pass over the rest.
    whole = all(np.array_equal(part, np.rint(part)) for part in (values[:100], values))
    return ColumnReading(
        name=name,
        kind="number",
        blanks=len(read.values) - len(values),
        decimal=read.decimal,
        unit=read.unit,
        minimum=float(least) if len(values) else None,
        maximum=float(values.max()) if len(values) else None,
        whole=whole,
    )
