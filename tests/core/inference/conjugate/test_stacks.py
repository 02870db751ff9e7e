"""A stack of groups gives what each group gives alone."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from estimand.core.errors import NoEstimate
from estimand.core.inference.conjugate import match, match_stack
from tests.core.inference.conjugate.cases import (
    CASES,
    WITHOUT_PREDICTORS,
    assert_close,
    model_of,
    take,
)

SIZES = np.array([5, 0, 1, 9, 2, 7])


def answer(posterior, problem):
    marginals = posterior.marginals(0.9, [0.2, 0.7])[problem]
    return {
        "parameters": {name: asdict(marginal) for name, marginal in marginals.items()},
        "posterior": posterior.specs()[problem],
        "covariance": posterior.covariances()[problem].matrix,
        "log_evidence": float(posterior.log_evidence[problem]),
    }


@pytest.mark.parametrize("priors", ["shared", "default", "own"])
@pytest.mark.parametrize("name", WITHOUT_PREDICTORS)
def test_a_stack_equals_singles(name, priors):
    case = CASES[name]
    columns, starts = case.draw(1, SIZES.sum()), SIZES.cumsum() - SIZES
    real = np.arange(SIZES.max()) < SIZES[:, None]
    places = np.where(real, starts[:, None] + np.arange(SIZES.max()), 0)
    given = [{} if priors == "default" else case.prior] * len(SIZES)
    if priors == "own":
        earlier = (case.body(case.draw(seed, 3)) for seed in range(len(SIZES)))
        given = [match(model_of(body)).specs()[0] for body in earlier]
    singles = [
        model_of(case.body(take(columns, rows[kept]), prior=prior))
        for rows, kept, prior in zip(places, real, given, strict=True)
    ]
    whole = model_of(case.body(columns, prior=given[0]))
    own = [single.prior for single in singles] if priors == "own" else None
    stack = match_stack(replace(whole, rows=whole.rows.stack(places, real)), own)

    assert stack.proper.sum() >= (4 if priors == "default" else len(SIZES))
    for problem, single in enumerate(singles):
        if stack.proper[problem]:
            assert_close(answer(stack, problem), answer(match(single), 0))
        else:
            with pytest.raises(NoEstimate) as refused:
                match(single)
            assert str(refused.value) == str(stack.refusal(problem))


def test_one_prior_that_is_not_conjugate_leaves_the_stack_to_the_sampler():
    case = CASES["bernoulli"]
    model = model_of(case.body(case.draw(1, 4)))
    other = model_of(case.body(case.draw(1, 4), prior={"p": case.prior["p"] | {"upper": 0.5}}))
    stack = replace(model, rows=model.rows.stack(np.arange(4).reshape(2, 2)))
    assert match_stack(stack, [model.prior, other.prior]) is None
