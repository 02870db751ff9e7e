"""Newton's method, profiles, and searches without derivatives."""
