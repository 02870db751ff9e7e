"""From a `fit` to the model and belief that it holds. Every fault is found before it is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core import work
from estimand.core.engines.draws import Draws, Posterior
from estimand.core.errors import InvalidRequest, NotConverged
from estimand.core.inference import conjugate
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.posterior.matching import with_jeffreys
from estimand.core.inference.posterior.multilevel.effects import LevelDraws
from estimand.core.inference.stored.continued import Continued, StoredMeasures, sample_continued
from estimand.core.inference.stored.document import Part, check_seal, damaged
from estimand.core.inference.stored.kept_draws import read_draws, read_effects
from estimand.core.inference.stored.likelihood import StoredLikelihood
from estimand.core.inference.stored.model_fields import with_new_rows
from estimand.core.inference.stored.normal import open_normal
from estimand.core.inference.stored.resumed import Resumed, reopen, stored_prior
from estimand.core.inference.stored.sufficient import open_sufficient, sufficient_model
from estimand.core.model.building import read_model
from estimand.core.model.model import Model
from estimand.core.model.pilot_priors import widened
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Problem

_KINDS = {
    "mle": ("sufficient", "normal"),
    "map": ("sufficient", "normal"),
    "bayes": ("conjugate", "polynomial", "draws"),
}
# Twice the default of a fit, so that the stored one adds less error than the fit itself had.
_MIN_ESS = 4_000
# Most need a twentieth of this. Past it a sampler has turned to HMC, which may take long to fail.
_WORK_FOR_MIN_ESS = 500_000
TRIAL_ESS = 2_000
"""A polynomial is stored only once it has been sampled to this."""


@dataclass(frozen=True, slots=True)
class DrawnPosterior:
    model: Model
    points: Array
    draws: Draws
    has_density: bool = True
    effects: Sequence[LevelDraws] = ()


Opened = Fit | ExactPosterior | DrawnPosterior


def open_fit(fit: Part, asked: Problem) -> Opened:
    """The checksum comes after the checks that can name a field, and before any fitting."""
    empty, kind = _reopened(fit, asked), fit["belief"]["kind"]
    if kind == "normal":
        found = open_normal(fit, empty)
        check_seal(fit)
        return found
    if kind == "sufficient":
        model = sufficient_model(fit, empty)
        check_seal(fit)
        return open_sufficient(model)
    if kind == "polynomial":
        _check_polynomial(fit, empty)
        try:
            with work.Budget(_WORK_FOR_MIN_ESS):
                model, sampled = sample_stored(fit, replace(asked, min_ess=_MIN_ESS))
        except NotConverged:
            # More draws may fail where those of its trial passed, and these repeat those.
            model, sampled = sample_stored(fit, replace(asked, min_ess=TRIAL_ESS))
        return DrawnPosterior(model, sampled.points, sampled.draws)
    model = stored_prior(empty, fit.get("prior", {}))
    if kind == "draws":
        points = read_draws(fit["belief"], model)
        effects = read_effects(fit["belief"], model, len(points))
        check_seal(fit)
        draws = Draws.independent(len(points))
        return DrawnPosterior(model, points, draws, has_density=False, effects=effects)
    check_seal(fit)
    if not model.layout.size:
        return DrawnPosterior(model, np.empty((_MIN_ESS, 0)), Draws.independent(_MIN_ESS))
    if (exact := conjugate.match(model)) is None:
        raise damaged(("fit", "prior"), "is not conjugate")
    return exact


def sample_stored(fit: Part, asked: Problem) -> tuple[Continued, Posterior]:
    """The posterior of a polynomial belief with no new rows. A fit always gives the same draws."""
    empty = Continued.of(reopen(fit, asked), fit["belief"])
    model = stored_prior(empty, fit.get("prior", {})).as_stored()
    return model, sample_continued(model, [], np.random.default_rng(0))


def model_to_update(asked: Problem) -> Model:
    """The model in `asked.fit`, with the request's rows added to what it has seen."""
    fit = asked.fit
    assert fit is not None
    empty, belief = _reopened(fit, asked), fit["belief"]
    if fit["method"] != "bayes":
        message = f"came from /v1/{fit['method']}, and has no posterior to carry on from"
        raise InvalidRequest(("fit", "method"), f"{message}; store a fit of /v1/bayes")
    prior = fit.get("prior", {})
    stored_prior(empty, prior)
    if belief["kind"] == "polynomial":
        _check_polynomial(fit, empty)
    check_seal(fit)
    if belief["kind"] == "draws":
        message = f"can predict but cannot be updated, because {belief['reason']}"
        raise InvalidRequest(("fit",), f"{message}; send all the rows, without `fit`")

    problem = with_new_rows(fit["model"], asked)
    specification, rows = read_model(problem)
    if (known := empty.specification.std_error) is not None and known != specification.std_error:
        specification = replace(specification, std_error=np.nan if len(rows) else known)
    if belief["kind"] == "conjugate":
        return stored_prior(Model(problem, specification, rows), prior)
    if problem.method == "conjugate":
        raise InvalidRequest(("method",), "the posterior in `fit` is not conjugate; use auto")
    model = Continued(problem, specification, rows, earlier=empty.earlier, belief=belief)
    given = {key: spec for key, spec in prior.items() if key not in fit.get("default_priors", ())}
    if not len(rows):
        return stored_prior(model, prior).as_stored()
    measures = StoredMeasures(belief)
    return with_jeffreys(widened(stored_prior(model, given), measures), measures)


def _reopened(fit: Part, asked: Problem) -> Resumed:
    if fit["belief"]["kind"] not in (kinds := _KINDS[fit["method"]]):
        raise damaged(("fit", "belief", "kind"), f"must be one of {', '.join(kinds)}")
    return reopen(fit, asked)


def _check_polynomial(fit: Part, empty: Resumed) -> None:
    model = stored_prior(Continued.of(empty, fit["belief"]), fit.get("prior", {}))
    StoredLikelihood.read(fit["belief"], model.as_stored())
    check_seal(fit)
