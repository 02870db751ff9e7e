"""Which prior each free parameter has: the caller's, or a default."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families.base.family import FLAT
from estimand.core.parameters.layout import Layout
from estimand.core.priors.joint import DirichletPrior, JointPrior, read_dirichlet, read_joint
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior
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
    data_scaled: bool = False
    """Some default took its scale from the data, so the evidence means nothing."""

    @property
    def proper(self) -> bool:
        several = (part.proper for part in (self.joint, self.dirichlet) if part is not None)
        return all(several) and all(placed.prior.proper for placed in self.scalars.values())

    def is_flat(self, place: int) -> bool:
        """Nothing holds this coefficient in: it has no prior density and no bound."""
        if self.joint is not None and place in self.joint.places:
            return not len(self.joint.root)
        placed = self.scalars.get(place)
        return placed is None or (placed.prior.family is None and all(placed.prior.open_ends))


NO_PRIOR = Prior({}, {})


def read_prior(given: Priors, layout: Layout, slope_scale: Callable[[int], float | None]) -> Prior:
    """`slope_scale` gives the sd of a slope's default normal prior, or None for a flat one."""
    if layout.shares:
        for key in given.keys() - {"p"}:
            raise unknown_name(("prior", key), "prior key", key, ["p"])
        dirichlet = read_dirichlet(given.get("p", FLAT), layout)
        return Prior({"p": dirichlet.spec}, {}, dirichlet=dirichlet)

    spec, joint, taken = dict(given), None, set()
    if "joint" in given:
        joint = read_joint(given["joint"], layout)
        spec["joint"], taken = joint.spec, {*joint.places, joint.variance_place}
    shared_keys = ("coef", "intercept") if layout.encoding else ()
    scalars: dict[int, Placed] = {}
    for key in given:
        if key == "joint" or (key in shared_keys and key not in layout.names):
            continue
        at = layout.find(key, ("prior", key))
        parameter = layout.parameters[at.place]
        if parameter.name in layout.fixed:
            raise InvalidRequest(("prior", key), "is known, so it takes no prior; remove one")
        if at.place in taken or at.place in scalars:
            raise InvalidRequest(("prior", key), f"is a second prior on {parameter.name}; keep one")
        prior = read_scalar_prior(given[key], ("prior", key), parameter.link.range)
        scalars[at.place] = Placed(prior, key, at.power, False)

    shared = {
        key: read_scalar_prior(given[key], ("prior", key), layout.parameters[0].link.range)
        for key in shared_keys
        if key in given and key not in layout.names
    }
    if "intercept" in shared and not any(p.role == "intercept" for p in layout.parameters):
        raise InvalidRequest(("prior", "intercept"), "the model has no intercept; remove its prior")
    if shared and joint:
        raise InvalidRequest(("prior", next(iter(shared))), "is covered by `joint`; keep one")
    data_scaled = False
    for place in layout.free:
        if place in taken or place in scalars:
            continue
        parameter = layout.parameters[place]
        name, power, default = parameter.name, 1.0, parameter.default_prior
        if parameter.is_coefficient:
            if (key := parameter.prior_key) in shared:
                scalars[place] = Placed(shared[key], name, power, False)
                continue
            if parameter.role == "slope" and (sigma := slope_scale(place)) is not None:
                default, data_scaled = {"family": "normal", "mu": 0.0, "sigma": sigma}, True
        elif name == "upper" and layout.fixed.get("lower") == 0:
            # The limit of the uniform's conjugate prior: 1/upper.
            default = {"family": "pareto", "shape": 0.0, "scale": 0.0}
        elif parameter.prior_on_alias and parameter.alias:
            name, power = parameter.alias.name, parameter.alias.power
        prior = read_scalar_prior(default, ("prior", name), parameter.link.range)
        spec[name], scalars[place] = default, Placed(prior, name, power, True)
    return Prior(spec, scalars, joint, None, data_scaled)
