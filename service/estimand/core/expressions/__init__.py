"""The expressions of `derived` and `compare`, as functions of a point."""
