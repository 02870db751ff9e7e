"""A law's exact summaries, as the `Marginal`s of a result."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from estimand.core.inference.conjugate.law import Law
from estimand.core.results.posterior import Marginal

_ALL = frozenset(("mean", "sd", "variance", "median", "interval", "hdi", "quantiles"))


def summarise(
    law: Law, level: float, quantiles: Sequence[float] = (), include: Collection[str] | None = None
) -> list[Marginal]:
    """One for each of the law's entries, with only the summaries that `include` names."""
    wanted, single = _ALL if include is None else include, law.size == 1
    law = law.take(0) if single else law
    numbers: dict[str, Any] = {}
    lists: dict[str, Any] = {}
    if "mean" in wanted:
        numbers["mean"] = law.mean()
    if "sd" in wanted:
        numbers["sd"] = law.sd()
    if "variance" in wanted:
        numbers["variance"] = (numbers["sd"] if "sd" in numbers else law.sd()) ** 2
    if "median" in wanted:
        numbers["median"] = law.quantile(0.5)
    if "interval" in wanted:
        lists["interval"] = law.interval(level)
    if "hdi" in wanted:
        lists["hdi"] = law.hdi(level)
    if "quantiles" in wanted and len(quantiles):
        lists["quantiles"] = law.quantile(np.array(quantiles if single else np.c_[quantiles]))
    if single:
        found: dict[str, Any] = {name: float(value) for name, value in numbers.items()}
        found |= {name: list(map(float, row)) for name, row in lists.items()}
        return [Marginal(**found)]
    columns = {name: column.tolist() for name, column in numbers.items()}
    columns |= {name: np.transpose(rows).tolist() for name, rows in lists.items()}
    entries = zip(*columns.values(), strict=True) if columns else [()] * law.size
    return [Marginal(**dict(zip(columns, entry, strict=True))) for entry in entries]
