"""Components of a mixture that rest on a few values.

The likelihood has no bound where a component closes in on one value, and it has a local maximum
at any few rows that happen to lie close together. Neither says anything of the population.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.target import Target, of
from estimand.core.model.labelling import Labelling
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask

# A component that is narrower than this share of the widest must show that it is no accident.
_NARROW = 0.1
# One this much narrower than the whole sits on values that differ only by their rounding.
_POINT = 1e-8
# Of the least gap between two values. A component this narrow covers only one of them.
_WITHIN_A_GAP = 0.05
# Any two rows fit a component exactly, so it takes a third to speak for one. It takes six to speak
# for one that is ten times narrower still, since fewer are more likely one value, measured again.
_FEWEST_ROWS, _FEWEST_IF_NARROWER = 2.5, 5.5
# Times log n. The tightest pair of n rows gains about this much, and larger clumps gain less.
_CHANCE_GAIN = 2.0


@dataclass(frozen=True)
class Spikes:
    """Tests of points, each with its problem in `owners`. A component's width is its IQR."""

    model: Model
    likelihood: Target

    def is_collapsing(self, points: Array, owners: Index) -> Mask:
        """Some component is so narrow that a climb would only make it narrower."""
        widths, ratios, rows = self._measures(points, owners)
        is_on_one_value = widths < _WITHIN_A_GAP * of(self._least_gaps, owners)
        is_on_few_rows = (ratios < _NARROW**2) & (rows < _FEWEST_IF_NARROWER)
        return (is_on_one_value | is_on_few_rows | ~(ratios > _POINT)).max(axis=0)

    def is_spike(self, points: Array, owners: Index) -> Mask:
        """Some component of a maximum is narrow, and has too little in its favour."""
        widths, ratios, rows = self._measures(points, owners)
        # All components may collapse at once, each onto a value of its own.
        whole = np.fmax(np.ptp(Labelling(self.model).keys(points), axis=0), widths.max(axis=0))
        fewest = np.where(ratios < _NARROW**2, _FEWEST_IF_NARROWER, _FEWEST_ROWS)
        spiked = (~(widths > _POINT * whole) | (ratios < _NARROW) & (rows < fewest)).any(axis=0)
        components, ends = np.nonzero((ratios < _NARROW) & ~spiked)
        if len(ends) and self.model.layout.free_among(self.model.layout.shares):
            gains = self._gains(points[ends], owners[ends], components)
            spiked[ends[gains < _CHANCE_GAIN * np.log(self.model.rows.n[owners[ends]])]] = True
        return spiked

    def _measures(self, points: Array, owners: Index) -> tuple[Array, Array, Array]:
        """Each component's width, that as a share of the widest, and its weight in rows."""
        labelling = Labelling(self.model)
        widths = labelling.widths(points)
        weights = labelling.coordinates(points)[:, self.model.layout.shares].T
        return widths, widths / widths.max(axis=0), weights * self.model.rows.n[owners]

    def _gains(self, points: Array, owners: Index, components: Index) -> Array:
        """The log likelihood that each point would lose, were one component's weight shared out."""
        model, shares = self.model, self.model.layout.shares
        coordinates = Labelling(model).coordinates(points)
        # The trace keeps a weight that takes what the others leave from rounding to below 0.
        coordinates[np.arange(len(points)), shares.start + components] = 1e-14
        coordinates[:, shares] /= coordinates[:, shares].sum(axis=1, keepdims=True)
        likelihood, without = self.likelihood, model.frame.points(coordinates)
        return (
            likelihood.expand(points, 0, owners).value - likelihood.expand(without, 0, owners).value
        )

    @cached_property
    def _least_gaps(self) -> Array:
        """Between each problem's distinct values; 0 unless a component can shrink onto any."""
        model = self.model
        # A component's own parameters are then its weight, a location and a spread at least.
        if model.encoding or model.layout.fixed or Labelling(model).places.shape[1] < 3:
            return np.zeros(1)
        gaps = np.diff(np.sort(model.family.for_first_argument(model.sample).y))
        return gaps.min(axis=1, where=gaps > 0, initial=np.inf)
