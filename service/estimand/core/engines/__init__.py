"""Optimisers and samplers. They see a `Target`, never a family."""
