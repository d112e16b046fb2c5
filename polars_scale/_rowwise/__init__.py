"""Row-wise Polars expressions as terms of our own, and the nodes that they mean."""

# Importing these fills the table of rules.
from polars_scale._rowwise import arithmetic, logic, text, times  # noqa: F401
