"""An MLE, a chained conjugate update and a refusal, through the generated Python client."""

import json
import sys

from estimand_client import Client
from estimand_client.api.estimation import bayes, mle
from estimand_client.models import (
    BayesRequest,
    BayesResult,
    BetaPrior,
    FamilyName,
    MleRequest,
    MleResult,
    Prior,
    Problem,
)

client = Client(base_url=sys.argv[1], httpx_args={"trust_env": False})
coin = FamilyName.BERNOULLI

fit = mle.sync(client=client, body=MleRequest(family=coin, observations=[1, 0, 0, 1, 0]))
assert isinstance(fit, MleResult)

prior = Prior()
prior["p"] = BetaPrior(family="beta", alpha=2, beta=2)
for tosses in ([1, 1, 0], [1, 0, 0, 0]):
    request = BayesRequest(family=coin, observations=[*tosses], prior=prior)
    update = bayes.sync(client=client, body=request)
    assert isinstance(update, BayesResult)
    assert isinstance(update.posterior, Prior)
    prior = update.posterior
p = prior["p"]
assert isinstance(p, BetaPrior)

refused = mle.sync(client=client, body=MleRequest(family=coin, observations=[1, 2]))
assert isinstance(refused, Problem)
assert refused.errors

found = {
    "estimate": fit.parameters["p"].estimate,
    "posterior": [p.alpha, p.beta],
    "refusal": [refused.code, refused.errors[0].pointer],
}
print(json.dumps(found))
