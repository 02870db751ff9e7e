"""Special functions, links and differences, with no statistics in them."""
