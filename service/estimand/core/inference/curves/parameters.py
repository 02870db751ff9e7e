"""Prior, likelihood and posterior over each parameter, on one grid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from estimand.core.errors import Refusal
from estimand.core.inference.conjugate.posterior import ExactPosterior
from estimand.core.inference.curves.densities import (
    even_draws,
    kernel_density,
    prior_density,
    unit_area,
)
from estimand.core.inference.curves.profiles import log_profiles, spans
from estimand.core.inference.maximum.fit import Fit, fit_model
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.parameters.layout import Name
from estimand.core.priors.placement import NO_PRIOR
from estimand.core.results.curves import ParameterCurve

# More plots than a reader looks at. Coefficients are the first to be left out.
_MOST_PARAMETERS = 24
# Points on a curve: for a smooth line, and the fewest that show its shape.
_FINE, _COARSE = 81, 25
# In grid points × rows × (k² + 100), which is what one Newton step on every profile costs.
_WORK = 6e8

Height = Callable[[str, Array], Array | None]
"""A curve over one of a parameter's names, at increasing values of what that name stands for."""


class CurveSource(Protocol):
    def spans(self, places: list[int]) -> Array:
        """For each parameter, the two values between which its curve is visible."""

    def curves(self, grids: Mapping[int, Array]) -> list[Height]:
        """On a grid of each parameter's values, under its main name."""


@dataclass(frozen=True, slots=True)
class Profiled:
    fit: Fit

    def spans(self, places: list[int]) -> Array:
        return spans(self.fit, places)

    def curves(self, grids: Mapping[int, Array]) -> list[Height]:
        return [partial(self._height, found) for found in log_profiles(self.fit, grids)]

    def _height(self, log_profile: Array, name: str, x: Array) -> Array | None:
        return unit_area(
            x, log_profile[:: 1 if self.fit.model.layout.names[name].power > 0 else -1]
        )


@dataclass(frozen=True, slots=True)
class Exact:
    posterior: ExactPosterior

    def spans(self, places: list[int]) -> Array:
        parameters, ends = self.posterior.model.layout.parameters, np.array([0.001, 0.999])
        return np.array([self.posterior.law(parameters[p].name).quantile(ends) for p in places])

    def curves(self, grids: Mapping[int, Array]) -> list[Height]:
        return [lambda name, x: self.posterior.law(name).density(x)] * len(grids)


@dataclass(frozen=True, slots=True)
class Drawn:
    model: Model
    points: Array
    weights: Array

    def _draws(self, name: Name) -> Array:
        quantity = self.model.frame.quantity(self.model.layout, {"": name})
        return even_draws(quantity.values(self.points).T, self.weights)[0]

    def spans(self, places: list[int]) -> Array:
        return np.array([self._draws(Name(place))[[0, -1]] for place in places])

    def curves(self, grids: Mapping[int, Array]) -> list[Height]:
        return [self._height] * len(grids)

    def _height(self, name: str, x: Array) -> Array | None:
        at, layout = self.model.layout.names[name], self.model.layout
        size = min(1 / float(self.weights @ self.weights), 2 * self.model.problem.min_ess)
        return kernel_density(self._draws(at), size, layout.parameters[at.place].link, x)


def parameter_curves(
    model: Model, likelihood: Fit | None, posterior: CurveSource | None
) -> dict[str, ParameterCurve]:
    """A `likelihood` of None is fitted here, if there is work to spare for its profiles."""
    layout = model.layout
    free = layout.free if layout.size else []
    places = sorted(free, key=lambda place: layout.parameters[place].is_coefficient)
    places = places[:_MOST_PARAMETERS]
    affordable = int(_WORK / _work_of_a_point(model))
    profiled = places[: affordable // _COARSE]
    if posterior is None or isinstance(posterior, Profiled):
        places = profiled
    if not places:
        return {}
    count = _FINE if affordable >= _FINE * len(profiled) else _COARSE
    if likelihood is None and profiled:
        likelihood = _maximum_likelihood(model)
    own = None if likelihood is None else Profiled(likelihood)
    sources = {
        field: (source, drawn)
        for field, source, drawn in (
            ("posterior", posterior, places),
            ("likelihood", own, profiled),
        )
        if source is not None and drawn
    }
    reaches: dict[int, list[Array]] = {place: [] for place in places}
    for source, drawn in sources.values():
        for place, span in zip(drawn, source.spans(drawn), strict=True):
            reaches[place].append(span)
    grids = {at: _grid(reaches[at], layout.parameters[at].link.range, count) for at in places}
    curves: dict[int, dict[str, Height]] = {at: {} for at in places if len(grids[at]) > 2}
    for field, (source, drawn) in sources.items():
        if wanted := {at: grids[at] for at in drawn if at in curves}:
            for place, height in zip(wanted, source.curves(wanted), strict=True):
                curves[place][field] = height
    found: dict[str, ParameterCurve] = {}
    for place, heights in curves.items():
        found |= _curves_of(model, place, grids[place], heights)
    return {name: found[name] for name in layout.reported if name in found}


def _work_of_a_point(model: Model) -> float:
    if model.family.multinomial:
        return 1.0
    size = model.layout.size
    return (model.condensed.likelihood.rows + 3 * size + 1) * (size**2 + 100)


def _maximum_likelihood(model: Model) -> Fit | None:
    """None where the likelihood has no maximum, and so no shape of its own to draw."""
    if not len(model.rows):
        return None
    try:
        fit = fit_model(model.under(NO_PRIOR))
    except Refusal:
        return None
    return None if fit.refusals else fit


def _curves_of(
    model: Model, place: int, values: Array, curves: dict[str, Height]
) -> dict[str, ParameterCurve]:
    """Under each of the parameter's names."""
    found = {}
    for name, at in model.layout.reported.items():
        if at.place == place:
            x = np.sort(values**at.power)
            heights = {field: curve(name, x) for field, curve in curves.items()}
            heights["prior"] = prior_density(model, place, x, at.power)
            lists = {field: h.tolist() for field, h in heights.items() if h is not None}
            found[name] = ParameterCurve(x=x.tolist(), **lists)
    return found


def _grid(reaches: list[Array], limits: tuple[float, float], count: int) -> Array:
    """Over all the spans, with more points where one of them is narrow. The first span leads."""
    closed = [_closed(low, high, limits) for low, high in reaches]
    closed = [span for span in closed if span[0] < span[1]]
    if not closed:
        return np.empty(0)
    (low, high), (other_low, other_high) = closed[0], closed[-1]
    # A likelihood that is much wider than the posterior is shown only near it.
    if other_low < high and low < other_high:
        width = high - low
        closed[-1] = max(other_low, low - 2 * width), min(other_high, high + 2 * width)
    whole = min(span[0] for span in closed), max(span[1] for span in closed)
    narrow = [span for span in closed if span[1] - span[0] < (whole[1] - whole[0]) / 2]
    parts = [np.linspace(*span, count // (1 + bool(narrow)) | 1) for span in (whole, *narrow)]
    if whole[0] > 0 and whole[1] > 30 * whole[0] and limits[0] == 0:
        parts.append(np.geomspace(whole[0], whole[1] / 6, count // 3))
    return np.unique(np.concatenate(parts))


def _closed(low: float, high: float, limits: tuple[float, float]) -> tuple[float, float]:
    """A span with finite ends, just inside the range, at whose edge a density may be infinite."""
    if np.isinf(high) and low > 0 and limits[0] == 0:
        high = 50 * low
    if not np.isfinite(high - low):
        return 0.0, 0.0
    inset = 1e-4 * (high - low)
    return (low if low > limits[0] + 1e-30 * inset else low + inset), min(high, limits[1] - inset)
