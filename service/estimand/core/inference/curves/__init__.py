"""What `curves` returns: points that a client can draw."""
