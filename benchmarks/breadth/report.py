"""What each request cost, as tables."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from benchmarks.breadth.cases import Case

EXPECTED = ("ok", "no_estimate", "too_large", "deadline_exceeded")


@dataclass(frozen=True)
class Outcome:
    case: Case
    seconds: float
    need: float
    status: str
    detail: str

    @classmethod
    def of(cls, case, seconds, need, reply):
        """With the least expected of the reply's problems, or of its parts'."""
        parts = [reply.get(method, {}) for method in ("mle", "map", "bayes")]
        parts += reply.get("groups", {}).values()
        found = [reply, *(item["body"] for item in reply.get("results", ()))]
        found += [part.get("error", {}) for part in parts]
        problems = [each for each in found if "code" in each] or [{"code": "ok", "detail": ""}]
        worst = min(problems, key=lambda problem: problem["code"] in EXPECTED)
        return cls(case, seconds, need, worst["code"], worst["detail"])


def _grouped(outcomes, key):
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return sorted(groups.items())


def _row(*cells):
    print("| " + " | ".join(f"{c:,.1f}" if isinstance(c, float) else str(c) for c in cells) + " |")


def _heading(*names):
    print()
    _row(*names)
    _row(*["---"] * len(names))


def report_costs(outcomes, weibull_seconds, worst):
    costliest = sorted(outcomes, key=lambda each: -each.seconds)
    print(f"\n## {outcomes[0].case.rows:,} rows: {len(outcomes):,} requests\n")
    print(f"A plain Weibull fit takes {1e3 * weibull_seconds:.2f} ms.")
    _heading("Costliest", "ms", "Weibull fits", "× need", "Status")
    for each in costliest[:worst]:
        seconds = each.seconds
        _row(each.case, 1e3 * seconds, seconds / weibull_seconds, seconds / each.need, each.status)
    for title, key in (
        ("Work", lambda each: f"{each.case.endpoint} {each.case.option}"),
        ("Model", lambda each: each.case.model),
    ):
        _heading(title, "Requests", "Median ms", "Median fits", "Over 50", "Worst", "Which")
        for name, alike in _grouped(costliest, key):
            fits = [each.seconds / weibull_seconds for each in alike]
            middle, over = median(fits), sum(each > 50 for each in fits)
            milliseconds = 1e3 * weibull_seconds * middle
            _row(name, len(alike), milliseconds, middle, over, fits[0], alike[0].case)
    if top := next((each for each in costliest if each.case.option != "bootstrap"), None):
        fits = top.seconds / weibull_seconds
        print(f"\nThe worst but for the bootstrap is {fits:,.0f} plain Weibull fits: {top.case}.")


def report_failures(outcomes):
    failed = (each for each in outcomes if each.status != "ok")
    print("\n## Requests without a whole answer\n")
    for (status, detail), alike in _grouped(failed, lambda each: (each.status, each.detail)):
        shown = alike[:3] if status in ("no_estimate", "too_large") else alike[:20]
        print(f"- {len(alike)} × `{status}` {detail}\n  {'; '.join(str(o.case) for o in shown)}")
