"""Many groups in one request: cutting them apart, pooling and comparing them."""
