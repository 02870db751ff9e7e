"""From a request to a `Model`: the family as it is asked for, the rows, the layout, the prior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from estimand.core import work
from estimand.core.data.columns import refuse_rows
from estimand.core.data.reading import read_rows
from estimand.core.data.rows import Rows
from estimand.core.design.encoding import Encoding, read_encoding
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Family
from estimand.core.families.base.labelled import Labelled
from estimand.core.families.composed.mixture import mixture_of
from estimand.core.families.composed.shift import with_shift
from estimand.core.families.composed.zeros import with_zeros
from estimand.core.model.equations import read_equations, with_equations
from estimand.core.model.multilevel.random_terms import read_effect_blocks
from estimand.core.model.plain import plain_parts
from estimand.core.model.specification import Specification
from estimand.core.parameters.blocks import Scalars, blocks_of
from estimand.core.parameters.layout import EDGE, Layout, lay_out
from estimand.core.problem import Problem


def read_model(problem: Problem) -> tuple[Specification, Rows]:
    """The checked rows, and a specification that has no prior yet."""
    work.MODEL.charge()
    family = compose_family(problem)
    rows = read_rows(problem, family)
    family = _with_labels(family, problem, rows)
    layout = read_layout(problem, family, rows)
    if layout.fixed:
        _refuse_rows_past_a_fixed_edge(family, layout, rows)
    std_error = None if rows.std_errors is None else _common_value(rows.std_errors)
    return Specification(family, layout, std_error=std_error), rows


def compose_family(problem: Problem) -> Family:
    """The registry's family inside each composition that is asked for. No row is read."""
    if problem.family not in FAMILIES:
        raise unknown_name(("family",), "family", problem.family, FAMILIES)
    family = FAMILIES[problem.family]
    for compose in (
        _with_predictors,
        _with_link,
        _with_shift,
        _with_components,
        _with_zeros,
        with_equations,
    ):
        family = compose(family, problem)
    return family


def _with_predictors(family: Family, problem: Problem) -> Family:
    data = problem.data
    if not data.is_regression:
        return family
    if family.rounded(1.0) is not None and (data.random or data.truncation):
        message = f"cannot go with a regression of {family.name}, which has a corner at every row"
        raise InvalidRequest(
            ("random" if data.random else "truncation",), f"{message}; use logistic"
        )
    return family.for_regression()


def _with_shift(family: Family, problem: Problem) -> Family:
    if not problem.shift:
        return family
    if problem.components > 1:
        message = "cannot go with `components`, since each could put a spike on its least row"
        raise InvalidRequest(("shift",), f"{message}; remove one, or subtract a known shift")
    if problem.zeros is not None:
        message = "cannot go with `zeros`; fit the rows above 0 alone, as a hurdle would"
        raise InvalidRequest(("shift",), message)
    return with_shift(family)


def _with_link(family: Family, problem: Problem) -> Family:
    if problem.link is None:
        return family
    if not (family.other_links and (problem.data.is_regression or family.ordered)):
        takers = [
            name if each.ordered else f"{name} with predictors"
            for name, each in FAMILIES.items()
            if each.other_links
        ]
        raise InvalidRequest(("link",), f"only applies to {', '.join(takers)}")
    return family.with_link(problem.link)


def _with_components(family: Family, problem: Problem) -> Family:
    if problem.components > 1:
        for name in ("summary", "std_errors"):
            if getattr(problem.data, name) is not None:
                raise InvalidRequest((name,), "cannot go with `components`; remove one")
        return mixture_of(family, problem.components, problem.shared, problem.data.is_regression)
    if problem.shared:
        raise InvalidRequest(("shared",), "only applies to a mixture; add `components`")
    return family


def _with_zeros(family: Family, problem: Problem) -> Family:
    return family if problem.zeros is None else with_zeros(family, problem.zeros)


def read_layout(problem: Problem, family: Family, rows: Rows) -> Layout:
    encoding = read_encoding(problem, family, rows) if problem.data.is_regression else None
    equations: Mapping[str, Encoding] = {}
    if encoding is not None:
        encoding, equations = read_equations(problem, encoding, len(rows))
    fixed = problem.fixed if rows.std_errors is None else _with_unit_sd(family, problem.fixed)
    effects = read_effect_blocks(problem, family, rows, encoding)
    if encoding is None and not fixed and (plain := plain_parts(family)):
        layout = plain.layout
    else:
        layout = lay_out([*blocks_of(family, encoding, equations), *effects], fixed)
    if encoding is None and _may_have_no_failures(family, layout, rows):
        parameters = list(layout.parameters)
        parameters[layout.free[0]] = replace(parameters[layout.free[0]], attains=(True, True))
        return lay_out([Scalars(parameters, layout.loadings)], fixed)
    return layout


def _may_have_no_failures(family: Family, layout: Layout, rows: Rows) -> bool:
    """Only the scale of a lifetime is free, and the rows, or a group's, may all be censored.

    The likelihood then rises to 1 as the scale goes to an edge, which is the estimate. Beside a
    free shape it would not be: the shape could be anything.
    """
    if rows.censored is None or not (rows.censored.all() or rows.groups is not None):
        return False
    support = family.support
    if support.lower != 0 or support.upper < np.inf or support.integer or support.atom:
        return False
    if [parameter.name for parameter in layout.free_parameters] != [family.regressed]:
        return False
    # An ordinary scale must stay well clear of the number that stands for the edge.
    return bool((np.abs(np.log(rows.x[rows.x > 0])) < EDGE / 2).all())


def _with_labels(family: Family, problem: Problem, rows: Rows) -> Family:
    is_regression = problem.data.is_regression
    if not isinstance(family, Labelled):
        return family
    is_softmax = is_regression and not family.ordered
    if is_softmax and (len(rows.categories) < 2 or rows.offset is not None):
        field = "observations" if rows.offset is None else "offset"
        raise InvalidRequest((field,), "softmax needs two labels or more, and takes no offset")
    return family.with_labels(rows.categories, is_regression)


def _with_unit_sd(family: Family, fixed: Mapping[str, float]) -> dict[str, float]:
    """Each row's entry of `std_errors` multiplies a standard deviation of 1."""
    (sd,) = (parameter for parameter in family.parameters if parameter.role == "sd")
    for name in fixed.keys() & set(sd.names):
        raise InvalidRequest(("fixed", name), f"cannot go with `std_errors`, which give {sd.name}")
    return {sd.name: 1.0, **fixed}


def _common_value(column: np.ndarray) -> float:
    return float(column.flat[0]) if column.size and column.min() == column.max() else np.nan


def _refuse_rows_past_a_fixed_edge(family: Family, layout: Layout, rows: Rows) -> None:
    for name, (low, high) in family.data_bounds(*rows.extents()).items():
        if name in layout.fixed:
            value = layout.fixed[name]
            message = f"is outside the support that the fixed {name} gives; correct one of them"
            bad = np.asarray((value < low) | (value > high)) & ~(rows.at_zero & family.support.atom)
            refuse_rows(bad, ("observations",), message, rows.source)
