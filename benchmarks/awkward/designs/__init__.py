"""Designs, one module for each kind of awkwardness. Every module here is run."""
