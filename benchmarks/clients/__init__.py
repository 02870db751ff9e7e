"""Clients generated for Go and Java."""
