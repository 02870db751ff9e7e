"""A model's posterior by Monte Carlo."""
