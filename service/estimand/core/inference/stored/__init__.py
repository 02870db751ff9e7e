"""Fits that a caller keeps: a model with no rows, and a belief about its parameters."""
