"""Awkward simulated designs, each as a request and as an lme4 formula."""

from dataclasses import dataclass

import numpy as np

STRUCTURES = {
    "intercept": ("(1 | a)", {"a": {}}),
    "slope": ("(1 + x | a)", {"a": {"slopes": ["x"]}}),
    "uncorrelated": ("(1 + x || a)", {"a": {"slopes": ["x"], "correlated": False}}),
    "two slopes": ("(1 + x + u | a)", {"a": {"slopes": ["x", "u"]}}),
    "crossed": ("(1 | a) + (1 | b)", {"a": {}, "b": {}}),
    "nested": ("(1 | a) + (1 | b)", {"a": {}, "b": {}}),
}
SHARES = [0.4, 0.2, 0.08, 0.06, 0.16, 0.1]


@dataclass(frozen=True)
class Design:
    family: str
    structure: str
    columns: dict
    note: str

    @property
    def formula(self):
        return f"y ~ x + u + {STRUCTURES[self.structure][0]}"

    @property
    def request(self):
        columns, factors = self.columns, STRUCTURES[self.structure][1]
        return {
            "family": self.family,
            "observations": columns["y"],
            "predictors": {name: columns[name] for name in "xu"},
            "random": {name: {"labels": columns[name], **own} for name, own in factors.items()},
        }


def outcomes(rng, family, eta):
    if family == "normal":
        return eta + rng.normal(size=len(eta))
    if family == "poisson":
        return rng.poisson(np.exp(eta + 0.5))
    return (rng.logistic(eta) > 0).astype(int)


def design(seed):
    rng = np.random.default_rng(seed)
    family = str(rng.choice(["normal", "bernoulli", "poisson"], p=[0.45, 0.35, 0.2]))
    structure = str(rng.choice(list(STRUCTURES), p=SHARES))
    levels = round(np.exp(rng.uniform(np.log(3), np.log(500))))
    in_pairs = family == "bernoulli" and structure == "intercept" and rng.random() < 0.5
    if in_pairs:
        levels = max(levels, 20)
        sizes = np.full(levels, 2)
    else:
        typical = max(rng.choice([4, 8, 20]), 60 / levels) if levels < 100 else 5
        sizes = 1 + rng.poisson(typical * rng.gamma(2, 0.5, levels))
    a = np.arange(levels).repeat(sizes)
    others = max(3, min(levels // 3, 25))
    b = a % others if structure == "nested" and levels > 5 else rng.integers(others, size=len(a))

    def effects(codes, scale=1.0):
        return rng.normal(0, scale * rng.choice([0, 0.3, 0.7, 1.3]), codes.max() + 1)[codes]

    x, u = rng.normal(size=(2, len(a)))
    eta = 0.3 * x - 0.2 * u + effects(a)
    if structure in ("slope", "uncorrelated", "two slopes"):
        eta += x * effects(a, 0.5)
    if structure == "two slopes":
        eta += u * effects(a, 0.5)
    if structure in ("crossed", "nested"):
        eta += effects(b)
    origin, unit = [(0, 1), (50, 10), (2010, 4)][rng.choice(3, p=[0.5, 0.25, 0.25])]
    columns = {"y": outcomes(rng, family, eta), "x": origin + unit * x, "u": u, "a": a, "b": b}
    note = f"{family}, {structure}, {levels} levels, {len(a)} rows, x near {origin}"
    return Design(family, structure, columns, note)
