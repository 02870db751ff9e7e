"""The Bernoulli family: P(x) = pˣ (1 − p)^(1 − x), the binomial with one trial."""

from estimand.core.families.base.support import Support
from estimand.core.families.binomial import Binomial


class Bernoulli(Binomial):
    name = "bernoulli"
    density = "p^x (1 − p)^(1 − x)"
    scipy = "bernoulli(p=p)"
    r = "dbinom(x, size = 1, prob = p)"
    support = Support("0 or 1", lower=0.0, upper=1.0, integer=True)
    column = None
    overdispersed_form = None
    own_fields = ("success",)
    support_hint = "name one of two other labels in `success`, or use binomial with `trials`"
    takes_censoring = False
