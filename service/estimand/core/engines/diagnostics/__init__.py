"""Summaries of draws, and their Monte Carlo error."""
