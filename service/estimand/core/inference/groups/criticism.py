"""The warnings that bear on a comparison or a population, for callers who read only those."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from estimand.core.errors import Refusal
from estimand.core.inference.checking.misfit import misfit_warnings
from estimand.core.inference.checking.overdispersion import has_known_variance, joint_warning
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.stacking import stacks
from estimand.core.numerics.arrays import Index
from estimand.core.problem import Compare
from estimand.core.results.common import ModelWarning, WarningCode
from estimand.core.results.groups import Comparison
from estimand.core.results.posterior import BayesResult

_CODES: tuple[WarningCode, ...] = ("overdispersion", "poor_fit", "prior_dominates")
# Among thousands of sound groups a few are flagged. So a warning is passed on where a group that
# matters has it, or where more have it than false alarms at this rate would explain.
_FALSE_ALARMS, _UNEXPLAINED = 0.005, 0.05
_CONTENDER = 0.05  # the probability of being best from which a group matters
_LABELS_SHOWN = 5


def misfits(partition: Partition) -> dict[int, list[ModelWarning]]:
    """By group, for those whose rows their family could not have given."""
    return {
        int(groups[place]): warnings
        for groups in _testable_stacks(partition)
        for place, warnings in misfit_warnings(partition.model(groups)).items()
    }


def shared_warnings(
    partition: Partition,
    results: Mapping[str, BayesResult | Refusal],
    comparison: Mapping[str, Comparison] | None,
    request: Compare | None,
) -> list[ModelWarning]:
    """Those of the groups that matter, then any that no group shows alone."""
    found = _passed_on(results, comparison or {}, request.baseline if request else None)
    failed = [label for label, each in results.items() if isinstance(each, Refusal)]
    if comparison and failed:
        message = (
            f"The comparison leaves out {_named(failed)}, which may be the best. "
            "See the `error` under `groups`."
        )
        found.append(ModelWarning("groups_left_out", message))
    whole, is_said = partition.whole, any(each.code == "overdispersion" for each in found)
    if not is_said and whole.encoding is None and has_known_variance(whole):
        joint = joint_warning([partition.model(stack) for stack in _testable_stacks(partition)])
        found += [joint] if joint else []
    return found


def _passed_on(
    results: Mapping[str, BayesResult | Refusal],
    comparison: Mapping[str, Comparison],
    baseline: str | None,
) -> list[ModelWarning]:
    """One for each code that matters, naming the groups that have it."""
    flagged: dict[str, dict[str, str]] = {code: {} for code in _CODES}
    for label, result in results.items():
        for warning in () if isinstance(result, Refusal) else result.warnings:
            flagged.get(warning.code, {})[label] = warning.message
    chances, found = {label: each.probability_best for label, each in comparison.items()}, []
    for code in _CODES:
        labels = sorted(flagged[code], key=lambda label: -chances.get(label, 0))
        matters = any(label == baseline or chances.get(label, 0) > _CONTENDER for label in labels)
        by_chance = special.bdtrc(len(labels) - 1, len(results), _FALSE_ALARMS)
        if matters or by_chance < _UNEXPLAINED:
            message = f"In {_named(labels)}. {labels[0]!r}: {flagged[code][labels[0]]}"
            found.append(ModelWarning(code, message))
    return found


def _testable_stacks(partition: Partition) -> list[Index]:
    groups = np.flatnonzero(partition.sizes > 1)
    return list(stacks(partition, groups)) if groups.size else []


def _named(labels: list[str]) -> str:
    shown, others = ", ".join(map(repr, labels[:_LABELS_SHOWN])), len(labels) - _LABELS_SHOWN
    return f"group{'s' * (len(labels) > 1)} {shown}" + f" and {others} more" * (others > 0)
