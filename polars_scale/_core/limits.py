"""Sizes past which a request is refused before memory is spent on it."""

MAX_BINS = 100_000
MAX_KMEANS_BINS = 1_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 5_000
MAX_PRODUCTS = 30_000_000
"""For least squares, which keeps sums for each pair of features or classes, in each fold."""
MAX_EDGES = 20_000_000
"""Bin edges or quantiles of one column, over all its groups."""
MAX_STEPS = 100
"""The `.scale` steps of one chain."""

# Leaves room to multiply a range by a bin number or a quantile's numerator.
MAX_RANGE = 1e290


def check_column_count(count: int, what: str, *, at_least: bool = False) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{what} would make {'at least ' if at_least else ''}{count:,} columns, "
            f"and the limit is {MAX_COLUMNS:,}; use fewer columns, terms or categories"
        )


def check_edge_count(groups: int, count: int) -> None:
    if count > MAX_EDGES:
        raise ValueError(
            f"{groups:,} groups would need {count:,} edges or quantiles, and the limit is "
            f"{MAX_EDGES:,}; use fewer bins or groups"
        )
