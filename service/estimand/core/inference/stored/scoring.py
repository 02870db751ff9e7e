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
from estimand.core.inference.stored.normal import StatedErrors
from estimand.core.model.new_rows import read_new_rows
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.results.prediction_columns import PredictionColumns

# Up to this error in a link, so many nodes give an average chance to within 0.1% of itself.
_NODES, _WIDEST_ERROR = 5, 0.7
# A product of this many numbers is still in the cache when its squares are summed.
_BAND_VALUES = 2**17


def quick_predictions(fit: Fit) -> PredictionColumns | None:
    """As `point_predictions`; None unless coefficients of one predictor are all that is free."""
    model, errors = fit.model, fit.sandwich
    if not isinstance(errors, StatedErrors) or errors.parameter_dof is not None:
        return None
    if list(errors.chart.places) != sorted(errors.chart.places):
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
        """x · β and ‖x L‖ for each row x."""
        errors, frame = self.fit.sandwich, self.fit.model.frame
        assert isinstance(errors, StatedErrors)
        design = self.rows.designs[0]
        width, free = design.shape[1], errors.chart.places
        coefficients = frame.basis @ self.fit.optimum.point[0] + frame.shift
        centre = design @ coefficients[:width] + self.rows.offset
        root = errors.chart.root
        if len(free) < len(coefficients):
            root = np.zeros((len(coefficients), len(coefficients)))
            root[np.ix_(free, free)] = errors.chart.root
        # L is lower triangular, so each band of its columns skips the zeros above it.
        variance = np.zeros(len(design))
        for band in blocks(width, len(design), _BAND_VALUES):
            spread = root[band.start : width, band].T @ design.T[band.start :]
            variance += np.einsum("ji,ji->i", spread, spread)
        return centre, np.sqrt(variance)

    @cached_property
    def _linear_predictor(self) -> Array:
        centre, error = self._centre_and_error
        errors_away = np.array([0, *special.ndtri(self.tails)])
        return (centre + errors_away[:, None] * error).T[None]

    def _mean_at(self, predictor: Array) -> Array:
        trials = [np.ones((1, 1))] * (self.family.column == "trials")
        return carry(mean_feature(self.family), None, [predictor, *trials])

    @cached_property
    def _mean(self) -> Band:
        found = self._mean_at(self._linear_predictor)
        ends = found[..., 1], found[..., 2]
        in_order = np.array([np.minimum(*ends), np.maximum(*ends)])
        return Band(found[..., 0], in_order.transpose(1, 2, 3, 0))

    def mean(self) -> Band:
        return self._mean

    def interval(self) -> Array:
        """One trial's is settled by its average chance."""
        (centre, error), tails = self._centre_and_error, self.tails
        is_one_trial = self.family.counts_successes and (self.rows.trials == 1).all()
        if not is_one_trial or error.max() > _WIDEST_ERROR:
            return super().interval()
        # An outcome's average chance is at least half its median one, which settles most rows.
        chance = self._mean.value[0, :, 0].copy()
        if len(unsettled := (np.minimum(chance, 1 - chance) / 2 <= tails[0]).nonzero()[0]):
            nodes, weights = normal_rule(_NODES)
            predictor = centre[unsettled, None] + np.outer(error[unsettled], nodes)
            chance[unsettled] = self._mean_at(predictor)[:, 0] @ weights
        return 1.0 * (1 - chance < tails[:, None]).T[None]
