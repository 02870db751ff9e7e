"""The marginal likelihood of a model with random effects.

A row's linear predictor is X β + Z b. A *factor* has some *levels*, each with q effects b that are
N(0, Σ) on the factor's orthonormal columns. W holds the rows' weights, V = W⁻¹ + Z Σ Zᵀ, and F is
a root of Σ. A factor's *noise* is the variance with which one level's rows measure its effects.

`hierarchy` holds the factors and picks one of the `integrals`, which `marginal` makes a target of
through each Σ's `parametrisations`. A `pilot` climbs that, and checks the integral near the top.
"""
