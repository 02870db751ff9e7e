"""What every request model has in common."""

from collections.abc import Collection
from functools import cache
from itertools import islice
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from estimand.api.columns import kind_of
from estimand.api.fields import FieldError
from estimand.core.errors import MAX_FAULTS, InvalidRequest


def optional(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


class Schema(BaseModel):
    """Refuses unknown fields. A null field is an absent one, and so is an empty optional list."""

    model_config = ConfigDict(strict=True, extra="forbid")

    @classmethod
    def kept_when_empty(cls, document: dict[str, Any]) -> Collection[str]:
        """The optional fields whose empty list means something in this document."""
        return ()

    @model_validator(mode="before")
    @classmethod
    def _drop_what_is_absent(cls, document: Any) -> Any:
        if type(document) is not dict:
            names = ", ".join(cls.model_fields)
            message = f"must be an object, not {kind_of(document)}; its fields are {names}"
            raise FieldError(InvalidRequest((), message))
        is_required = _is_required(cls)
        given = {
            name: value
            for name, value in document.items()
            if value is not None
            and (
                not is_empty_list(value)
                or is_required.get(name, True)
                or name in cls.kept_when_empty(document)
            )
        }
        if given.keys() <= is_required.keys():
            return given
        # Pydantic reports an unknown field with its value. Given this class in that place, the
        # report can say which fields there are.
        unknown = islice((name for name in given if name not in is_required), MAX_FAULTS)
        known = {name: given[name] for name in is_required if name in given}
        return known | dict.fromkeys(unknown, cls)


def is_empty_list(value: object) -> bool:
    return type(value) is list and not value


@cache
def _is_required(schema: type[Schema]) -> dict[str, bool]:
    return {name: field.is_required() for name, field in schema.model_fields.items()}
