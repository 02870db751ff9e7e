"""The `fit` of each kind of result."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.draws import Posterior
from estimand.core.errors import NotConverged
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.posterior.fewer_rows import on_nodes
from estimand.core.inference.stored.approximating import approximate
from estimand.core.inference.stored.chart import NamedChart
from estimand.core.inference.stored.continued import MOST_ERROR, Continued, StoredMeasures
from estimand.core.inference.stored.document import sealed
from estimand.core.inference.stored.kept_draws import write_draws
from estimand.core.inference.stored.likelihood import MOST_PARAMETERS
from estimand.core.inference.stored.model_fields import write_model
from estimand.core.inference.stored.normal import write_normal
from estimand.core.inference.stored.opening import TRIAL_ESS, sample_stored
from estimand.core.inference.stored.resumed import equation_names, write_moments
from estimand.core.inference.stored.sufficient import write_sufficient
from estimand.core.model.model import Model
from estimand.core.model.pilot_priors import OWN_ROWS
from estimand.core.model.regions import data_bounds
from estimand.core.numerics.arrays import Array
from estimand.core.problem import FitDocument, Priors

# Quantiles that show place, spread and skew, and that few draws give well.
_COMPARED = np.array([0.1, 0.5, 0.9])
# In sds. Two samples of 2,000 differ by 0.05 in such a quantile, and the worst of many by 0.15.
_MOST_MISMATCH = 0.25
# A polynomial can have a false ridge far out. It is then fitted afresh, and trusted less far.
_CAUTIONS = (1, 2, 4)
# What the trial of a stored polynomial is asked, whatever the request itself asks.
_PLAIN: dict[str, Any] = {
    "derived": {},
    "marginal_effects": (),
    "draws": 0,
    "quantiles": (),
    "min_ess": TRIAL_ESS,
}


def store_maximum(fit: Fit) -> FitDocument:
    model, belief = fit.model, write_sufficient(fit) or write_normal(fit)
    moments = write_moments(model, whole=belief["kind"] == "sufficient")
    parts = {"prior": model.prior.spec, "moments": moments}
    return _stored(model, "map" if model.with_prior else "mle", parts, belief)


def store_exact(model: Model, posterior: Priors) -> FitDocument:
    """The posterior is the next prior. A model with nothing free has an empty one."""
    return _stored(model, "bayes", {"prior": posterior}, {"kind": "conjugate"})


def store_sampled(model: Model, found: Posterior, rng: np.random.Generator) -> FitDocument:
    """As a polynomial, if sampling from that gives the same posterior again; or else as draws."""
    parts = {
        "prior": model.prior.spec,
        "default_priors": _default_priors(model),
        "moments": write_moments(model),
    }
    belief = _obstacle(model) or _checked_polynomial(model, found, parts, rng)
    if isinstance(belief, str):
        chart = NamedChart.around(model, found.points, found.weights)
        belief = write_draws(model, chart, found, belief, rng)
    return _stored(model, "bayes", parts, belief)


def _default_priors(model: Model) -> list[str]:
    """Those that an update works out afresh, from all the rows so far."""
    prior, earlier = model.prior, model.problem.fit
    if earlier is not None and not len(model.rows):
        return earlier.get("default_priors", [])
    if not prior.has_given and any(part.jeffreys for part in prior.slopes):
        return list(prior.spec)
    return [part.key for part in prior.slopes if part.is_default]


def _obstacle(model: Model) -> str | None:
    """Why no polynomial could stand in for the rows, if that is known beforehand."""
    if model.layout.effect_blocks:
        return "rows that share a level of `random` cannot be fitted apart"
    if data_bounds(model.family, model.rows):
        return "its rows put an edge on the likelihood"
    if model.layout.size > MOST_PARAMETERS:
        return f"it has more than {MOST_PARAMETERS} parameters"
    return None


def _checked_polynomial(
    model: Model, found: Posterior, parts: dict[str, Any], rng: np.random.Generator
) -> dict[str, Any] | str:
    """The belief, or the reason that there is none."""
    rows, earlier = model.kernel, None
    if isinstance(model, Continued):
        rows, earlier = model.new_kernel, model.stored
    rows, extras = on_nodes(rows, found.points), _evenness(model, found)
    for tilt in (part.tilt for part in model.prior.slopes if part.tilt is not None):
        extras["tilt"] = tilt.tolist()
    for caution in _CAUTIONS:
        with suppress(NotConverged, np.linalg.LinAlgError):
            stored = approximate(model, rows, earlier, found, rng)
            if not stored.error <= MOST_ERROR:
                break
            stored = replace(stored, widest_gap=stored.widest_gap / caution)
            trial = _stored(model, "bayes", parts, stored.written(0.0) | extras)
            opened, again = sample_stored(trial, replace(model.problem, **_PLAIN))
            true = _quantiles(stored.chart.to_standard(found.points), found.weights)
            matched = _quantiles(opened.stored.chart.to_standard(again.points), again.weights)
            if (mismatch := float(np.abs(matched - true).max())) <= _MOST_MISMATCH:
                return stored.written(mismatch) | extras
    return "its posterior was too irregular to approximate, as with very few rows"


def _quantiles(z: Array, weights: Array) -> Array:
    return RankedDraws.of(np.ascontiguousarray(z.T), weights).quantiles(_COMPARED)


def _evenness(model: Model, found: Posterior) -> dict[str, Any]:
    """What widens a default prior on slopes: for each equation, an average over the batches."""
    centre, names = (found.weights @ found.points)[None], equation_names(model.layout)
    before = StoredMeasures(model.belief) if isinstance(model, Continued) else OWN_ROWS
    averages = {}
    for equation in (part.equation for part in model.prior.slopes):
        share = float(model.rows.frequencies.sum()) / _rows_so_far(model)
        own = OWN_ROWS.evenness(model, equation, centre).item() if share else 0.0
        earlier = before.evenness(model, equation, centre).item() if share < 1 else 0.0
        averages[names[equation]] = float(share * own + (1 - share) * earlier)
    return {"evenness": averages} if averages else {}


def _rows_so_far(model: Model) -> float:
    earlier = model.problem.fit
    return float(model.rows.frequencies.sum()) + (earlier["n"] if earlier else 0.0)


def _stored(
    model: Model, method: str, parts: dict[str, Any], belief: dict[str, Any]
) -> FitDocument:
    heading = {"method": method, "n": _rows_so_far(model), "model": write_model(model)}
    return sealed({**heading, **parts, "belief": belief})
