"""The named reasons for giving no answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

Path = tuple[str | int, ...]
"""Where a value sits in the request, such as ("observations", 17)."""

# Enough to show a pattern. A bad column of a million rows must not give a million faults.
MAX_FAULTS = 20
_NAMES_SHOWN = 12  # about two lines of a message
PAST_ARITHMETIC = (
    "The numbers span more than arithmetic can hold. Rescale or remove extreme values."
)
"""Why a matrix could not be factorised."""
IMPOSSIBLE_AS_FIXED = "The data is impossible under the fixed values. Correct or free them."
"""Why a model with nothing free has no answer."""


class Refusal(Exception):
    """There is no answer. The message names the cause and the way out."""

    code: str
    """The kind of refusal, for programs."""

    def __reduce__(self) -> tuple[object, ...]:
        """To cross between processes: the subclasses' constructors do not take their `args`."""
        return _rebuilt, (type(self), self.args), vars(self)


def _rebuilt(kind: type[Refusal], args: tuple[object, ...]) -> Refusal:
    return kind.__new__(kind, *args)


@dataclass(frozen=True, slots=True)
class Fault:
    path: Path
    message: str


class InvalidRequest(Refusal):
    """One or more fields are wrong."""

    code = "invalid_request"

    def __init__(self, path: Path, message: str, others: Iterable[Fault] = ()) -> None:
        super().__init__(message)
        self.faults = (Fault(path, message), *others)[:MAX_FAULTS]

    @staticmethod
    def of(faults: Iterable[Fault]) -> "InvalidRequest":
        """The first few of one or more faults; the rest are never read."""
        first, *others = islice(faults, MAX_FAULTS)
        return InvalidRequest(first.path, first.message, others)

    def under(self, *path: str | int) -> "InvalidRequest":
        """The faults of a part of the request, which is at `path`."""
        return InvalidRequest.of(Fault((*path, *each.path), each.message) for each in self.faults)


class NoEstimate(Refusal):
    """The request is valid, and the estimate that it asks for does not exist."""

    code = "no_estimate"


class NotConverged(Refusal):
    """An optimiser or sampler could not vouch for its answer."""

    code = "not_converged"


class TooLarge(Refusal):
    """The request is past the limit that `setting` holds."""

    code = "too_large"

    def __init__(self, what: str, size: float, setting: str, limit: float) -> None:
        super().__init__(f"{what}: {size:,.0f} is past the limit of {limit:,.0f}")
        self.setting = setting


def unknown_name(path: Path, kind: str, name: str, known: Iterable[str]) -> InvalidRequest:
    """The refusal of a misspelt name, with the nearest known ones."""
    names = list(known)
    shown = names if len(names) <= 8 else get_close_matches(name, names, 3, 0.5) or names[:8]
    choices = f"use one such as {', '.join(shown)}" if shown else "there is none here"
    return InvalidRequest(path, f"unknown {kind} {name[:80]!r}; {choices}")


def listed(names: Sequence[str]) -> str:
    """For a message: the first few, and how many more there are."""
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
