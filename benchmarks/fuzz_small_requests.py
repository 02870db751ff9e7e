"""Requests under 10 KB, from two sources: built from the registry, and the manual's made extreme.

The second source reaches every documented feature, with no generator to keep up.
"""

import copy
import json
import random
import re
from pathlib import Path

from tests.api.extreme_requests import EXTREMES, for_each_request

LARGEST_BYTES = 10_000
EXAMPLE = re.compile(r"^ *```json POST (\S+)\n((?s:.*?))^ *```$", re.MULTILINE)
COUNTS = [0, 1, 1000, 10**5, 10**7, 10**9, 10**12, 10**15, 10**18]
FACTORS = [1e-300, 1e-9, 0.01, 1000, 10**7, 10**12, 10**18]
WORK_FIELDS = {"draws", "min_ess", "bootstrap", "seed"}
CHUNK = 500


def small_requests(count, seed):
    """`count` pairs of a path and a body."""
    rng, examples, built = random.Random(seed), manual_examples(), []
    while count:
        built = built or built_requests(rng.getrandbits(32))
        if rng.random() < 0.3:
            path, body = copy.deepcopy(rng.choice(examples))
            for _ in range(rng.randint(1, 3)):
                make_extreme(body, rng)
        else:
            path, body = built.pop()
        if rng.random() < 0.15:
            body = lengthened(body, rng)
        if size(body) < LARGEST_BYTES:
            count -= 1
            yield path, body


def size(body):
    return len(json.dumps(body, separators=(",", ":")))


def manual_examples():
    pages = sorted((Path(__file__).parents[1] / "docs").rglob("*.md"))
    found = (match for page in pages for match in EXAMPLE.findall(page.read_text("utf-8")))
    return [(path, json.loads(body)) for path, body in found]


def built_requests(seed):
    found = []
    for_each_request(found.append, CHUNK, seed)
    return found


def fields(value):
    """Each field of each object, at any depth, as the object and the key."""
    if isinstance(value, dict):
        for key in sorted(value.keys() - WORK_FIELDS):
            yield value, key
            yield from fields(value[key])
    elif isinstance(value, list):
        for item in value:
            yield from fields(item)


def is_number(value):
    return type(value) in (int, float)


def make_extreme(body, rng):
    """Replace one number, scale one column, or weight the rows."""
    if isinstance(rows := body.get("observations"), list) and rng.random() < 0.2:
        body["weights"] = [rng.choice(FACTORS)] * len(rows)
        return
    numeric = [
        (owner, key)
        for owner, key in fields(body)
        if any(map(is_number, owner[key] if isinstance(owner[key], list) else [owner[key]]))
    ]
    if not numeric:
        return
    owner, key = rng.choice(numeric)
    value, extreme = owner[key], rng.choice(rng.choice([COUNTS, EXTREMES]))
    if is_number(value):
        owner[key] = extreme
    elif rng.random() < 0.5:
        value[rng.randrange(len(value))] = extreme
    else:
        factor = rng.choice(FACTORS)
        owner[key] = [item * factor if is_number(item) else item for item in value]


def lengthened(body, rng):
    """With more rows, more groups or more points asked for, up to the limit of size."""
    rows = len(body.get("observations") or ())
    times = max(1, int(rng.random() * LARGEST_BYTES / size(body)))
    longer, more_groups = copy.deepcopy(body), rng.random() < 0.5
    for owner, key in list(fields(longer)):
        values = owner[key]
        if not isinstance(values, list) or not values:
            continue
        if key == "quantiles":
            owner[key] = [(n + 1) / 1000 for n in rng.sample(range(999), min(times, 999))]
        elif key == "groups" and more_groups:
            owner[key] = values + [f"{label}{n}" for n in range(1, times) for label in values]
        elif key == "at" or len(values) == rows:
            owner[key] = values + [varied(v, rng) for _ in range(1, times) for v in values]
    return longer


def varied(value, rng):
    """Rows that repeat exactly would be condensed into a few."""
    if type(value) is float:
        return float(f"{value * rng.uniform(0.9, 1):.4g}")
    return value - rng.randrange(value // 10) if type(value) is int and value > 20 else value
