"""Errors raised by Polars while it computes rows.

Polars has no assert expression. A strict cast of a message to a number raises with
that message, streams, and costs next to nothing on rows that pass.
"""

import polars as pl


def alarm(condition: pl.Expr, message: str | pl.Expr, heading: str = "polars_scale") -> pl.Expr:
    """Return Float64 nulls, or raise with `message` if `condition` holds on any row."""
    text = pl.lit(message) if isinstance(message, str) else message
    return pl.when(condition).then(text).alias(heading).cast(pl.Float64)


def unless(alarm: pl.Expr, result: pl.Expr) -> pl.Expr:
    """Make `result` depend on an alarm, so that Polars cannot drop the alarm."""
    return pl.when(alarm.is_null()).then(result)


def require(result: pl.Expr, *, bad: pl.Expr, message: str, strict: bool = True) -> pl.Expr:
    """Raise on `bad` rows or, when not `strict`, make them null."""
    if strict:
        return unless(alarm(bad, message), result)
    return pl.when(bad).then(None).otherwise(result)
