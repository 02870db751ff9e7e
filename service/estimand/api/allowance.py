"""How much work a request may do: more for a longer one, and for one that asks for more."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from estimand.api.requests import Request
from estimand.core.inference.maximum.bootstrap import DEFAULT_REFITS
from estimand.core.problem import Labels
from estimand.core.work import Budget

# Up to this length a request has `max_work`, and then as much again for each further 250 bytes.
# So from about 20 KB it is the deadline that ends a request.
_SMALL_BYTES, _FURTHER_BYTES = 10_000, 250
# What `max_work` is meant to pay for.
_USUAL_DRAWS, _USUAL_REFITS = 2_000, 20
# The allowance must grow much faster than the draws do, or asking for more could never help.
_FURTHER_DRAWS = 200
# In allowances. A selection that lists no families fits some twenty for each count of components.
_SWEEP_OF_MIXTURES = 2
# Arrays, and lists too long for a small body, are only sampled.
_LONGEST_MEASURED, _SAMPLED_VALUES = _SMALL_BYTES // 2, 200

_REASON = (
    "The request ran out of the work that its size allows. If it samples, send a higher "
    "`min_ess`, which buys more work, or more informative priors. If it ranks `families`, list "
    "fewer. Otherwise send it in parts, remove extreme values, or have the operator raise "
    "ESTIMAND_MAX_WORK."
)


def budget_for(request: Request, document: Any) -> Budget:
    """`document` is what the request was validated from."""
    least = request.limits.max_work

    def whole() -> float:
        return least * (1 + max(_length(document) - _SMALL_BYTES, 0) / _FURTHER_BYTES)

    return Budget(least, whole, _REASON, _bought(vars(request)))


def _bought(fields: dict[str, Any]) -> float:
    """How many times its allowance a request gets, for the draws or fits that it asks for."""
    draws = max(fields.get("min_ess") or 0, fields.get("draws") or 0)
    is_resampled = fields.get("interval_method") == "bootstrap"
    refits = fields.get("bootstrap") or DEFAULT_REFITS * is_resampled
    counts = fields.get("components")
    mixtures = len(set(counts) - {1}) if isinstance(counts, list) else 0
    sweeps = 1 + _SWEEP_OF_MIXTURES * mixtures * (fields.get("families") is None)
    return sweeps * max(1.0, 1 + (draws - _USUAL_DRAWS) / _FURTHER_DRAWS, refits / _USUAL_REFITS)


def _length(value: Any) -> float:
    """About its bytes as compact JSON, so that it is the same from a body, a file or a frame."""
    if isinstance(value, dict):
        return sum(len(key) + 3 + _length(item) for key, item in value.items())
    if isinstance(value, Labels):
        return _scaled_up(value.names[:_SAMPLED_VALUES], len(value))
    if isinstance(value, np.ndarray):
        return _scaled_up(value.flat[:: 1 + value.size // _SAMPLED_VALUES].tolist(), value.size)
    if isinstance(value, list):
        step = 1 if len(value) <= _LONGEST_MEASURED else len(value) // _SAMPLED_VALUES
        return _scaled_up(value[::step], len(value))
    if isinstance(value, str):
        return len(value) + 3
    return 1 + len(f"{value:.15g}" if isinstance(value, float) else str(value))


def _scaled_up(sample: Sequence[Any], count: int) -> float:
    return count * sum(map(_length, sample)) / max(len(sample), 1)
