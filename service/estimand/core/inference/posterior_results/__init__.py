"""From a posterior, exact or sampled, to the `BayesResult` that reports it."""
