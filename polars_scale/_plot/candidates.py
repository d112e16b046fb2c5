"""The transforms that people try on a skewed column, and how skewed each leaves it."""

import polars as pl

from polars_scale._engines.polars.scopes import is_finite, named
from polars_scale._namespace.expr import wrap
from polars_scale._scan.parts import AnyFrame


def candidates(frame: AnyFrame, column: str) -> dict[str, pl.Expr]:
    """Return, by title, those that are defined for every value of the column."""
    dtype = frame.collect_schema()[column]
    if not dtype.is_numeric():
        raise TypeError(
            f"compare needs a numeric column, but column {column!r} is {dtype}; cast it first"
        )
    values = named(column).cast(pl.Float64)
    least, usable = (
        frame.lazy().select(least=values.min(), usable=is_finite(values).any()).collect().row(0)
    )
    if not usable:
        raise ValueError(f"column {column!r} has no finite value to draw; choose another")
    scale = wrap(named(column)).scale
    found = {
        "winsorize": scale.winsorize(),
        "log": scale.log() if least > 0 else None,
        "log1p": scale.log1p() if least > -1 else None,
        # Without negative values it is `log1p`.
        "symlog": scale.symlog() if least < 0 else None,
        "boxcox": scale.boxcox() if least > 0 else None,
        "yeojohnson": scale.yeojohnson(),
        'quantile(output="normal")': scale.quantile(output="normal"),
    }
    return {title: expr for title, expr in found.items() if expr is not None}


def skews(frame: pl.LazyFrame, names: list[str]) -> list[str]:
    """Spell out the skew of each column's finite values."""
    columns = {name: named(name).cast(pl.Float64) for name in names}
    found = frame.select(
        pl.when(is_finite(values)).then(values).skew().fill_nan(None).alias(name)
        for name, values in columns.items()
    )
    return ["no spread" if s is None else f"skew {s:z.2f}" for s in found.collect().row(0)]
