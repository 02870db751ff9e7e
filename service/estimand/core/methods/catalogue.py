"""The registry, as callers see it."""

from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import Parameter
from estimand.core.inference.conjugate import describe
from estimand.core.priors.catalogue import PRIORS
from estimand.core.results.catalogue import (
    Catalogue,
    FamilyEntry,
    ParameterEntry,
    PriorEntry,
    RegressionEntry,
)


def catalogue() -> Catalogue:
    return Catalogue(
        families=[_family(family) for family in FAMILIES.values()],
        priors=[
            PriorEntry(name=kind.name, parameters=kind.required, applies_to=kind.applies_to)
            for kind in PRIORS.values()
        ],
    )


def _family(family: Family) -> FamilyEntry:
    regression = None
    if (form := family.for_regression()).regressed is not None:
        links = [form.regression_link, *form.other_links]
        regression = RegressionEntry(
            replaces=form.regressed, acts_on=form.linked or form.regressed, links=links
        )
    return FamilyEntry(
        name=family.name,
        kind="discrete" if family.support.integer else "continuous",
        density=family.density,
        support=family.support.text,
        parameters=[_parameter(parameter) for parameter in family.parameters],
        column=family.column,
        takes_censoring=family.takes_censoring,
        regression=regression,
        conjugate_priors=describe(family.name),
        scipy=family.scipy,
        r=family.r,
    )


def _parameter(parameter: Parameter) -> ParameterEntry:
    alias = parameter.alias
    key = alias.name if alias and parameter.prior_on_alias else parameter.name
    return ParameterEntry(
        name=parameter.name,
        alias=alias.name if alias else None,
        alias_power=alias.power if alias else None,
        range=list(parameter.link.range),
        default_prior={key: parameter.default_prior},
    )
