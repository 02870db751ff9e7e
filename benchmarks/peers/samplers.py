"""Effective draws a second, against nutpie and NumPyro."""

from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.peers.effective import (
    Chains,
    agreeing_chains,
    our_chain_ess,
    our_replies,
    our_seconds,
)
from benchmarks.peers.machine import has_avx512
from benchmarks.peers.posteriors import (
    CHAINS,
    DRAWS,
    INTEGRATED,
    MULTILEVEL,
    POSTERIORS,
    WARM_UP,
    WIDE,
)
from benchmarks.peers.run import at_least, duration, figure, table

METHOD = f"""\
We are timed through HTTP at the defaults. The peers are already compiled, and run {CHAINS} chains
of {WARM_UP} warm-up and {DRAWS:,} kept draws; their ESS is ArviZ's least, bulk or tail, over all
parameters. Ours is *measured* likewise where we run chains. Where our draws are weighted, it comes
from the spread of each mean and each 5% and 95% quantile over {{seeds}} seeds, and is again the
least. Each such variance is good to about {{noise:.0%}}, so the least of many is biased low,
against us. *Reported* is the least ESS that the service itself gives."""

RATIOS = """\
Our effective draws a second over the faster peer's, by measured ESS unless the column says
otherwise. AVX-512 is switched off for us alone. In `_integrated` rows, which are not in the mean,
the peers' model is rewritten by hand with the groups integrated out, as the service does inside."""


@dataclass(frozen=True)
class Row:
    name: str
    seconds: float
    seconds_without_avx512: float
    measured: float
    reported: float
    nutpie: Chains
    numpyro: Chains

    def figures(self):
        ours = [duration(self.seconds), figure(self.measured), figure(self.reported)]
        theirs = [
            cell
            for peer in (self.nutpie, self.numpyro)
            for cell in (duration(peer.seconds), figure(peer.ess), figure(peer.rate))
        ]
        return [
            self.name,
            *ours,
            figure(self.measured / self.seconds),
            *theirs,
            self.numpyro.setting,
        ]

    def ratios(self):
        best = max(self.nutpie.rate, self.numpyro.rate)
        return [
            self.measured / self.seconds / best,
            self.reported / self.seconds / best,
            self.measured / self.seconds / self.nutpie.rate,
            self.measured / self.seconds_without_avx512 / best,
        ]


def measure(run, name):
    nutpie, numpyro = (agreeing_chains(run, peer, name) for peer in ("nutpie", "NumPyro"))
    ours = name.removesuffix("_integrated")
    replies, seconds = our_replies(ours, run.seeds), our_seconds(ours)
    without = our_seconds(ours, avx512=False) if has_avx512() else seconds
    reference = max(nutpie, numpyro, key=lambda peer: peer.ess)
    measured = our_chain_ess(ours) or replies.measured_ess(reference)
    return Row(name, seconds, without, measured, replies.reported_ess, nutpie, numpyro)


def _cells(name, ratios, target=None):
    return [name, *at_least(ratios[0], target), *map(figure, ratios[1:])]


def compare(run):
    _compare(run, "Effective draws", POSTERIORS, INTEGRATED)
    _compare(run, "Wide regressions' effective draws", WIDE, {})
    _compare(run, "Multilevel effective draws", MULTILEVEL, {})


def _compare(run, title, posteriors, outside_the_mean):
    rows = [measure(run, name) for name in run.chosen(posteriors)]
    extra = [measure(run, name) for name in run.chosen(outside_the_mean)]
    header = ["Row", "Estimand", "ESS measured", "ESS reported", "ESS/s"]
    header += ["nutpie", "ESS", "ESS/s", "NumPyro", "ESS", "ESS/s", "Its setting"]
    method = METHOD.format(seeds=run.seeds, noise=(2 / (run.seeds - 1)) ** 0.5)
    table(title, method, header, [row.figures() for row in rows + extra])

    cells = [_cells(row.name, row.ratios(), posteriors[row.name].target) for row in rows]
    if len(rows) == len(posteriors):
        means = [geometric_mean(each) for each in zip(*map(Row.ratios, rows), strict=True)]
        cells.append(_cells("**geometric mean**", means, 15))
    cells += [_cells(row.name, row.ratios()) for row in extra]
    header = ["Row", "Ratio", "Target", "By reported ESS", "Against nutpie", "Without AVX-512"]
    table(f"{title} a second, as ratios", RATIOS, header, cells)
