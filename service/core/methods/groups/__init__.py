"""One model for each group of rows."""

from service.core.methods.groups.points import groups_map, groups_mle
from service.core.methods.groups.posteriors import groups_bayes

__all__ = ["groups_bayes", "groups_map", "groups_mle"]
