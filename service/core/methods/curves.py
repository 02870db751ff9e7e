"""`curves` for each method. What does not apply, or would cost too much to draw, is left out."""

import numpy as np

from service.core.arrays import Array
from service.core.engines.sampling.draws import Draws
from service.core.methods.conjugate.posterior import ExactPosterior
from service.core.methods.drawing.data_fit import fit_curve
from service.core.methods.drawing.parameters import Drawn, Exact, Profiled, parameter_curves
from service.core.methods.fit import Fit
from service.core.methods.prediction.at_maximum import AtMaximum
from service.core.methods.prediction.conjugate import Conjugate
from service.core.methods.prediction.sampled import Sampled
from service.core.model.model import Model
from service.core.results.curves import Curves

# Enough to place a band to within the width of its line.
_BAND_DRAWS = 1200


@np.errstate(all="ignore")
def point_curves(fit: Fit) -> Curves:
    """Of a single problem that has its maximum."""
    model = fit.model
    if fit.dof is not None and model.condensed.fits_exactly:
        return Curves(parameters={})
    likelihood, posterior = (None, Profiled(fit)) if model.with_prior else (fit, None)
    return Curves(
        parameters=parameter_curves(model, likelihood, posterior),
        fit=fit_curve(model, lambda rows: AtMaximum(rows, fit)),
    )


@np.errstate(all="ignore")
def posterior_curves(
    model: Model, points: Array, weights: Array, exact: ExactPosterior | None = None
) -> Curves:
    """From weighted draws, which are not used where the posterior is `exact`."""
    if exact is not None:
        return Curves(
            parameters=parameter_curves(model, None, Exact(exact)),
            fit=fit_curve(model, lambda rows: Conjugate(rows, exact)),
        )
    kept = Draws(weights, 1, "independent").resample(_BAND_DRAWS, np.random.default_rng(0))
    even = Draws.independent(_BAND_DRAWS).weights
    return Curves(
        parameters=parameter_curves(model, None, Drawn(model, points, weights)),
        fit=fit_curve(model, lambda rows: Sampled(rows, points[kept], even)),
    )
