"""CSV uploads, turned into the same request that JSON gives."""
