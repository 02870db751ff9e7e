"""What families of labels share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from scipy import special

from estimand.core.families.base.discrete import Discrete
from estimand.core.families.base.support import Support
from estimand.core.numerics.arrays import Array, Index, Numeric


class Labelled(Discrete):
    """y is a place among `labels`."""

    own_fields = ("categories",)
    takes_censoring = False

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.support = Support("a label", lower=0.0, upper=len(labels) - 1.0, integer=True)

    @abstractmethod
    def with_labels(self, labels: Sequence[str], is_regression: bool) -> "Labelled":
        """The registry's family stands for any labels; this one has these."""

    @abstractmethod
    def probabilities(self, *arguments: Array) -> Array:
        """Of each label, along a new last axis."""

    @abstractmethod
    def label_inputs(self, arguments: Array, labels: Index) -> Array:
        """What `label_log_odds` takes for one label in each row.

        `arguments` are (rows, S, k + 1) affine maps of a point, and so are the inputs.
        """

    @abstractmethod
    def label_log_odds(self, *inputs: Any, **_: Any) -> Array:
        """The logit of that label's probability. A single input must be that logit itself."""

    def label_chance(self, *inputs: Any, **_: Any) -> Array:
        """The probability itself. Where it can reach 0, an override keeps it smooth there."""
        return special.expit(self.label_log_odds(*inputs))

    def largest(self, *arguments: Array) -> Numeric:
        return self.support.upper
