"""Intervals for any quantity at a maximum. `rules.py` lists the kinds, in the order they are tried.

A *case* is one function of a quantity in one of the stacked problems. A *tail* is the probability
that an interval leaves on each side: one for all problems, or one for each.
"""
