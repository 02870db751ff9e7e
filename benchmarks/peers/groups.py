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

GROUPS, STACKED_GROUPS, ROWS = 10_000, 1_000, 30
STACKED = ("groups_predictors", "groups_predict", "groups_sampled")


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


def stacked_requests(count, rows):
    """By a row's name: its method, its columns (groups, rows), and its other fields."""
    rng = np.random.default_rng(5)
    lives = rng.uniform(1, 100, (count, 1)) * rng.weibull(
        rng.uniform(0.7, 4, (count, 1)), (count, rows)
    )
    x, z = rng.normal(size=(2, count, rows))
    events = rng.poisson(np.exp(rng.normal(1, 0.3, (count, 1)) + 0.5 * x))
    weibull = {"family": "weibull", "observations": lives}
    return {
        "groups_predictors": (
            "mle",
            {"family": "poisson", "observations": events, "predictors": {"x": x, "z": z}},
        ),
        "groups_predict": ("mle", weibull | {"predict": {"quantiles": [0.1]}}),
        "groups_sampled": ("bayes", weibull),
    }


def cut(fields, group):
    """With one group's row of each column; or, for `slice(None)`, with all of them in turn."""
    if isinstance(fields, dict):
        return {name: cut(value, group) for name, value in fields.items()}
    return fields[group].ravel() if isinstance(fields, np.ndarray) else fields


def together(method, fields):
    count, rows = fields["observations"].shape
    body = cut(fields, slice(None)) | {"groups": np.arange(count).repeat(rows)}
    return data.post(f"/v1/groups/{method}", body)


def against_separate_requests(run, name):
    method, fields = stacked_requests(STACKED_GROUPS, ROWS)[name]
    whole = together(method, fields)
    each = [data.post(f"/v1/{method}", cut(fields, g)) for g in range(STACKED_GROUPS)]
    with our_server() as server, server.client(timeout=600) as client:
        ours = timed(lambda: client.send(whole))
        client.send(each[0])
        apart = once(lambda: [client.send(request) for request in each])
    found = answered(ours.result)["groups"].values()
    centre, spread = ("median", "sd") if method == "bayes" else ("estimate", "std_error")
    gaps = [
        abs(group["parameters"][key][centre] - own[centre]) / own[spread]
        for group, reply in zip(found, apart.result, strict=True)
        for key, own in answered(reply)["parameters"].items()
    ]
    run.check(name, max(gaps), 0.15 if method == "bayes" else 1e-6)
    ratio = at_least(apart.seconds / ours.seconds, 10)
    return [name, duration(ours.seconds), duration(apart.seconds), *ratio]


def million_rows():
    rows = []
    with our_server() as server:
        for count in (100, 500, 10_000, 100_000):
            requests = stacked_requests(count, 1_000_000 // count)
            logs = np.log(requests["groups_sampled"][1]["observations"])
            pool = {"family": "normal", "observations": logs, "pooling": "partial"}
            for name, (method, fields) in (requests | {"pooled normal": ("bayes", pool)}).items():
                request = together(method, fields)
                ours = once(lambda request=request: send(server, request))
                rows.append([name, f"{count:,}", str(ours.result.status), *under(ours.seconds, 5)])
    note = "A request must be answered, or refused with 413, in time."
    table("A million rows in groups", note, ["Row", "Groups", "Status", "Seconds", "Target"], rows)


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
    rows = [against_separate_requests(run, name) for name in run.chosen(STACKED)]
    header = ["Row", "One request", "Separate requests", "Ratio", "Target"]
    note = "A Poisson regression, a Weibull's predictions and its posterior, on one connection."
    table(f"{STACKED_GROUPS:,} groups of {ROWS} rows", note, header, rows)
    if run.chosen(["groups_million"]):
        million_rows()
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
