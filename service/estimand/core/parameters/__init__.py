"""A model's parameters: names, roles and coordinates."""
