"""What the methods return. Field docstrings become the descriptions in the OpenAPI document.

None marks a field that does not apply, and is left out of the reply. A number that is infinite or
does not exist is held as inf or NaN, and is sent as null.
"""
