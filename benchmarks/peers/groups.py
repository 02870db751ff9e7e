"""Many groups in one request, through HTTP."""

import numpy as np

from benchmarks.peers import data, routes
from benchmarks.peers.machine import our_server
from benchmarks.peers.posteriors import POOLED
from benchmarks.peers.run import (
    answered,
    at_least,
    duration,
    figure,
    gap,
    once,
    send,
    table,
    timed,
    under,
)
from tests.harness import watching_memory

GROUPS, ROWS = 10_000, 30


def weibull_groups(run):
    rng = np.random.default_rng(4)
    x = rng.uniform(1, 100, (GROUPS, 1)) * rng.weibull(
        rng.uniform(0.7, 4, (GROUPS, 1)), (GROUPS, ROWS)
    )
    body = {"family": "weibull", "observations": x.ravel(), "groups": np.arange(x.size) // ROWS}
    brief = {"interval_method": "wald", "include": ["estimate", "std_error", "interval"]}
    loop, rows = once(lambda: [routes.weibull(each) for each in x]), []
    with our_server() as server:
        for name, fields, target in (("`wald` and `include`", brief, 30), ("defaults", {}, 10)):
            request = data.post("/v1/groups/mle", body | fields)
            ours = timed(lambda request=request: send(server, request))
            found = answered(ours.result)["groups"]
            gaps = [gap(found[str(g)]["parameters"], fit) for g, fit in enumerate(loop.result)]
            run.check(f"Weibull groups, {name}", max(gaps))
            ratio = at_least(loop.seconds / ours.seconds, target)
            rows.append([name, duration(ours.seconds), duration(loop.seconds), *ratio])
    header = ["Request", "Estimand", "A loop over SciPy's fit, in process", "Ratio", "Target"]
    table(f"{GROUPS:,} Weibull groups of {ROWS} rows", __doc__, header, rows)


def against_nutpie(run, name):
    # Imported late, so that the other rows need not wait for ArviZ to load.
    from benchmarks.peers.effective import agreeing_chains, our_replies, our_seconds

    nutpie = agreeing_chains(run, "nutpie", name)
    rate = our_replies(name, run.seeds).measured_ess(nutpie) / our_seconds(name)
    return [name, figure(rate), figure(nutpie.rate), *at_least(rate / nutpie.rate, 10)]


def pooled(count):
    request = data.post("/v1/groups/bayes", data.binomial_groups(count))
    with our_server() as server, watching_memory(server) as samples:
        ours = once(lambda: send(server, request))
    answered(ours.result)
    each = f"{figure(1e6 * ours.seconds / count)} µs"
    return [f"{count:,}", duration(ours.seconds), each, *under(max(map(sum, samples)), 500)]


def compare(run):
    if run.chosen(["weibull_groups"]):
        weibull_groups(run)
    rows = [against_nutpie(run, name) for name in run.chosen(POOLED)]
    note = f"Effective draws a second; ours from the spread of estimates over {run.seeds} seeds."
    table("Partial pooling", note, ["Row", "Estimand", "nutpie", "Ratio", "Target"], rows)
    if run.chosen(["pooled_growth"]):
        note = (
            "Binomial groups. Memory is the peak resident in all the server's processes together."
        )
        rows = [pooled(count) for count in (2_500, 5_000, 10_000, 20_000)]
        table(
            "Growth of partial pooling", note, ["Groups", "Time", "A group", "MB", "Target"], rows
        )
