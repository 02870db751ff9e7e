"""Whether a posterior has finite mass. A sampler cannot tell: it only sees where it has been.

Mass can be infinite in three ways, and each has a module:

- `runaways`: one parameter runs off alone, towards an end where its prior is improper.
- `collapse`: a scale shrinks to 0 onto rows that are fitted exactly.
- `ridges`: several parameters run off together, each making up for the others.

All three use the test in `verdict`. Cut the path into stretches of equal length on a log scale. If
the mass of a stretch has stopped falling far out, the sum over all stretches diverges.
"""

from estimand.core.engines.target import Target
from estimand.core.errors import NoEstimate
from estimand.core.inference.posterior.propriety import collapse, ridges, runaways
from estimand.core.inference.posterior.propriety.verdict import improper
from estimand.core.model.model import Model


def refuse_if_improper(model: Model, target: Target) -> None:
    """Raise `NoEstimate` where the model's posterior, `target`, cannot be normalised."""
    if not len(model.rows):
        if not model.prior.proper:
            raise NoEstimate("There are no rows, and the prior is improper. Give a proper prior.")
    elif model.family.multinomial:
        _check_labels(model)
    else:
        if (amounts := model.off_atom) and amounts.layout.size and amounts.rows.n[0]:
            # The posterior is a product, and the checks below know a plain family's scale.
            refuse_if_improper(amounts, amounts.posterior())
        if (shares := model.prior.dirichlet) is not None and not shares.proper:
            place = shares.places[int(shares.alpha.argmin())]
            raise improper(model, place, "the other components can explain the rows without it")
        if not model.prior.proper:
            runaways.check_flat_coefficients(model, target)
            runaways.check_each_parameter(model, target)
        collapse.check_exact_fit(model, target)
        collapse.check_fit_by_effects(model)
        collapse.check_ties(model, target)
        ridges.check_ridges(model, target)


def _check_labels(model: Model) -> None:
    """The posterior of shares is dirichlet(alpha + counts), which is proper if none is 0."""
    assert model.prior.dirichlet is not None
    free = list(model.layout.free)
    unseen = model.prior.dirichlet.alpha + model.counts[0, free] == 0
    if unseen.any():
        raise improper(model, free[unseen.argmax()], "its label was never seen")
