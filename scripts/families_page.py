"""docs/families.md, from the registry."""

from pathlib import Path

from estimand.core.methods.catalogue import catalogue

PAGE = Path(__file__).parents[1] / "docs/families.md"

OPENING = """\
# Families

Each family's parameters, range of observations and default priors, with its equivalents in SciPy
and R. `GET /v1/families` returns the same as JSON. This page is written by
`python -m scripts.generate`.

## Conventions that differ between tools

- `exponential` and `gamma` have a `rate`, and accept and report `scale` = 1 / rate as well.
  `inverse_gamma`, `weibull` and `loglogistic` have a `scale`, and no location.
- The coefficients of `exponential` and `gamma` are on the log of the mean, so a `ratio` of 2
  doubles the mean and halves the rate.
- `inverse_gaussian` has variance mu³ / shape. SciPy's `mu` is mu / shape.
- A positive `shape` is the heavy tail of `gev` and `generalized_pareto`. SciPy's `genextreme` has
  the opposite sign. `generalized_pareto` takes excesses: subtract the threshold first.
- `geometric` counts failures, from 0. SciPy's counts trials, from 1.
- `negative_binomial` has variance m + dispersion × m², so R's `size` is 1 / dispersion.
- `lognormal`'s `mu` and `sigma` are those of log x. `gumbel` is for maxima.

## Default priors

A parameter with no `prior` gets the default in its table below. `flat` is constant, and both
gamma(shape=0, rate=0) and inverse_gamma(shape=0, scale=0) have density 1 / θ. These are improper,
and give the same answer in any unit of measurement. Shapes get weak proper priors. `over=log` says
that [MAP takes the mode](priors.md#the-scale-of-a-mode) over the parameter's logarithm.
"""

PRIORS = """\
## Priors

Every continuous family above can be a prior, by its own parameters. So can these:

| Prior | Parameters | For |
| --- | --- | --- |"""

USES = {
    "parameter": "any one parameter",
    "categorical": "`p` of a `categorical`, or a mixture's `weight`",
    "slopes": "the key `coef`",
    "effects": "the covariance of [random effects](multilevel.md)",
    "joint": "the key `joint`",
}


def page():
    listing = catalogue()
    names = {family.name for family in listing.families}
    priors = [
        f"| `{prior.name}` | {_code(prior.parameters) or 'none'} | {USES[prior.applies_to]} |"
        for prior in listing.priors
        if prior.name not in names
    ]
    return "\n".join([OPENING, *map(_section, listing.families), PRIORS, *priors, ""])


def _section(family):
    facts = {
        "Density"
        if family.kind == "continuous"
        else "Probability": f"`{family.density.replace('`', '')}`",
        "Observations": family.support,
        "Extra column": family.column and f"`{family.column}`",
        "With `predictors`": family.regression and _regression(family),
        "Conjugate priors": "; ".join(family.conjugate_priors),
        "SciPy": f"`{family.scipy}`",
        "R": f"`{family.r}`",
    }
    lines = [f"## {family.name}", "", *(f"- {key}: {fact}" for key, fact in facts.items() if fact)]
    lines += ["", "| Parameter | Range | Default prior |", "| --- | --- | --- |"]
    return "\n".join([*lines, *map(_row, family.parameters), ""])


def _regression(family):
    entry = family.regression
    link, *others = entry.links
    subject = f"`{entry.replaces}`" if entry.acts_on == entry.replaces else f"the {entry.acts_on}"
    text = f"coefficients are on {subject if link == 'identity' else f'the {link} of {subject}'}"
    if entry.replaces not in (names := [parameter.name for parameter in family.parameters]):
        text += f"; `precision` = {' + '.join(names)} is reported in place of both"
    elif entry.acts_on != entry.replaces and entry.replaces != "cut":
        text += f", and `{entry.replaces}` is not reported"
    return text + (
        f"; `link` may be {_code(others).replace(', ', ' or ')} instead" if others else ""
    )


def _row(parameter):
    name = f"`{parameter.name}`" + (f" (or `{parameter.alias}`)" if parameter.alias else "")
    low, high = (f"{end:g}".replace("inf", "∞").replace("-", "−") for end in parameter.range)
    ((key, prior),) = parameter.default_prior.items()
    given = {field: value for field, value in prior.items() if field != "family"}
    numbers = ", ".join(f"{k}={v if isinstance(v, str) else f'{v:g}'}" for k, v in given.items())
    text = prior["family"] + (f"({numbers})" if numbers else "")
    return f"| {name} | {low} to {high} | {text}{'' if key == parameter.name else f' on `{key}`'} |"


def _code(names):
    return ", ".join(f"`{name}`" for name in names)
