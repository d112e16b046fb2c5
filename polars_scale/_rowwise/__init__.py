"""Row-wise Polars expressions as terms of our own, and the nodes that they mean."""
