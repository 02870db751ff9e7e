"""The families that can be pooled, each with its conjugate population."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from estimand.core.errors import InvalidRequest, NoEstimate
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.pooling.counts import BetaPool, GammaPool
from estimand.core.inference.groups.pooling.measurements import NormalPool
from estimand.core.inference.groups.pooling.pool import Pool
from estimand.core.inference.groups.pooling.spreads import OwnSpreadsPool
from estimand.core.model.model import Model
from estimand.core.problem import GroupsProblem

_SHARED = {"sigma", "variance"}


def _normal_pool(model: Model, count: int) -> Pool:
    is_shared = "sigma" in model.layout.fixed or model.problem.prior.keys() & _SHARED
    return (NormalPool if is_shared else OwnSpreadsPool)(model, count)


_POOLS: Mapping[str, Callable[[Model, int], Pool]] = {
    "bernoulli": BetaPool,
    "binomial": BetaPool,
    "poisson": GammaPool,
    "normal": _normal_pool,
}


def partition_of_rows(request: GroupsProblem) -> Partition:
    """Under the rows' own model, which knows nothing of the population."""
    problem = request.problem
    shared = {name: problem.fixed[name] for name in problem.fixed.keys() & _SHARED}
    unpooled = replace(request, problem=replace(problem, fixed=shared))
    partition = Partition(unpooled, with_prior=False, is_posterior=True)
    if problem.family not in _POOLS:
        message = (
            f"is only for {', '.join(_POOLS)}; pool skewed rows' logarithms as normal, or fit the "
            "groups without it"
        )
        raise InvalidRequest(("pooling",), message)
    if (family := partition.whole.family).support.atom or family.n_components > 1:
        field = "zeros" if family.support.atom else "components"
        message = f"cannot go with `{field}`; give the groups as `random` effects, or remove one"
        raise InvalidRequest(("pooling",), message)
    return partition


def pool_of(model: Model, count: int) -> Pool:
    if not len(model.rows) or (model.rows.trials is not None and not model.rows.trials.any()):
        raise NoEstimate("There are no observations to learn a population from. Send some rows.")
    return _POOLS[model.problem.family](model, count)
