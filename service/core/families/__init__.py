"""The registry. A new family is one file and one line here."""

from service.core.families.base import Family
from service.core.families.normal import Normal

FAMILIES: dict[str, Family] = {family.name: family for family in (Normal(),)}
