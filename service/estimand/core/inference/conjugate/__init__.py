"""Exact posteriors, where the prior is conjugate."""

from estimand.core.inference.conjugate.exact_marginals import summarise
from estimand.core.inference.conjugate.pairs import applies, describe, match, match_stack
from estimand.core.inference.conjugate.posterior import ExactPosterior, WithPredictive
from estimand.core.inference.conjugate.predictives import Conditions

__all__ = [
    "Conditions",
    "ExactPosterior",
    "WithPredictive",
    "applies",
    "describe",
    "match",
    "match_stack",
    "summarise",
]
