"""One model for each group of rows."""

from estimand.core.methods.groups.points import groups_map, groups_mle
from estimand.core.methods.groups.posteriors import groups_bayes

__all__ = ["groups_bayes", "groups_map", "groups_mle"]
