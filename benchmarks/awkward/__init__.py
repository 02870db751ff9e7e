"""How often default 95% intervals cover, on designs that are hard for them.

    python -m benchmarks.awkward [--replicates 1000] [--methods mle,map] [PATTERN ...]

Each module in `designs/` registers designs with `@design`. A pattern picks those whose full name,
such as `censoring.weibull_five_failures`, contains it.
"""
