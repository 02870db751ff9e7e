"""The axes of the sweep, and which of their combinations the service offers."""

from dataclasses import astuple, dataclass

from scipy import stats

from benchmarks.coverage import TRUTHS
from estimand.core.families import FAMILIES

LAWS = {name: law for name, (_, law) in TRUTHS.items()} | {
    "ordinal": stats.binom(3, 0.5),
    "inverse_gaussian": stats.invgauss(0.5, scale=4),
}
MODELS = ("basic", "regression", "inflated", "hurdle", "mixture", "shift", "equations", "random")
KINDS = ("plain", "censored", "binned", "truncated", "weighted", "csv")
ENDPOINTS = {
    "mle": ("/v1/mle", {}),
    "map": ("/v1/map", {}),
    "bayes": ("/v1/bayes", {}),
    "monte_carlo": ("/v1/bayes", {"method": "monte_carlo"}),
    "estimate": ("/v1/estimate", {}),
    "select": ("/v1/select", {}),
    "batch": ("/v1/batch", {}),
    "groups_mle": ("/v1/groups/mle", {}),
    "groups_map": ("/v1/groups/map", {}),
    "groups_bayes": ("/v1/groups/bayes", {}),
    "pooled": ("/v1/groups/bayes", {"pooling": "partial"}),
    "compare": ("/v1/groups/bayes", {"compare": {"baseline": 0}}),
}
INTERVALS = ("wald", "profile", "bootstrap")
SANDWICHES = ("robust", "clusters")
# `score` and `update` time the request that is sent the stored fit.
STORED = ("store", "score", "update")
OPTIONS = ("none", "derived", "predict", "curves", "effects", "loo")
OPTIONS += INTERVALS + SANDWICHES + STORED
AXES = {
    "families": tuple(LAWS),
    "models": MODELS,
    "kinds": KINDS,
    "endpoints": tuple(ENDPOINTS),
    "options": OPTIONS,
}

_LABELS = ("categorical", "ordinal")
_EDGES = ("pareto", "uniform")
_SHIFTED = ("weibull", "lognormal", "gamma", "inverse_gamma", "loglogistic", "exponential")
_POOLED = ("bernoulli", "binomial", "poisson", "normal")


def second_parameter(family):
    """The one that gets an equation of its own, if there is any."""
    family = FAMILIES[family]
    if not family.regressed or family.name in _LABELS:
        return None
    others = [p.name for p in family.for_regression().parameters if p.name != family.regressed]
    return others[-1] if others else None


@dataclass(frozen=True)
class Case:
    rows: int
    family: str
    model: str
    kind: str
    endpoint: str
    option: str

    def __str__(self):
        return " ".join(astuple(self)[1:]) + f" n={self.rows}"

    @property
    def has_predictors(self):
        return self.model in ("regression", "equations", "random")

    @property
    def depth(self):
        """How many of the model, the kind of data and the option are not the plainest."""
        return (self.model != "basic") + (self.kind != "plain") + (self.option != "none")

    def is_offered(self):
        return (
            self._has_model() and self._has_kind() and self._has_endpoint() and self._has_option()
        )

    def _has_model(self):
        family = FAMILIES[self.family]
        match self.model:
            case "regression":
                return bool(family.regressed)
            case "inflated":  # For amounts it is the hurdle.
                return family.takes_zeros and family.support.integer
            case "hurdle":
                return family.takes_zeros
            case "mixture":
                return self.family not in ("bernoulli", "laplace", *_LABELS, *_EDGES)
            case "shift":
                return self.family in _SHIFTED
            case "equations":
                return second_parameter(self.family) is not None
            case "random":
                return bool(family.regressed) and self.family not in ("categorical", "laplace")
        return True

    def _has_kind(self):
        if self.kind == "truncated" and self.family == "laplace" and self.has_predictors:
            return False
        partly_seen = self.kind in ("censored", "binned", "truncated")
        return not partly_seen or FAMILIES[self.family].takes_censoring

    def _has_endpoint(self):
        match self.endpoint:
            case "select":
                return self.model not in ("shift", "equations") and self.family not in _LABELS
            case "compare":
                return not self.has_predictors and self.family != "categorical"
            case "pooled":
                is_whole = self.kind in ("plain", "weighted", "csv")
                return self.family in _POOLED and self.model == "basic" and is_whole
            case "batch":
                return self.kind != "csv"
        return True

    def _has_option(self):
        option, endpoint = self.option, self.endpoint
        if endpoint in ("batch", "estimate", "select", "compare"):
            return option == "none"
        if endpoint == "pooled":
            return option in ("none", "derived", "predict")
        has_edge = self.family in _EDGES or (self.family, self.model) == ("exponential", "shift")
        if has_edge and option in ("wald", "loo", *SANDWICHES):
            return False
        if self.family == "laplace" and self.has_predictors and option in SANDWICHES:
            return False
        if self.model == "random" and option in ("bootstrap", "loo", "update", *SANDWICHES):
            return False
        if option in INTERVALS + SANDWICHES:
            return endpoint.endswith("mle")
        if option == "update" and (has_edge or self.model == "shift"):
            return False
        if option in ("loo", "update"):
            return endpoint in ("bayes", "monte_carlo")
        if option == "score":
            return not endpoint.startswith("groups")
        return option != "effects" or self.has_predictors
