"""Estimand: maximum-likelihood, MAP and Bayesian estimates, over HTTP or from Python.

    result = estimand.mle(frame, family="weibull", observations="hours", right_censored="running")

Each name is imported when it is first used, since `estimand serve` must set the threads of BLAS
before NumPy loads.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from estimand.library import *  # noqa: F403

__all__ = [  # noqa: F405
    "AllEstimates",
    "BayesFit",
    "GroupFits",
    "GroupPosteriors",
    "MapFit",
    "MleFit",
    "Ranking",
    "Refusal",
    "Scores",
    "bayes",
    "estimate",
    "map",
    "mle",
    "predict",
    "select",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("estimand")
        if name == "app":
            return import_module("estimand.app")
        if name not in __all__:
            raise AttributeError(f"module 'estimand' has no attribute {name!r}")
        return getattr(import_module("estimand.library"), name)

    def __dir__() -> list[str]:
        return __all__
