"""Partial pooling: the groups are integrated out, and then recovered from their conditionals."""
