"""`equations`: which parameters have a linear predictor, and on which terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from estimand.core.data.columns import refuse_repeats
from estimand.core.design.encoding import Encoding
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.family import Family
from estimand.core.families.composed.relinking import with_own_arguments
from estimand.core.problem import Problem

MAIN = "main"
_PRODUCT = ":"


def with_equations(family: Family, problem: Problem) -> Family:
    """The family in which each parameter that has an equation is an argument."""
    if problem.equations and problem.data.predictors is None:
        raise InvalidRequest(("equations",), "only applies to regression; add `predictors`")
    if not problem.equations or family.regressed is None:
        return family
    parameters = {parameter.name: parameter for parameter in family.parameters}
    names = [name for name in problem.equations if name != MAIN]
    for name in names:
        path = ("equations", name)
        if family.ordered:
            message = f"would let the cuts cross in some rows, so only `{MAIN}` applies; remove it"
            raise InvalidRequest(path, message)
        if name == family.regressed:
            raise InvalidRequest(path, f"is what the main equation predicts; name it `{MAIN}`")
        if name not in parameters:
            known = [MAIN, *(each for each in parameters if each != family.regressed)]
            raise unknown_name(path, "parameter", name, known)
        parameter = parameters[name]
        if (
            parameter.component is not None
            or parameter.edge_of_support
            or parameter.role == "shift"
        ):
            raise InvalidRequest(path, "is tied to other values, so cannot vary by row; remove it")
        if fixed := problem.fixed.keys() & set(parameter.names):
            raise InvalidRequest(path, f"cannot go with a fixed {fixed.pop()}; remove one")
        if parameter.role == "sd" and problem.data.std_errors is not None:
            raise InvalidRequest(path, "cannot go with `std_errors`, which give it; remove one")
    return with_own_arguments(family, names)


def read_equations(
    problem: Problem, whole: Encoding, n_rows: int
) -> tuple[Encoding, Mapping[str, Encoding]]:
    """The main equation's encoding and the others', from that of all predictors."""
    if not problem.equations:
        return whole, {}
    terms = {
        name: _terms(entries, whole, ("equations", name))
        for name, entries in problem.equations.items()
    }
    main = _main(whole, terms.pop(MAIN)) if MAIN in terms else whole
    others = {name: _further(whole, own) for name, own in terms.items()}
    count = sum(
        each.intercept + sum(map(each.width, each.terms)) for each in (main, *others.values())
    )
    problem.limits.check("max_parameters", count, "coefficients of all `equations`")
    problem.limits.check("max_design_cells", count * n_rows, "rows × coefficients")
    return main, others


def _terms(entries: Sequence[str], whole: Encoding, path: Path) -> tuple[tuple[str, ...], ...]:
    """An entry is a predictor, or a product of predictors such as dose:sex."""
    refuse_repeats(entries, path)
    known = whole.predictors
    terms = [(entry,) if entry in known else tuple(entry.split(_PRODUCT)) for entry in entries]
    for i, term in enumerate(terms):
        for name in term:
            if name not in known:
                raise unknown_name((*path, i), "predictor", name, known)
    return tuple(terms)


def _main(whole: Encoding, listed: tuple[tuple[str, ...], ...]) -> Encoding:
    """It keeps `interactions` among the listed predictors, and says what the whole model reads."""
    products = [term for term in whole.terms if len(term) > 1]
    kept = [term for term in products if all((name,) in listed for name in term)]
    terms = tuple(dict.fromkeys((*listed, *kept)))
    if not (terms or whole.intercept):
        message = "leaves no coefficient to estimate; add a predictor, or the intercept"
        raise InvalidRequest(("equations", MAIN), message)
    text = (term[0] for term in terms if len(term) == 1 and term[0] in whole.levels)
    saturated = None if whole.intercept else next(text, None)
    return replace(whole, terms=terms, saturated=saturated, given=tuple(whole.predictors))


def _further(whole: Encoding, terms: tuple[tuple[str, ...], ...]) -> Encoding:
    used = {name for term in terms for name in term}
    levels = {name: own for name, own in whole.levels.items() if name in used}
    return Encoding(True, terms, levels, None, whole.named, whole.inferred & used)
