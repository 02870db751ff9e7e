"""Whether a model could have given its rows."""
