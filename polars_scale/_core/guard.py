"""Errors raised by Polars while it computes rows.

Polars has no assert expression. A strict cast of a message to a number raises with
that message, streams, and costs next to nothing on rows that pass.
"""

import polars as pl


def alarm(condition: pl.Expr, message: str | pl.Expr) -> pl.Expr:
    """Return Float64 nulls, or raise with `message` if `condition` holds on any row."""
    text = pl.lit(message) if isinstance(message, str) else message
    return pl.when(condition).then(text).cast(pl.Float64)


def require(
    result: pl.Expr, *, bad: pl.Expr, message: str | pl.Expr, strict: bool = True
) -> pl.Expr:
    """Raise on `bad` rows or, when not `strict`, make them null."""
    if strict:
        # The result depends on the alarm, so that Polars cannot drop that.
        return pl.when(alarm(bad, message).is_null()).then(result)
    return pl.when(bad).then(None).otherwise(result)
