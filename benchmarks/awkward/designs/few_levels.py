"""Random effects with 6 and with 30 levels of unequal sizes, under the default priors."""

import numpy as np

from benchmarks.awkward.design import Replicate, design
from benchmarks.multilevel.designs import outcomes

ROWS_A_LEVEL = {"normal": 8, "bernoulli": 20, "poisson": 8}
# Enough to place a limit to a tenth of an sd, which costs no coverage that this study could see.
MIN_ESS = 500


def levels(family, count, slope_sd=None):
    """Each replicate draws its sd afresh, from 0.3 to 1.2. `between` is constant within a level."""

    def simulate(rng):
        sizes = 2 + rng.poisson((ROWS_A_LEVEL[family] - 2) * rng.gamma(3, 1 / 3, count))
        g, sd = np.arange(count).repeat(sizes), rng.uniform(0.3, 1.2)
        within, between, effects = rng.normal(size=len(g)), g % 2, rng.normal(0, sd, count)
        slopes = 0.3 + rng.normal(0, slope_sd or 0, count)
        request = {
            "family": family,
            "observations": outcomes(rng, family, slopes[g] * within + 0.4 * between + effects[g]),
            "predictors": {"within": within, "between": between},
            "random": {"g": {"labels": g, "slopes": ["within"] * bool(slope_sd)}},
            "random_effects": True,
            "min_ess": MIN_ESS,
        }
        truths = {"coef[within]": 0.3, "coef[between]": 0.4, "g.sd[intercept]": sd}
        truths["random_effects/g/0/intercept"] = effects[0]
        return Replicate(request, truths | ({"g.sd[within]": slope_sd} if slope_sd else {}))

    return simulate


for family in ROWS_A_LEVEL:
    for count in (6, 30):
        design(f"{family}_{count}", methods=["bayes"])(levels(family, count))
design("normal_slopes_6", methods=["bayes"])(levels("normal", 6, slope_sd=0.5))
