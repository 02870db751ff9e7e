"""The commonest scoring, done directly: a normal belief, and one linear predictor that varies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.expressions.features import mean_feature
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.prediction.at_maximum import AtMaximum
from estimand.core.inference.prediction.forecaster import Band, carry, forecast
from estimand.core.inference.prediction.normal_arguments import normal_rule
from estimand.core.inference.stored.maximum import StatedErrors
from estimand.core.model.new_rows import read_new_rows
from estimand.core.numerics.arrays import Array
from estimand.core.results.prediction_columns import PredictionColumns

# Up to this error in a link, so many nodes give an average chance to within 0.1% of itself.
_NODES, _WIDEST_ERROR = 5, 0.7


def quick_predictions(fit: Fit) -> PredictionColumns | None:
    """As `point_predictions`; None unless coefficients of one predictor are all that is free."""
    model, errors = fit.model, fit.sandwich
    if not isinstance(errors, StatedErrors) or errors.parameter_dof is not None:
        return None
    if len(model.layout.coefficient_blocks) != 1 or len(model.arguments.matrix) != 1:
        return None
    if model.family.labels or model.layout.effect_blocks or fit.on_edge.any():
        return None
    rows = read_new_rows(model)
    return None if rows is None else forecast(_OnePredictor(rows, fit))[0]


@dataclass(frozen=True)
class _OnePredictor(AtMaximum):
    @property
    def effort(self) -> int:
        return self.fit.model.layout.size

    @cached_property
    def _centre_and_error(self) -> tuple[Array, Array]:
        errors, frame, design = self.fit.sandwich, self.fit.model.frame, self.rows.designs[0]
        assert isinstance(errors, StatedErrors)
        ((_, places),) = self.fit.model.layout.coefficient_blocks
        coefficients = frame.basis @ self.fit.optimum.point[0] + frame.shift
        root = np.zeros((len(coefficients), len(errors.chart.root)))
        root[errors.chart.places] = errors.chart.root
        spread = design @ root[places]
        return design @ coefficients[places] + self.rows.offset, np.sqrt(np.vecdot(spread, spread))

    @cached_property
    def _linear_predictor(self) -> Array:
        centre, error = self._centre_and_error
        return (centre[:, None] + np.outer(error, [0, *special.ndtri(self.tails)]))[None]

    def _mean_at(self, predictor: Array) -> Array:
        trials = [np.ones((1, 1))] * (self.family.column == "trials")
        return carry(mean_feature(self.family), None, [predictor, *trials])

    def mean(self) -> Band:
        found = self._mean_at(self._linear_predictor)
        return Band(found[..., 0], np.sort(found[..., 1:]))

    def interval(self) -> Array:
        """One trial's is settled by its average chance."""
        centre, error = self._centre_and_error
        is_one_trial = self.family.counts_successes and (self.rows.trials == 1).all()
        if not is_one_trial or error.max() > _WIDEST_ERROR:
            return super().interval()
        nodes, weights = normal_rule(_NODES)
        chance = self._mean_at(centre[:, None] + np.outer(error, nodes)) @ weights
        return 1.0 * (1 - chance < self.tails)[None]
