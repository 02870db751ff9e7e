"""Estimation on NumPy and SciPy alone. Nothing here has heard of HTTP."""
