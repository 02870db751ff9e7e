"""Posterior sampling: a ladder of samplers, cheapest first, and the summaries of their draws."""
