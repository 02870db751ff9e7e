"""What a maximum with random effects adds: corrections for few levels, and the effects."""
