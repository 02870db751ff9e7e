"""Small requests a second, each server on one core and eight connections from another."""

import statistics
import time
from contextlib import ExitStack

from benchmarks.peers import data
from benchmarks.peers.machine import our_server
from benchmarks.peers.run import answered, at_least, figure, gap, send, table
from benchmarks.peers.wrapper import their_server

CONNECTIONS, ROUNDS, SECONDS = 8, 3, 1.0


def rate(server, request):
    with ExitStack() as stack:
        clients = [stack.enter_context(server.client()) for _ in range(CONNECTIONS)]
        for client in clients:
            client.socket.sendall(request)
        count, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < SECONDS:
            for client in clients:
                if (status := client.read().status) != 200:
                    raise RuntimeError(f"status {status} under load")
                client.socket.sendall(request)
            count += CONNECTIONS
        for client in clients:
            client.read()
        return count / elapsed


def rates(*contenders):
    """The median rate of each (server, request). They take turns, so drift touches all alike."""
    rounds = [[rate(*contender) for contender in contenders] for _ in range(ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def ask(server, request):
    return answered(send(server, request))


def weibull(run, ours, theirs):
    body = data.sample("weibull", 100)
    request, wald = (
        data.post("/v1/mle", body | more) for more in ({}, {"interval_method": "wald"})
    )
    run.check("weibull, SciPy", gap(ask(ours, request)["parameters"], ask(theirs, request)))
    us, by_wald, them = rates((ours, request), (ours, wald), (theirs, request))
    return [
        [figure(us), "around SciPy's fit, n = 100", figure(them), *at_least(us / them, 3)],
        [f"{figure(by_wald)} with `wald`", "the same", figure(them), figure(by_wald / them), ""],
    ]


ROWS = {"weibull": weibull}


def compare(run):
    if not (names := run.chosen(ROWS)):
        return
    with our_server() as ours, their_server() as theirs:
        rows = [[name, *row] for name in names for row in ROWS[name](run, ours, theirs)]
    header = ["Row", "Estimand", "FastAPI", "Its rate", "Ratio", "Target"]
    table("Requests a second", __doc__, header, rows)
