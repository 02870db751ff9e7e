"""What a family must provide, and what kinds of family share."""
