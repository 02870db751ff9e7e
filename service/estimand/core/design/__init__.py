"""From predictors to a well-conditioned design matrix."""
