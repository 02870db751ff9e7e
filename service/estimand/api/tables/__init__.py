"""Tables, turned into the same request that JSON gives.

`filling.fill` takes a request that names columns and a `ColumnSource` of them. `files.open_table`
makes a source of an uploaded file, and the library's `MemorySource` is one of a data frame.
"""
