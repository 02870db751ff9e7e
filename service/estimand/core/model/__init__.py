"""Data, family, link and priors, put together as a `Target`."""
