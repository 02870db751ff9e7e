"""From the names in `marginal_effects` to `Quantity`s, and from their summaries to the result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from estimand.core.data.columns import refuse_repeats
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.expressions import algebra
from estimand.core.expressions.effects.contrast import Contrast, ContrastQuantity
from estimand.core.expressions.effects.outcomes import ExpectedOutcome
from estimand.core.expressions.effects.scenarios import Scenarios
from estimand.core.expressions.features import mean_feature
from estimand.core.families.base.family import Family
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY
from estimand.core.results.common import MarginalEffect

AnySummary = TypeVar("AnySummary")

_PATH = ("marginal_effects",)
# A slope is a central difference over this share of the predictor's spread. Its error, the square
# of this, is then as small as the rounding that it leaves in a gradient.
_STEP = 1e-4


@dataclass(frozen=True, slots=True)
class Effect:
    name: str
    predictor: str
    between: tuple[str, str] | tuple[float, float] | None
    """The reference and the level; None for a slope."""
    label: int | None
    has_ratio: bool

    @property
    def names(self) -> list[str]:
        """Of its quantities, as `draws` and `max_sd` know them."""
        return [f"{kind}[{self.name}]" for kind in ("difference", "ratio")[: 1 + self.has_ratio]]


def read_effects(model: Model) -> list[Effect]:
    problem, encoding = model.problem, model.encoding
    if not (asked := problem.marginal_effects):
        return []
    if problem.fit is not None:
        message = "averages over all rows, and a `fit` holds none; remove it, or send all the rows"
        raise InvalidRequest(_PATH, message)
    if encoding is None or problem.data.predictors is None:
        raise InvalidRequest(_PATH, "only applies to regression; add `predictors`")
    if not len(model.rows):
        raise InvalidRequest(_PATH, "averages over the rows, and there are none; remove it")
    refuse_repeats(asked, _PATH)
    for place, name in enumerate(asked):
        if name not in encoding.predictors:
            raise unknown_name((*_PATH, place), "predictor", name, encoding.predictors)
    changes = [change for name in asked for change in _changes(model, name)]
    labels = model.family.labels
    count = len(changes) * max(len(labels), 1)
    problem.limits.check("max_derived", count, "marginal effects, after levels and labels expand")
    effects = [
        replace(change, name=f"p[{label}].{change.name}", label=place)
        for place, label in enumerate(labels)
        for change in changes
    ] or changes
    taken = set(problem.derived)
    for name in (name for effect in effects for name in effect.names):
        if name in taken:
            raise InvalidRequest(_PATH, f"{name} would appear twice; rename one")
        taken.add(name)
    return effects


def effect_quantities(model: Model) -> list[Quantity]:
    """One for each name of each effect, in order."""
    if not (effects := read_effects(model)):
        return []
    scenarios = Scenarios(model, random_effects=not _is_shifted(model.family))
    return [quantity for effect in effects for quantity in _quantities(model, scenarios, effect)]


def split_effects(
    model: Model, summaries: Mapping[str, AnySummary]
) -> tuple[dict[str, AnySummary] | None, dict[str, MarginalEffect[AnySummary]] | None]:
    """The result's `derived` and `marginal_effects`, from the summaries of all those quantities."""
    derived = {name: summaries[name] for name in model.problem.derived}
    effects = {
        effect.name: MarginalEffect(*(summaries[name] for name in effect.names))
        for effect in read_effects(model)
    }
    return derived or None, effects if model.problem.marginal_effects else None


def _changes(model: Model, name: str) -> Iterator[Effect]:
    assert model.encoding is not None
    assert model.problem.data.predictors is not None
    has_ratio = _is_positive(model.family) or _has_linear_mean(model)
    if name in model.encoding.levels:
        reference, *others = model.encoding.levels[name]
        for level in others:
            yield Effect(f"{name}={level}", name, (reference, level), None, has_ratio)
        return
    # The whole request's column decides, so that every group reports the same kind of effect.
    column = np.asarray(model.problem.data.predictors.columns[name])
    is_flag = bool(((column == 0) | (column == 1) | np.isnan(column)).all())
    yield Effect(name, name, (0.0, 1.0) if is_flag else None, None, has_ratio and is_flag)


def _quantities(model: Model, scenarios: Scenarios, effect: Effect) -> Iterator[Quantity]:
    """The difference and, if the effect has one, the ratio."""
    contrast, size = _contrast(model, scenarios, effect), model.layout.size
    changed = {each.argument for own in contrast.changes for each in own} - contrast.outcome.unused
    if _is_shifted(model.family) and changed <= {0}:
        for name, formula in zip(effect.names, _linear_formulas(contrast), strict=False):
            yield formula.quantity(name)
        return
    for name, is_ratio in zip(effect.names, (False, True), strict=False):
        own = replace(contrast, is_ratio=is_ratio)
        if changed and own.involves.any():
            yield ContrastQuantity.of(name, own)
            continue
        # No free parameter reaches it, so its value at any point is its value at all.
        (coordinate,) = own.expand(np.zeros((1, size))).value if changed else (0.0,)
        value = np.exp(coordinate) if is_ratio else coordinate
        yield algebra.constant(value, size).quantity(name)


def _linear_formulas(contrast: Contrast) -> Iterator[algebra.Formula]:
    """The difference, then the ratio, where each scenario's mean is linear in the point.

    A linear function keeps least squares' exact intervals, and a ratio of two has Fieller's.
    """
    # What the scenarios share is left out of the difference, where it would only cost digits.
    changes = replace(contrast, common=[each.times(0) for each in contrast.common]).affine_maps()
    yield algebra.Formula(IDENTITY, (changes[1] - changes[0]) / contrast.distance)
    before, after = (algebra.Formula(IDENTITY, own) for own in contrast.affine_maps())
    yield algebra.divide(after, before)


def _contrast(model: Model, scenarios: Scenarios, effect: Effect) -> Contrast:
    rows, name, floors = model.rows, effect.predictor, model.arguments.floors
    common, distance = scenarios.observed, 1.0
    if effect.between is None:
        x = np.asarray(rows.predictors[name])
        slope, distance = scenarios.slope_in(name, x), _STEP * _spread(x)
        before, after = ([each.times(side * distance) for each in slope] for side in (-0.5, 0.5))
    else:
        common = [*common, *scenarios.removing(name)]
        before, after = (scenarios.setting(name, value) for value in effect.between)
    added = scenarios.n_arguments - len(floors)
    factors = [block for block, _ in model.layout.effect_blocks] if added else []
    outcome = ExpectedOutcome(model.family, len(floors), effect.label, factors)
    trials = rows.trials[0] if rows.trials is not None and model.family.column == "trials" else None
    floors = [*floors, *[-np.inf] * added]
    return Contrast(outcome, common, (before, after), floors, rows.weights[0], trials, distance)


def _spread(x: Array) -> float:
    """A typical distance from the median, which neither outliers nor ties decide."""
    distances = np.abs(x - np.median(x))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _is_shifted(family: Family) -> bool:
    """The first argument moves the whole distribution, and so its mean, by its own amount."""
    return family.additive and family.transform is IDENTITY and family.support.lower == -np.inf


def _is_positive(family: Family) -> bool:
    return bool(family.labels) or family.support.lower >= 0


def _has_linear_mean(model: Model) -> bool:
    """The mean is the first argument itself."""
    others = [None] * (len(model.arguments.matrix) - 1)
    return _is_shifted(model.family) and mean_feature(model.family).shift([], others) == 0
