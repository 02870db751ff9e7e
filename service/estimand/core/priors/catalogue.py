"""Every distribution that can be a prior. Checks, `/v1/families` and the schema all read this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.family import Family
from estimand.core.numerics.links import LOG

Matrix = list[list[float]]


@dataclass(frozen=True, slots=True)
class PriorField:
    name: str
    description: str
    annotation: Any = float
    required: bool = True
    in_place_of: str | None = None
    """The required field that this one may stand in for."""


@dataclass(frozen=True, slots=True)
class PriorKind:
    name: str
    description: str
    fields: Sequence[PriorField]
    """All but `family`, whose value is the `name`."""
    applies_to: Literal["parameter", "categorical", "slopes", "effects", "joint"] = "parameter"
    family: Family | None = None
    """The family that gives its density."""
    folded: Mapping[str, str] = field(default_factory=dict)
    """For the positive half of that family at location 0: each field's name in the family."""
    traits: PriorTraits = field(default_factory=PriorTraits)

    @property
    def required(self) -> list[str]:
        return [each.name for each in self.fields if each.required]


_LOWER = PriorField("lower", "Cuts the distribution off below this.", required=False)
_UPPER = PriorField("upper", "Cuts the distribution off above this.", required=False)
_OVER = PriorField(
    "over",
    "`log`: MAP takes the mode over the parameter's logarithm. The distribution is the same.",
    Literal["value", "log"],
    required=False,
)


def _of_family(family: Family) -> PriorKind:
    fields = []
    for parameter in family.parameters:
        name = parameter.name
        fields.append(PriorField(name, f"The distribution's `{name}`."))
        if parameter.alias:
            other = PriorField(parameter.alias.name, f"In place of `{name}`.", required=False)
            fields.append(replace(other, in_place_of=name))
    fields += [bound for bound in (_LOWER, _UPPER) if bound.name not in (f.name for f in fields)]
    fields += [_OVER] if family.transform is LOG else []
    return PriorKind(
        family.name, f"Density {family.density}", fields, family=family, traits=family.as_prior
    )


def _half(whole: str, **folded: str) -> PriorKind:
    fields = [PriorField(name, f"The `{own}` of the whole.") for name, own in folded.items()]
    description = f"The positive half of a `{whole}` that is centred at 0."
    fields += [_LOWER, _UPPER]
    return PriorKind(f"half_{whole}", description, fields, family=FAMILIES[whole], folded=folded)


_MEAN = PriorField("mu", "The mean, or one for each coefficient.", float | list[float])
_NAMES = PriorField("names", "The coefficients, in the order of `mu`.", list[str], required=False)
_LEVELS = PriorField(
    "levels",
    "Of each categorical predictor, the reference first. They stand in for the request's own.",
    dict[str, list[str]],
    required=False,
)
_ROOT = PriorField(
    "root",
    "Returned where the matrix is ill-conditioned: a triangular R whose RᵀR is the precision, "
    "which keeps the digits that the matrix loses. Send it back as it came.",
    Matrix,
    required=False,
)

DIRICHLET = PriorKind(
    "dirichlet",
    "For `p` of a `categorical`.",
    [PriorField("alpha", "One for all labels, or one for each.", float | dict[str, float])],
    "categorical",
)
ZELLNER = PriorKind(
    "zellner",
    "Under `coef`: normal slopes, independent once the predictors are centred and whitened.",
    [
        PriorField("scale", "The standard deviation of each whitened slope."),
        PriorField(
            "jeffreys",
            "For counts: tilts the coefficients as this power of their information's determinant.",
            required=False,
        ),
    ],
    "slopes",
)
LKJ = PriorKind(
    "lkj",
    "Under `FACTOR.cor`: the density det(correlation matrix)^(eta − 1).",
    [PriorField("eta", "1 is uniform; more favours correlations near 0.")],
    "effects",
)
WHITENED_HALF_T = PriorKind(
    "whitened_half_t",
    "Under `FACTOR.cov`: once the effects' columns are centred and whitened, their sds are half "
    "Student t and their correlation matrix is uniform.",
    [
        PriorField("df", "The degrees of freedom of each whitened sd."),
        PriorField("scale", "The scale of each whitened sd."),
    ],
    "effects",
)
NORMAL_INVERSE_GAMMA = PriorKind(
    "normal_inverse_gamma",
    "Under `joint`: coefficients and variance.",
    [
        _MEAN,
        PriorField("precision", "Of `mu`, in units of 1 / variance.", float | Matrix),
        PriorField("shape", "Shape of the inverse gamma on the variance."),
        PriorField("scale", "Scale of that inverse gamma."),
        _NAMES,
        _LEVELS,
        _ROOT,
    ],
    "joint",
)
MULTIVARIATE_NORMAL = PriorKind(
    "multivariate_normal",
    "Under `joint`: the coefficients.",
    [
        _MEAN,
        PriorField("covariance", "The covariance matrix.", float | Matrix),
        _NAMES,
        _LEVELS,
        _ROOT,
    ],
    "joint",
)

PRIORS: dict[str, PriorKind] = {
    kind.name: kind
    for kind in (
        *(_of_family(family) for family in FAMILIES.values() if not family.support.integer),
        _half("normal", scale="sigma"),
        _half("cauchy", scale="scale"),
        _half("student_t", df="df", scale="scale"),
        PriorKind(
            "flat", "A constant density: improper, unless it has both bounds.", [_LOWER, _UPPER]
        ),
        DIRICHLET,
        ZELLNER,
        LKJ,
        WHITENED_HALF_T,
        NORMAL_INVERSE_GAMMA,
        MULTIVARIATE_NORMAL,
    )
}


def check_fields(kind: PriorKind, spec: Mapping[str, Any], path: Path) -> None:
    """Each required field must be there under one of its names, and no unknown one."""
    main = {each.name: each.in_place_of or each.name for each in kind.fields}
    for key in spec:
        if key != "family" and key not in main:
            raise unknown_name((*path, key), f"parameter of {kind.name}", key, main)
    seen = [main[key] for key in spec if key != "family"]
    for name in kind.required:
        if seen.count(name) != 1:
            fault = "is given under two names" if name in seen else f"is required by {kind.name}"
            raise InvalidRequest((*path, name), fault)
