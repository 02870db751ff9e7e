"""Confidence intervals for any quantity at a maximum."""
