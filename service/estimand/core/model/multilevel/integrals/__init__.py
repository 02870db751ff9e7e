"""The ways to integrate over the random effects, given the parameters and each Σ."""
