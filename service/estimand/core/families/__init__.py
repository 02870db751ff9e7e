"""The registry. A new family is one file and one entry here."""

from estimand.core.families.base.family import Family
from estimand.core.families.bernoulli import Bernoulli
from estimand.core.families.beta import Beta
from estimand.core.families.beta_binomial import BetaBinomial
from estimand.core.families.binomial import Binomial
from estimand.core.families.categorical import Categorical
from estimand.core.families.cauchy import Cauchy
from estimand.core.families.exponential import Exponential
from estimand.core.families.gamma import Gamma
from estimand.core.families.generalized_pareto import GeneralizedPareto
from estimand.core.families.geometric import Geometric
from estimand.core.families.gev import Gev
from estimand.core.families.gumbel import Gumbel
from estimand.core.families.inverse_gamma import InverseGamma
from estimand.core.families.inverse_gaussian import InverseGaussian
from estimand.core.families.laplace import Laplace
from estimand.core.families.logistic import Logistic
from estimand.core.families.loglogistic import Loglogistic
from estimand.core.families.lognormal import Lognormal
from estimand.core.families.negative_binomial import NegativeBinomial
from estimand.core.families.normal import Normal
from estimand.core.families.ordinal import Ordinal
from estimand.core.families.pareto import Pareto
from estimand.core.families.poisson import Poisson
from estimand.core.families.student_t import StudentT
from estimand.core.families.uniform import Uniform
from estimand.core.families.weibull import Weibull

_REGISTERED = (
    Bernoulli(),
    Binomial(),
    Categorical(),
    Ordinal(),
    Poisson(),
    Geometric(),
    NegativeBinomial(),
    BetaBinomial(),
    Normal(),
    Lognormal(),
    StudentT(),
    Cauchy(),
    Laplace(),
    Logistic(),
    Gumbel(),
    Gev(),
    GeneralizedPareto(),
    Exponential(),
    Gamma(),
    InverseGamma(),
    InverseGaussian(),
    Weibull(),
    Loglogistic(),
    Pareto(),
    Beta(),
    Uniform(),
)

FAMILIES: dict[str, Family] = {family.name: family for family in _REGISTERED}
