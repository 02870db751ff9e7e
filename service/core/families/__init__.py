"""The registry. A new family is one file and one entry here."""

from service.core.families.base import Family
from service.core.families.bernoulli import Bernoulli
from service.core.families.beta import Beta
from service.core.families.beta_binomial import BetaBinomial
from service.core.families.binomial import Binomial
from service.core.families.categorical import Categorical
from service.core.families.cauchy import Cauchy
from service.core.families.exponential import Exponential
from service.core.families.gamma import Gamma
from service.core.families.generalized_pareto import GeneralizedPareto
from service.core.families.geometric import Geometric
from service.core.families.gev import Gev
from service.core.families.gumbel import Gumbel
from service.core.families.inverse_gamma import InverseGamma
from service.core.families.laplace import Laplace
from service.core.families.logistic import Logistic
from service.core.families.loglogistic import Loglogistic
from service.core.families.lognormal import Lognormal
from service.core.families.negative_binomial import NegativeBinomial
from service.core.families.normal import Normal
from service.core.families.pareto import Pareto
from service.core.families.poisson import Poisson
from service.core.families.student_t import StudentT
from service.core.families.uniform import Uniform
from service.core.families.weibull import Weibull

_REGISTERED = (
    Bernoulli(),
    Binomial(),
    Categorical(),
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
    Weibull(),
    Loglogistic(),
    Pareto(),
    Beta(),
    Uniform(),
)

FAMILIES: dict[str, Family] = {family.name: family for family in _REGISTERED}
