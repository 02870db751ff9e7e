"""A model's maximum, its covariance, and the reasons why there may be none."""
