"""Send a design's replicates to one method, and count what its intervals and tests get wrong."""

import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.support import call

LEAST_COVERAGE = 0.93
MOST_ON_ONE_SIDE = 0.05
MOST_REJECTIONS = 0.07
ALPHA = 0.05
# A bound is broken where it is missed by more than this many of the study's own standard errors.
_ERRORS_ALLOWED = 2

_ROW_FIELDS = {
    "observations",
    "weights",
    "trials",
    "exposure",
    "std_errors",
    "right_censored",
    "left_censored",
    "interval_upper",
}
_NOT_STACKED = {"groups", "predictors", "predict", "clusters", "truncation", "summary"}


@dataclass(frozen=True)
class Rate:
    """A mean over replicates, with its Monte Carlo standard error."""

    value: float
    error: float

    @staticmethod
    def of(outcomes):
        count = len(outcomes)
        if not count:
            return Rate(np.nan, np.nan)
        return Rate(np.mean(outcomes), np.std(outcomes) / np.sqrt(count))

    def exceeds(self, bound):
        return self.value - _ERRORS_ALLOWED * self.error > bound


@dataclass(frozen=True)
class Score:
    """Of one truth, over the replicates that gave an interval for it."""

    missed: Rate
    too_high: Rate
    """The interval lies wholly above the truth."""
    too_low: Rate
    rejected: Rate
    """Of a true null; NaN where there is no test."""
    absent: int
    """Answers that had no interval."""
    at_edge: bool

    @property
    def fails(self):
        lopsided = any(side.exceeds(MOST_ON_ONE_SIDE) for side in (self.too_high, self.too_low))
        return (
            np.isnan(self.missed.value)
            or self.missed.exceeds(1 - LEAST_COVERAGE)
            or self.rejected.exceeds(MOST_REJECTIONS)
            or (lopsided and not self.at_edge)
        )


def study(design, method, count, seed=0):
    """A `Score` for each truth, and the refusals by code. Every method sees the same data."""
    rng = np.random.default_rng([seed, zlib.crc32(design.name.encode())])
    replicates = [design.simulate(rng) for _ in range(count)]
    answers = _answers(method, [replicate.request for replicate in replicates])
    refusals = Counter(answer["error"]["code"] for answer in answers if "error" in answer)
    answered = [(r, a) for r, a in zip(replicates, answers, strict=True) if "error" not in a]
    scores = {
        key: _score([(r.truths[key], _summary(a, key)) for r, a in answered], key in design.edges)
        for key in replicates[0].truths
    }
    return scores, refusals


def _answers(method, requests):
    # Groups share a default prior that is scaled from the whole table, so only MLE is stacked.
    if method == "mle" and (stacked := _as_groups(requests)) is not None:
        status, reply = call("/v1/groups/mle", stacked)
        if status == 200:
            return [reply["groups"][str(place)] for place in range(len(requests))]
    return [_answer(method, request) for request in requests]


def _answer(method, request):
    status, reply = call(f"/v1/{'groups/' * ('groups' in request)}{method}", request)
    return reply if status == 200 else {"error": reply.get("error", reply)}


def _as_groups(requests):
    """One request with a group for each of these, where the service would fit them side by side."""
    first = requests[0]
    shared = {field: value for field, value in first.items() if field not in _ROW_FIELDS}
    if shared.keys() & _NOT_STACKED or any(request.keys() != first.keys() for request in requests):
        return None
    if any(repr(request[field]) != repr(shared[field]) for request in requests for field in shared):
        return None
    sizes = [len(request["observations"]) for request in requests]
    columns = {
        field: np.concatenate(
            [np.broadcast_to(r[field], size) for r, size in zip(requests, sizes, strict=True)]
        )
        for field in first.keys() & _ROW_FIELDS
    }
    return shared | columns | {"groups": np.repeat(np.arange(len(requests)), sizes)}


def _summary(answer, key):
    """What the answer holds at `key`, as a mapping with `interval` and perhaps `p_value`."""
    if "/" not in key:
        return (answer["parameters"] | answer.get("derived", {})).get(key, {})
    for step in key.split("/"):
        answer = answer[int(step)] if isinstance(answer, list) else answer[step]
    return answer if isinstance(answer, dict) else {"interval": answer}


def _score(pairs, at_edge):
    misses = [_misses(truth, found["interval"]) for truth, found in pairs if found.get("interval")]
    too_high, too_low = np.reshape(misses, (-1, 2)).T
    tests = [found.get("p_value") for truth, found in pairs if truth == 0]
    rejected = [p_value < ALPHA for p_value in tests if p_value is not None]
    rates = map(Rate.of, (too_high + too_low, too_high, too_low, rejected))
    return Score(*rates, absent=len(pairs) - len(misses), at_edge=at_edge)


def _misses(truth, interval):
    """The chances that the truth is below and above the interval, whose null ends are unbounded."""
    low = -np.inf if interval[0] is None else interval[0]
    high = np.inf if interval[1] is None else interval[1]
    if hasattr(truth, "cdf"):
        is_count = hasattr(truth, "pmf")
        return truth.cdf(np.ceil(low) - 1 if is_count else low), truth.sf(high)
    return float(truth < low), float(truth > high)
