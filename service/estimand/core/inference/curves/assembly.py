"""`curves` for each method. What does not apply, or would cost too much to draw, is left out."""

import numpy as np

from estimand.core.engines.draws import Draws
from estimand.core.inference.conjugate.posterior import ExactPosterior, WithPredictive
from estimand.core.inference.curves.data_fit import fit_curve
from estimand.core.inference.curves.parameters import Drawn, Exact, Profiled, parameter_curves
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.prediction.at_maximum import AtMaximum
from estimand.core.inference.prediction.conjugate import Conjugate
from estimand.core.inference.prediction.sampled import Sampled
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.results.curves import Curves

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
    """From weighted draws, where the posterior is not `exact` or has no predictive."""
    posterior = Drawn(model, points, weights) if exact is None else Exact(exact)
    parameters = parameter_curves(model, None, posterior)
    if isinstance(exact, WithPredictive):
        return Curves(
            parameters=parameters, fit=fit_curve(model, lambda rows: Conjugate(rows, exact))
        )
    kept = Draws(weights, 1, "independent").resample(_BAND_DRAWS, np.random.default_rng(0))
    even = Draws.independent(_BAND_DRAWS).weights
    return Curves(
        parameters=parameters,
        fit=fit_curve(model, lambda rows: Sampled(rows, points[kept], even)),
    )
