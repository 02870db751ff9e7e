"""Estimand and its peers side by side, on the same seeded data and one core each.

    uv run --group peers python -m benchmarks.peers [SECTION ...] [--rows NAME ...]

Prints Markdown. A missed target is marked in its table; answers that disagree fail the run.
"""
