"""Marginal effects on 100,000 rows: their cost over the fit's, and against statsmodels.

python -m benchmarks.effects
"""

from functools import partial
from time import process_time

import numpy as np
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

import estimand

ROWS, PREDICTORS = 100_000, 10


def seconds(work):
    times = []
    for _ in range(2):
        start = process_time()
        work()
        times.append(process_time() - start)
    return min(times)


def main():
    random = np.random.default_rng(0)
    x = random.standard_normal((PREDICTORS, ROWS))
    x[0] = x[0] > 0
    y = random.normal(0, 0.3, PREDICTORS) @ x + random.logistic(size=ROWS) > 0
    columns = {f"x{place}": column for place, column in enumerate(x)}
    request = {"family": "bernoulli", "observations": y, "predictors": columns}
    for method in (estimand.mle, estimand.bayes):
        alone = seconds(partial(method, **request))
        both = seconds(partial(method, **request, marginal_effects=list(columns)))
        print(f"{method.__name__}: {alone:.2f} s, and {both:.2f} s with {PREDICTORS} effects")
    peer = sm.Logit(y, sm.add_constant(x.T))
    both = seconds(lambda: peer.fit(disp=0).get_margeff(dummy=True))
    print(f"statsmodels: {both:.2f} s with {PREDICTORS} effects")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
