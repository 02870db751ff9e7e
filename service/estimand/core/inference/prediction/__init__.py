"""The distribution of a new observation under each method, with intervals."""
