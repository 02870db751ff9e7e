"""The service that one would write in Estimand's place: FastAPI around SciPy and statsmodels.

Its handlers are `async`, which on one core is the faster kind, and it keeps no access log.
"""

import sys
from contextlib import contextmanager

import numpy as np
from pydantic import BaseModel

from benchmarks.peers import routes
from benchmarks.peers.empty import app
from benchmarks.peers.machine import TIMED_CORE, as_client
from tests.harness import free_port, run_server


class Fit(BaseModel):
    family: str
    observations: list[float]
    predictors: list[list[float]] | None = None


@app.post("/v1/mle")
async def mle(fit: Fit) -> dict[str, float]:
    y = np.array(fit.observations)
    if fit.predictors is None:
        return getattr(routes, fit.family)(y)
    design = routes.with_constant(np.array(fit.predictors))
    return routes.statsmodels_fit(fit.family, y, design, "lbfgs")


@contextmanager
def their_server():
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"{__name__}:app", "--port", port]
    flags = ["--no-access-log", "--no-proxy-headers", "--timeout-keep-alive", 600]
    with as_client(), run_server(command + flags, port, core=TIMED_CORE) as server:
        yield server
