"""The likelihood with random effects integrated out, as one more `Target`."""
