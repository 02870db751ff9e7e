"""A warning that a mixture has a component which its rows do not call for.

With one component too many the true parameters are on an edge, where a weight is 0 or two
components coincide. The rows still give a maximum near it, but one that only describes their noise.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.model.building import compose_family, read_layout
from estimand.core.model.labelling import Labelling
from estimand.core.model.model import Model
from estimand.core.model.specification import Specification
from estimand.core.numerics.arrays import Array
from estimand.core.results.common import ModelWarning

# The likelihood ratio of nested mixtures is not chi-square, but is close to one with twice the
# degrees of freedom. That is rough, so the level is strict.
_LEVEL = 0.01


def spare_component(fit: Fit) -> dict[int, ModelWarning]:
    """By problem, where one component fewer fits about as well."""
    model = fit.model
    if (count := model.family.n_components) == 1 or model.layout.effect_blocks:
        return {}
    gains = model.log_likelihood(fit.optimum.point, None if model.with_prior else fit.optimum.value)
    gains = np.maximum(gains - _best_with_fewer(model), 0)
    needed = special.chdtri(2 * Labelling(model).places.shape[1], _LEVEL) / 2
    return {
        problem: ModelWarning(
            "boundary",
            f"The rows do not show {count} components: fewer lose only {gains[problem]:.2g} in log "
            "likelihood. A weight may be 0, and that component's parameters anything. Ask for "
            "fewer `components`.",
        )
        for problem in np.flatnonzero((gains < needed) & fit.optimum.converged).tolist()
    }


def _best_with_fewer(model: Model) -> Array:
    """The highest regular log likelihood with fewer components; −inf where there is none."""
    own = {name for p in model.layout.parameters if p.component is not None for name in p.names}
    heights = np.full(model.n_problems, -np.inf)
    # A fixed component is the caller's own claim that it is there.
    most = model.family.n_components - 1 if own.isdisjoint(model.problem.fixed) else 0
    for count in range(most, 0, -1):
        shared = model.problem.shared if count > 1 else ()
        problem = replace(model.problem, components=count, shared=shared)
        family = compose_family(problem)
        layout = read_layout(problem, family, model.rows)
        fewer = Model(problem, Specification(family, layout), model.rows)
        best = find_maximum(fewer, fewer.kernel, fewer.regular_region)
        found = np.where(best.converged, fewer.log_likelihood(best.point, best.value), -np.inf)
        if np.isfinite(heights := np.maximum(heights, found)).all():
            break
    return heights
