"""The HTTP contract: schemas, body decoding and the table from errors to statuses."""
