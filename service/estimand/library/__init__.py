"""The Python API: the service's operations in process, on the caller's own tables."""

from estimand.core.errors import Refusal as Refusal
from estimand.library.answers import AllEstimates as AllEstimates
from estimand.library.answers import BayesFit as BayesFit
from estimand.library.answers import GroupFits as GroupFits
from estimand.library.answers import GroupPosteriors as GroupPosteriors
from estimand.library.answers import MapFit as MapFit
from estimand.library.answers import MleFit as MleFit
from estimand.library.answers import Ranking as Ranking
from estimand.library.answers import Scores as Scores
from estimand.library.calls import bayes as bayes
from estimand.library.calls import estimate as estimate
from estimand.library.calls import map as map
from estimand.library.calls import mle as mle
from estimand.library.calls import predict as predict
from estimand.library.calls import select as select
