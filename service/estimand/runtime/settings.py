"""Everything that an operator can set, from `ESTIMAND_*` variables or from flags."""

import dataclasses
import os
import re
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    create_model,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from estimand.core.limits import Limits
from estimand.runtime.cores import usable_cores

PREFIX = "ESTIMAND_"


def _split_at_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _as_prefix(path: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", path, re.ASCII):
        raise ValueError("must be a path that starts with a slash, such as /stats")
    return path.removesuffix("/")


_CommaSeparated = BeforeValidator(_split_at_commas)

if TYPE_CHECKING:
    _LimitSettings = BaseSettings
else:
    _LimitSettings = create_model(
        "LimitSettings",
        __base__=BaseSettings,
        **{limit.name: (PositiveInt, limit.default) for limit in dataclasses.fields(Limits)},
    )


class Settings(_LimitSettings):
    """The fields below, and one for each field of `Limits`."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    host: str = Field(default="127.0.0.1", min_length=1)
    """Address to listen on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """Port to listen on."""
    root_path: Annotated[str, AfterValidator(_as_prefix)] = "/"
    """The prefix of every path, such as /stats, whether or not a proxy strips it."""
    workers: PositiveInt = Field(default_factory=usable_cores)
    """Worker processes; by default, one for each usable core."""
    worker_bytes: PositiveInt | None = None
    """Memory that a worker may take for a request; by default, its share of the container's."""
    queue_requests: NonNegativeInt = 256
    """Requests that may wait for a worker."""
    queue_bytes: PositiveInt = 512 * 2**20
    """Bytes of request bodies and undelivered answers held at once."""
    queue_seconds: PositiveFloat = 30
    """Longest wait for a worker."""
    deadline_seconds: PositiveFloat = 60
    """Longest work on one request."""
    stall_seconds: PositiveFloat = 15
    """Longest pause in an upload or a download."""
    keep_alive_seconds: PositiveInt = 75
    """How long an idle connection stays open."""
    drain_seconds: NonNegativeInt = 0
    """How long new requests are still served after SIGTERM, while /readyz fails."""
    # A variable that is set but empty is a secret gone missing: it must not open the service.
    api_keys: Annotated[
        Annotated[tuple[SecretStr, ...], Field(min_length=1)] | None, NoDecode, _CommaSeparated
    ] = None
    """Bearer keys, separated by commas; with none, the service is open."""
    cors_origins: Annotated[tuple[str, ...], NoDecode, _CommaSeparated] = ()
    """Origins whose pages may call the service, separated by commas."""
    log_level: Literal["info", "warning", "error"] = "info"
    """Least level logged: info has a line for each request."""

    @model_validator(mode="after")
    def _refuse_misspelt_variables(self) -> Self:
        """ESTIMAND_API_KEY, if it were ignored, would leave the service open."""
        known = list(type(self).model_fields)
        for variable in os.environ:
            name = variable.removeprefix(PREFIX).lower()
            if not variable.startswith(PREFIX) or name in known:
                continue
            for meant in get_close_matches(name, known, 1, 0.8):
                raise ValueError(f"{variable} is no setting; use {PREFIX}{meant.upper()}")
        return self

    @property
    def limits(self) -> Limits:
        names = (limit.name for limit in dataclasses.fields(Limits))
        return Limits(**{name: getattr(self, name) for name in names})
