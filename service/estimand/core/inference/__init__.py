"""What can be said of a model. The methods put these pieces together."""
