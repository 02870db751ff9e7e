"""The exact posterior of a model with random effects."""
