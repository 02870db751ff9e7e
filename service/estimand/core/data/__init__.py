"""A request's columns, checked against a family and gathered as `Rows`."""
