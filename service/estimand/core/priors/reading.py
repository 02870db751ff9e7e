"""Give each free parameter its prior: the caller's, or a default."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from estimand.core import work
from estimand.core.errors import InvalidRequest
from estimand.core.families.base.parameter import Parameter
from estimand.core.parameters.layout import Layout
from estimand.core.priors.catalogue import ZELLNER
from estimand.core.priors.cuts import CENTRED_CUT, read_centred_cuts, refuse_unless_smooth
from estimand.core.priors.effects import (
    EffectScales,
    WhitenedHalfT,
    default_sd_priors,
    read_effect_priors,
)
from estimand.core.priors.intercepts import CentredIntercept, read_centred_intercept
from estimand.core.priors.joint import DirichletPrior, JointPrior, read_dirichlet, read_joint
from estimand.core.priors.placement import Placed, Prior
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior
from estimand.core.priors.slopes import Scaling, SlopePrior, read_slope_prior
from estimand.core.problem import Priors


def read_prior(
    given: Priors,
    layout: Layout,
    scaling: Callable[[int], Scaling | None] = lambda _: None,
    scaled_defaults: Callable[[], Priors] = dict,
    effect_scales: EffectScales | None = None,
) -> Prior:
    """`scaling` is asked about each equation whose slopes may take Zellner's prior.

    A parameter takes the prior under its own name, else that under its `prior_key`, else a default:
    one of `scaled_defaults`, by either, if it is there.
    """
    # Each step takes some parameters, and leaves the rest to the steps after it.
    effects = read_effect_priors(given, layout, effect_scales) if effect_scales else []
    given = {key: own for key, own in given.items() if all(key != part.key for part in effects)}
    joint = read_joint(given["joint"], layout) if "joint" in given else None
    in_joint = set() if joint is None else {*joint.places, joint.variance_place}
    shared = _shared_priors(given, layout, joint)
    scalars = _named_priors(_under_own_names(given, shared, layout), layout, in_joint)
    covered = {*scalars, *in_joint, *layout.shares, *(p for part in effects for p in part.places)}
    intercepts = _centred_intercepts(given, layout, covered, scaling)
    covered |= {part.places[0] for part in intercepts}
    cuts = read_centred_cuts(given, layout, covered, scaling)
    covered |= set(cuts.places if cuts else ())
    slopes = _slope_priors(shared, layout, [p for p in layout.free if p not in covered], scaling)
    covered |= {place for part in slopes for place in part.places}

    spec = {**given, **{part.key: part.spec for part in slopes}}
    spec |= {part.parameter.name: part.prior.spec for part in intercepts}
    spec |= {} if cuts is None else {CENTRED_CUT: cuts.prior.spec}
    spec |= {} if joint is None else {"joint": joint.spec}
    spec |= {part.key: part.spec for part in effects}
    dirichlet = None
    if layout.shares:
        key, dirichlet = _prior_on_shares(shared, layout)
        spec[key] = dirichlet.spec
    data_scaled = any(part.is_default for part in slopes)
    data_scaled |= any(part.is_default and isinstance(part, WhitenedHalfT) for part in effects)

    left = [place for place in layout.free if place not in covered]
    scaled: Priors = {}
    if any(shared.keys().isdisjoint(_prior_keys(layout.parameters[place])) for place in left):
        sds = default_sd_priors(layout, effect_scales) if effect_scales else {}
        scaled = {**scaled_defaults(), **sds}
    for place, key, placed in _remaining_priors(left, layout, shared, scaled):
        scalars[place] = placed
        if placed.is_default:
            spec[key], data_scaled = placed.prior.spec, data_scaled or key in scaled
    for place in scalars.keys() & set(layout.cuts):
        own_name, shared_key = scalars[place].name, layout.parameters[place].prior_key or ""
        refuse_unless_smooth(scalars[place].prior, own_name if own_name in given else shared_key)
    return Prior(spec, scalars, joint, dirichlet, slopes, data_scaled, effects, intercepts, cuts)


def _under_own_names(given: Priors, shared: Priors, layout: Layout) -> Priors:
    """Those whose key should name one parameter, since it has no other meaning."""
    replaced = (block.replaces.name for block, _ in layout.coefficient_blocks if block.replaces)
    others = {"joint", *shared, *replaced, *([CENTRED_CUT] if layout.cuts else [])}
    return {key: spec for key, spec in given.items() if key not in others}


def _remaining_priors(
    places: Sequence[int], layout: Layout, shared: Priors, scaled: Priors
) -> Iterator[tuple[int, str, Placed]]:
    """For each place, a key and its prior: a `shared` one, a `scaled` default, or the family's."""
    read: dict[tuple[str, tuple[float, float]], ScalarPrior] = {}
    for place in places:
        parameter = layout.parameters[place]
        name, power, key, alias = parameter.name, 1.0, parameter.prior_key or "", parameter.alias
        if alias is not None and alias.prior_key is not None and alias.prior_key in shared:
            if key in shared:
                raise InvalidRequest(("prior", key), f"is a second prior on {name}; keep one")
            name, power, key = alias.name, alias.power, alias.prior_key
        elif key not in shared and key not in scaled:
            key = name
        is_given, ends = key in shared, parameter.link.range
        if not is_given and key not in scaled:
            default = _default(parameter, layout)
            yield place, default.name, default
            continue
        if (key, ends) not in read:
            spec = shared[key] if is_given else scaled[key]
            read[key, ends] = read_scalar_prior(spec, ("prior", key), ends)
        yield place, key, Placed(read[key, ends], name, power, not is_given)


def _prior_keys(parameter: Parameter) -> tuple[str | None, str | None]:
    return parameter.prior_key, parameter.alias.prior_key if parameter.alias else None


def _prior_on_shares(shared: Priors, layout: Layout) -> tuple[str, DirichletPrior]:
    first = layout.parameters[layout.shares.start]
    key = first.prior_key or first.name
    found = read_dirichlet(shared.get(key, first.default_prior), key, layout)
    return key, replace(found, is_default=key not in shared)


def _shared_priors(given: Priors, layout: Layout, joint: JointPrior | None) -> Priors:
    """Those under a key that covers several parameters, such as `coef`."""
    keys = {key for parameter in layout.parameters for key in _prior_keys(parameter)}
    if layout.encoding is not None:
        if "intercept" in given and "intercept" not in keys:
            message = "the model has no intercept; remove its prior"
            raise InvalidRequest(("prior", "intercept"), message)
        # A group whose rows have one level has no slope, but shares the others' prior.
        keys.add("coef")
    shared = {key: spec for key, spec in given.items() if key in keys and key not in layout.names}
    for place in joint.places if joint else ():
        if (key := layout.parameters[place].prior_key) in shared:
            raise InvalidRequest(("prior", key), "is covered by `joint`; keep one")
    return shared


def _named_priors(given: Priors, layout: Layout, in_joint: set[int | None]) -> dict[int, Placed]:
    scalars: dict[int, Placed] = {}
    for key, spec in given.items():
        path = ("prior", key)
        at = layout.find(key, path)
        parameter = layout.parameters[at.place]
        if parameter.name in layout.fixed:
            raise InvalidRequest(path, "is known, so it takes no prior; remove one")
        if at.place in layout.shares:
            message = f"adds up to 1 with the others; give {parameter.prior_key} a dirichlet prior"
            raise InvalidRequest(path, message)
        if at.place in in_joint or at.place in scalars:
            raise InvalidRequest(path, f"is a second prior on {parameter.name}; keep one")
        prior = read_scalar_prior(spec, path, parameter.link.range)
        scalars[at.place] = Placed(prior, key, at.power, False)
    return scalars


def _slope_priors(
    shared: Priors, layout: Layout, left: Sequence[int], scaling: Callable[[int], Scaling | None]
) -> list[SlopePrior]:
    """For each equation, over the slopes that are `left` without a prior of their own."""
    found = []
    for equation, (_, own) in enumerate(layout.coefficient_blocks):
        places = [p for p in left if p in own and layout.parameters[p].role == "slope"]
        spec = shared.get(layout.parameters[places[0]].prior_key or "") if places else None
        if places and (spec is None or spec["family"] == ZELLNER.name):
            found.append(read_slope_prior(spec, layout, equation, places, scaling(equation)))
    return [part for part in found if part is not None]


def _centred_intercepts(
    given: Priors,
    layout: Layout,
    covered: Collection[int | None],
    scaling: Callable[[int], Scaling | None],
) -> list[CentredIntercept]:
    """For each of `equations` whose intercept is free, and not `covered` by another prior."""
    found = []
    for equation, (block, places) in enumerate(layout.coefficient_blocks):
        if (parameter := block.replaces) is None:
            continue
        spec = given.get(parameter.name)
        if places[0] in layout.free and places[0] not in covered:
            own = scaling(equation)
            found.append(
                read_centred_intercept(spec, parameter, places, own.means() if own else None)
            )
        elif spec is not None:
            message = f"{block.parameters[0].name} is fixed, or has a prior already; remove one"
            raise InvalidRequest(("prior", parameter.name), message)
    return [part for part in found if part is not None]


def _default(parameter: Parameter, layout: Layout) -> Placed:
    name, power, spec = parameter.name, 1.0, parameter.default_prior
    if parameter.prior_on_alias and parameter.alias:
        name, power = parameter.alias.name, parameter.alias.power
    if parameter.prior_from_zero and layout.fixed.get(parameter.prior_from_zero[0]) == 0:
        spec = parameter.prior_from_zero[1]
    return _read_default(name, power, parameter.link.range, **spec)


@lru_cache(maxsize=256, typed=True)
@work.uncharged
def _read_default(name: str, power: float, within: tuple[float, float], /, **spec: Any) -> Placed:
    """Families have few defaults, so each is checked, and its bounds worked out, just once."""
    prior = read_scalar_prior(spec, ("prior", name), within)
    _ = prior.centre, prior.log_normaliser  # or the first request to need them would be charged
    return Placed(prior, name, power, True)
