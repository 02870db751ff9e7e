"""Which prior each free parameter has: the caller's, or a default."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.errors import InvalidRequest
from estimand.core.families.base.parameter import Parameter
from estimand.core.numerics.arrays import Index
from estimand.core.parameters.layout import Layout
from estimand.core.priors.catalogue import ZELLNER
from estimand.core.priors.cuts import (
    CENTRED_CUT,
    CentredCuts,
    read_centred_cuts,
    refuse_unless_smooth,
)
from estimand.core.priors.effects import (
    EffectPrior,
    EffectScales,
    WhitenedHalfT,
    default_sd_priors,
    read_effect_priors,
)
from estimand.core.priors.joint import DirichletPrior, JointPrior, read_dirichlet, read_joint
from estimand.core.priors.levels import LevelPrior, read_level_prior
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior
from estimand.core.priors.slopes import Scaling, SlopePrior, read_slope_prior
from estimand.core.problem import Priors, PriorSpec


@dataclass(frozen=True, slots=True)
class Placed:
    """A prior on one parameter, as a density over the quantity called `name`."""

    prior: ScalarPrior
    name: str
    power: float
    """That quantity is the parameter to this power."""
    is_default: bool


@dataclass(frozen=True, slots=True)
class Prior:
    spec: dict[str, PriorSpec]
    """As used, in a form that can be sent back."""
    scalars: Mapping[int, Placed]
    """By the parameter's place."""
    joint: JointPrior | None = None
    dirichlet: DirichletPrior | None = None
    slopes: Sequence[SlopePrior] = ()
    """At most one for each equation."""
    data_scaled: bool = False
    """Some default took its scale from the data, so the evidence means nothing."""
    effects: Sequence[EffectPrior] = ()
    """On several parameters of a factor at once. All are proper."""
    levels: Sequence[LevelPrior] = ()
    """At most one for each of `equations`, in place of a prior on its intercept."""
    cuts: CentredCuts | None = None

    @property
    def proper(self) -> bool:
        several = (part.proper for part in (self.joint, self.dirichlet) if part is not None)
        alone = (placed.prior.proper for placed in self.scalars.values())
        return all(several) and all(alone) and not any(part.n_flat for part in self.slopes)

    def is_flat(self, place: int) -> bool:
        """Nothing holds this coefficient in: it has no prior density and no bound."""
        if (placed := self.scalars.get(place)) is not None:
            return placed.prior.family is None and all(placed.prior.open_ends)
        if self.joint is not None and place in self.joint.places:
            return not len(self.joint.root)
        if self.cuts is not None and place in self.cuts.places:
            return False
        if any(place == part.places[0] for part in self.levels):
            return False
        return not any(len(part.root) and place in part.places for part in self.slopes)

    @property
    def has_given(self) -> bool:
        """Some part is the caller's."""
        parts: list[Placed | SlopePrior | DirichletPrior] = [*self.scalars.values(), *self.slopes]
        parts += [self.dirichlet] if self.dirichlet else []
        defaults = (part.is_default for each in (parts, self.levels, self.effects) for part in each)
        has_cuts = self.cuts is not None and not self.cuts.is_default
        return self.joint is not None or has_cuts or not all(defaults)

    def for_problems(self, problems: Index) -> "Prior":
        """Of some problems of a stack, whose priors on slopes may differ."""
        if not self.slopes:
            return self
        slopes = [part.for_problems(problems) for part in self.slopes]
        return replace(
            self, slopes=slopes, spec=self.spec | {part.key: part.spec for part in slopes}
        )

    def specs(self, count: int) -> list[dict[str, PriorSpec]]:
        """`spec`, for each of `count` stacked problems."""
        if all(part.widenings is None for part in self.slopes):
            return [self.spec] * count
        return [self.for_problems(own).spec for own in np.arange(count)[:, None]]

    def without_defaults(self) -> "Prior":
        """With those parameters left flat. Zellner's prior counts as a default when sent back."""
        scalars = {place: own for place, own in self.scalars.items() if not own.is_default}
        levels = [part for part in self.levels if not part.is_default]
        effects = [part for part in self.effects if not part.is_default]
        cuts = None if self.cuts is None or self.cuts.is_default else self.cuts
        return replace(self, scalars=scalars, cuts=cuts, slopes=(), levels=levels, effects=effects)


NO_PRIOR = Prior({}, {})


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
    effects = read_effect_priors(given, layout, effect_scales) if effect_scales else []
    given = {key: own for key, own in given.items() if all(key != part.key for part in effects)}
    joint = read_joint(given["joint"], layout) if "joint" in given else None
    in_joint = set() if joint is None else {*joint.places, joint.variance_place}
    shared = _shared_priors(given, layout, joint)
    taken = {*shared, *(b.replaces.name for b, _ in layout.coefficient_blocks if b.replaces)}
    taken |= {CENTRED_CUT} if layout.cuts else set()
    scalars = _named_priors({k: v for k, v in given.items() if k not in taken}, layout, in_joint)
    covered = {*scalars, *in_joint, *layout.shares, *(p for part in effects for p in part.places)}
    levels = _level_priors(given, layout, covered, scaling)
    covered |= {part.places[0] for part in levels}
    cuts = read_centred_cuts(given, layout, covered, scaling)
    covered |= set(cuts.places if cuts else ())
    left = [place for place in layout.free if place not in covered]

    slopes = _slope_priors(shared, layout, left, scaling)
    spec = {**given, **{part.key: part.spec for part in slopes}}
    spec |= {part.parameter.name: part.prior.spec for part in levels}
    spec |= {} if cuts is None else {CENTRED_CUT: cuts.prior.spec}
    spec |= {} if joint is None else {"joint": joint.spec}
    spec |= {part.key: part.spec for part in effects}
    whitened = {place for part in slopes for place in part.places}
    dirichlet = None
    if layout.shares:
        key, dirichlet = _prior_on_shares(shared, layout)
        spec[key] = dirichlet.spec
    data_scaled = any(part.is_default for part in slopes)
    data_scaled |= any(part.is_default and isinstance(part, WhitenedHalfT) for part in effects)

    left = [place for place in left if place not in whitened]
    scaled: Priors = {}
    if any(shared.keys().isdisjoint(_prior_keys(layout.parameters[place])) for place in left):
        sds = default_sd_priors(layout, effect_scales) if effect_scales else {}
        scaled = {**scaled_defaults(), **sds}
    read: dict[tuple[str, tuple[float, float]], ScalarPrior] = {}

    def read_once(key: str, ends: tuple[float, float]) -> ScalarPrior:
        if (key, ends) not in read:
            own = shared[key] if key in shared else scaled[key]
            read[key, ends] = read_scalar_prior(own, ("prior", key), ends)
        return read[key, ends]

    for place in left:
        parameter = layout.parameters[place]
        name, key, alias = parameter.name, parameter.prior_key or "", parameter.alias
        if alias is not None and alias.prior_key is not None and alias.prior_key in shared:
            if key in shared:
                raise InvalidRequest(("prior", key), f"is a second prior on {name}; keep one")
            own = read_once(alias.prior_key, parameter.link.range)
            scalars[place] = Placed(own, alias.name, alias.power, False)
        elif key in shared:
            scalars[place] = Placed(read_once(key, parameter.link.range), name, 1.0, False)
        elif (key := key if key in scaled else name) in scaled:
            scalars[place] = Placed(read_once(key, parameter.link.range), name, 1.0, True)
            spec[key], data_scaled = scalars[place].prior.spec, True
        else:
            scalars[place] = placed = _default(parameter, layout)
            spec[placed.name] = placed.prior.spec
    for place in scalars.keys() & set(layout.cuts):
        own_name, shared_key = scalars[place].name, layout.parameters[place].prior_key or ""
        refuse_unless_smooth(scalars[place].prior, own_name if own_name in given else shared_key)
    return Prior(spec, scalars, joint, dirichlet, slopes, data_scaled, effects, levels, cuts)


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
        if key == "joint":
            continue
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


def _level_priors(
    given: Priors,
    layout: Layout,
    covered: Collection[int | None],
    scaling: Callable[[int], Scaling | None],
) -> list[LevelPrior]:
    """For each of `equations` whose intercept is free, and not `covered` by another prior."""
    found = []
    for equation, (block, places) in enumerate(layout.coefficient_blocks):
        if (parameter := block.replaces) is None:
            continue
        spec = given.get(parameter.name)
        if places[0] in layout.free and places[0] not in covered:
            own = scaling(equation)
            found.append(read_level_prior(spec, parameter, places, own.means() if own else None))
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
    return Placed(read_scalar_prior(spec, ("prior", name), within), name, power, True)
