"""Priors: reading them, choosing defaults, and their log density."""
