"""Run the Python that the recipes show."""

import re
from pathlib import Path

import numpy as np

from tests.support import ok

RECIPES = Path(__file__).parents[4] / "docs" / "recipes"


def function_in(page, name):
    (code,) = re.findall(r"```python\n(.*?)```", (RECIPES / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return names[name]


def test_the_bandit_settles_on_the_best_arm_and_loses_no_reward():
    step, rng = function_in("bandit.md", "step"), np.random.default_rng(0)
    rates = {"red": 0.05, "blue": 0.3, "green": 0.1}
    state, played, rewards, total = {arm: {} for arm in rates}, [], [], 0
    for _ in range(20):
        total += sum(rewards)
        state, played = step(ok, state, played, rewards)
        rewards = [int(rng.random() < rates[arm]) for arm in played]
    assert played.count("blue") > 80
    assert sum(arm["p"]["alpha"] - 1 for arm in state.values()) == total
    assert sum(arm["p"]["alpha"] + arm["p"]["beta"] - 2 for arm in state.values()) == 1900


def test_the_pooled_ranking_finds_worse_endpoints_than_raw_rates_do():
    rng = np.random.default_rng(0)
    requests, rates = np.ceil(rng.lognormal(4, 2, 3000)).astype(int), rng.beta(1, 80, 3000)
    errors = rng.binomial(requests, rates)
    ranked = function_in("error-rates.md", "worst")(ok, np.arange(3000), errors, requests)
    found, raw = rates[np.array(ranked, dtype=int)], rates[np.argsort(-errors / requests)[:20]]
    assert found.min() > np.quantile(rates, 0.9)
    assert found.mean() > 1.5 * raw.mean()
