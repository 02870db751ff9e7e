"""From starting a process to holding a first posterior, imports and compile time included.

Caches on disk are left as they are, so a peer that has met the model before is the quicker for it.
"""

import json
import statistics
import subprocess
import sys
import time

from benchmarks.peers import data
from benchmarks.peers.machine import our_server
from benchmarks.peers.posteriors import POSTERIORS
from benchmarks.peers.run import Timed, answered, at_least, duration, once, send, table, under

ROWS = ("weibull", "logistic_1000x10")
STARTS = 3


def our_first(name):
    request = data.post(POSTERIORS[name].path, POSTERIORS[name].body)
    with our_server() as server:
        first = once(lambda: send(server, request))
    return Timed(server.seconds_to_ready + first.seconds, answered(first.result)["parameters"])


def their_first(peer, name):
    """Timed to the answer, not to the exit."""
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.peers.peer_runs", peer, name]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        medians = json.loads(process.stdout.readline())
        return Timed(time.perf_counter() - began, medians)


def row(run, name):
    starts = [our_first(name) for _ in range(STARTS)]
    ours, seconds = starts[0].result, statistics.median(start.seconds for start in starts)
    theirs = {peer: their_first(peer, name) for peer in ("nutpie", "NumPyro")}
    for peer, first in theirs.items():
        gaps = [abs(ours[key]["median"] - at) / ours[key]["sd"] for key, at in first.result.items()]
        run.check(f"first {name}, {peer}", max(gaps))
    times = [first.seconds for first in theirs.values()]
    return [name, *map(duration, (seconds, *times)), *at_least(min(times) / seconds, 3)]


def idle():
    ready, megabytes = [], []
    for _ in range(STARTS):
        with our_server() as server:
            time.sleep(0.5)
            ready.append(server.seconds_to_ready)
            megabytes += server.resident_megabytes()
    return [
        ["seconds to ready", *under(statistics.median(ready), 2)],
        ["MB resident in the largest idle process", *under(max(megabytes), 150)],
    ]


def compare(run):
    header = ["Row", "Estimand", "nutpie", "NumPyro", "Ratio", "Target"]
    table("First posterior", __doc__, header, [row(run, name) for name in run.chosen(ROWS)])
    if run.chosen(["idle"]):
        table("Start-up", f"Over {STARTS} starts.", ["What", "Estimand", "Target"], idle())
