"""Fit the prices in core/work.py to processor time. Do so after a change to a hot loop.

python -m benchmarks.fuzz_costs 10000 --show 0.2 > slow.txt
python -m benchmarks.prices count slow.txt > counts.txt
python -m benchmarks.prices fit counts.txt

A request that takes far longer than its count has a loop that is not charged.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import least_squares

from estimand.api.endpoints import answer, warm_up
from estimand.core import work
from estimand.core.limits import Limits

PRICES = {name: price for name, price in vars(work).items() if isinstance(price, work.Price)}
PARTS = [(name, part) for name in PRICES for part in ("call", "value")]
# Halving a price costs the fit as much as a request that is 15% out: this keeps rare steps' prices.
INERTIA = 0.2
# In shorter requests, what is done once and never charged would blur the prices.
LEAST_SECONDS = 0.1


def counted(path, body, limits):
    """The seconds of one request, and how often each price was charged and for how many values."""
    calls, values, charge = Counter(), Counter(), work.Price.charge

    def recording(price, count=0):
        calls[id(price)] += 1
        values[id(price)] += count
        charge(price, count)

    payload, began = json.dumps(body, separators=(",", ":")).encode(), time.thread_time()
    with patch.object(work.Price, "charge", recording):
        reply = answer(path, payload, "application/json", limits)
    return {
        "seconds": time.thread_time() - began,
        "ran_out": b"ESTIMAND_MAX_WORK" in reply.body,
        "call": {name: calls[id(price)] for name, price in PRICES.items()},
        "value": {name: int(values[id(price)]) for name, price in PRICES.items()},
    }


def fit(lines):
    """Least squares in the log of each request's time, over factors of today's prices."""
    lines = [line for line in lines if line["seconds"] > LEAST_SECONDS]
    today = np.array([getattr(PRICES[name], part) for name, part in PARTS])
    counts = np.array([[line[part].get(name, 0) for name, part in PARTS] for line in lines])
    shares = counts * today / np.array([1e6 * line["seconds"] for line in lines])[:, None]

    def errors(logs):
        return np.append(np.log(shares @ np.exp(logs)), INERTIA * logs)

    factors = np.exp(least_squares(errors, np.zeros(len(today))).x)
    for name, (call, value) in zip(PRICES, (today * factors).reshape(-1, 2), strict=True):
        print(f"{name} = Price({float(f'{call:.2g}'):g}, {float(f'{value:.2g}'):g})")
    for title, ratios in (("today", 1 / shares.sum(axis=1)), ("fitted", 1 / (shares @ factors))):
        spread = np.percentile(ratios, [0, 5, 50, 95, 100]).round(2)
        print(f"\nµs a unit, {title}, in {len(lines)} requests (least, 5, 50, 95%, most): {spread}")
    for place in np.argsort(-ratios)[:12]:
        print(f"{ratios[place]:.2f} µs a unit: {lines[place]['source']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["count", "fit"])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--max-work", type=int, default=Limits().max_work)
    flags = parser.parse_args()
    lines = [
        {"source": f"{file.name}:{number}"} | json.loads(text)
        for file in flags.files
        for number, text in enumerate(file.read_text().splitlines())
    ]
    if flags.task == "fit":
        fit(lines)
        return
    warm_up()
    for line in lines:
        found = counted(line["path"], line["body"], Limits(max_work=flags.max_work))
        print(json.dumps({"source": line["source"], **found}), flush=True)


if __name__ == "__main__":
    main()
