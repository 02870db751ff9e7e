"""`marginal_effects`: how the mean outcome, averaged over the rows, changes with a predictor."""
