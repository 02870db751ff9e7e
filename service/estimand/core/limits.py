"""Bounds on the work that one request may ask for."""

from dataclasses import dataclass

from estimand.core.errors import TooLarge


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = 128 * 2**20
    """Size of a request body."""
    max_nesting: int = 16
    """Depth of nested JSON arrays and objects."""
    max_keys: int = 1_000_000
    """Keys in all the JSON objects of a request."""
    max_arrays: int = 5_000_000
    """Arrays and objects in a request, with each row of a matrix."""
    max_label_length: int = 256
    """Characters in a label or a name."""
    max_parameters: int = 1_000
    """Parameters of a model, after levels and interactions expand."""
    max_design_cells: int = 100_000_000
    """Rows × coefficients."""
    max_effects_per_level: int = 10
    """Random effects that one level of a factor has: its intercept and its slopes."""
    max_levels: int = 1_000_000
    """Levels of a factor in `random`."""
    max_crossed_effects: int = 3_000
    """Random effects of all factors but the largest, whose matrix is dense."""
    max_categories: int = 1_000
    """Labels of a categorical outcome."""
    max_components: int = 10
    """Components of a mixture."""
    max_selection_cells: int = 10_000_000
    """Rows × families × components, over the mixtures that a selection asks for."""
    max_groups: int = 100_000
    """Groups in a request."""
    max_group_work: int = 50_000_000
    """Work of all the groups in a request, as `max_work` counts it: about a deadline's worth."""
    max_batch_items: int = 1_000
    """Requests in a batch."""
    max_derived: int = 100
    """Derived quantities in a request."""
    max_expression_length: int = 1_000
    """Characters in an expression."""
    max_expression_depth: int = 50
    """Depth of an expression's tree."""
    max_prediction_cells: int = 1_000_000_000
    """Prediction rows × values asked of each × draws."""
    max_min_ess: int = 200_000
    """The `min_ess` of a request."""
    max_draws: int = 100_000
    """The `draws` of a request."""
    max_bootstrap: int = 10_000
    """Refits in a bootstrap."""
    max_bootstrap_cells: int = 1_000_000_000
    """Refits × rows × parameters in a bootstrap."""
    max_answer_values: int = 10_000_000
    """Numbers in an answer."""
    max_work: int = 1_400_000
    """Work of a small request, in units of about a microsecond."""

    def check(self, setting: str, size: float, what: str) -> None:
        """Refuse a `size` past the limit called `setting`; `what` says what was counted."""
        limit = getattr(self, setting)
        if size > limit:
            raise TooLarge(what, size, setting, limit)
