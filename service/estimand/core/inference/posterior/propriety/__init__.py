"""Whether a posterior has finite mass. A sampler cannot tell: it only sees where it has been.

Mass can be infinite in three ways, and each has a module:

- `runaways`: one parameter runs off alone, towards an end where its prior is improper.
- `collapse`: a scale shrinks to 0 onto rows that are fitted exactly.
- `ridges`: several parameters run off together, each making up for the others.

All three use the test in `verdict`. Cut the path into stretches of equal length on a log scale. If
the mass of a stretch has stopped falling far out, the sum over all stretches diverges.
"""

import numpy as np

from estimand.core.engines.target import Target
from estimand.core.errors import NoEstimate
from estimand.core.inference.posterior.propriety import collapse, ridges, runaways
from estimand.core.inference.posterior.propriety.verdict import Refusals, improper
from estimand.core.model.model import Model


def improper_problems(model: Model, target: Target) -> Refusals:
    """The stacked problems whose posterior, `target`, cannot be normalised.

    It raises `NoEstimate` for the kinds of model that are never stacked.
    """
    if not len(model.rows):
        if not model.prior.proper:
            raise NoEstimate("There are no rows, and the prior is improper. Give a proper prior.")
        return {}
    if model.family.multinomial:
        _check_labels(model)
        return {}
    # The posterior is a product, and the checks below know a plain family's scale.
    amounts, found = model.off_atom, {}
    if amounts and amounts.layout.size and amounts.rows.n[0]:
        found = improper_problems(amounts, amounts.posterior())
    if found:
        return found
    if (shares := model.prior.dirichlet) is not None and not shares.proper:
        place = shares.places[int(shares.alpha.argmin())]
        raise improper(model, place, "the other components can explain the rows without it")
    checks = [] if model.prior.proper else [runaways.flat_coefficients, runaways.lone_parameters]
    checks += [collapse.exact_fits, collapse.fits_by_effects, collapse.ties, ridges.ridges]
    left = np.arange(model.n_problems)
    for check in checks:
        if refused := check(model, target, left):
            found |= refused
            if not (left := np.setdiff1d(left, list(refused))).size:
                break
    return found


def _check_labels(model: Model) -> None:
    """The posterior of shares is dirichlet(alpha + counts), which is proper if none is 0."""
    assert model.prior.dirichlet is not None
    free = list(model.layout.free)
    unseen = model.prior.dirichlet.alpha + model.counts[0, free] == 0
    if unseen.any():
        raise improper(model, free[unseen.argmax()], "its label was never seen")
