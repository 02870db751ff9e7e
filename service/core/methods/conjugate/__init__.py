"""Exact posteriors, where the prior is conjugate."""

from service.core.methods.conjugate.pairs import applies, describe, match, match_stack
from service.core.methods.conjugate.posterior import ExactPosterior
from service.core.methods.conjugate.predictives import Conditions, Predictive
from service.core.methods.conjugate.summaries import summarise

__all__ = [
    "Conditions",
    "ExactPosterior",
    "Predictive",
    "applies",
    "describe",
    "match",
    "match_stack",
    "summarise",
]
