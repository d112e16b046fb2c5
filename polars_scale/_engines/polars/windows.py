"""Polars' window kernels as nodes. Each skips nulls, and none reads a later row."""

from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_scale._core.dtypes import FLOAT64, INT64
from polars_scale._formula.aggregates import Native
from polars_scale._formula.nodes import Node

Closed: TypeAlias = Literal["right", "left", "both"]
Kernel: TypeAlias = Literal["min", "max", "sum", "mean", "std", "var", "quantile", "rank"]

ALL_ROWS = 2**40
# By rows, the kernels that sort reserve room for a whole window, however short the column.
_MOST_RESERVED = 2**16


class Reach(NamedTuple):
    """The rows that a kernel reads: so many, or those within a duration along `by`."""

    length: int | str
    by: Node | None
    min_samples: int
    closed: Closed


class Rolling(Native):
    """A statistic of each row's window, or null where that has too few values."""

    __slots__ = ("kernel", "options", "reach")

    def __init__(self, kernel: Kernel, values: Node, reach: Reach, **options: float | str) -> None:
        self.kernel, self.reach, self.options = kernel, reach, options
        self.args = (values,) if reach.by is None else (values, reach.by)
        self.dtype = values.dtype if kernel in ("min", "max", "sum") else FLOAT64

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return _rolled(self.kernel, args, self.reach, **self.options)


class FreshMean(Native):
    """Polars' rolling mean, found again on the rows that are `stale`.

    That kernel keeps one running sum, in which a huge value leaves its rounding error for good.
    The variance kernel keeps nothing from outside the window, and the variance of the square
    roots of some values, each with both signs, is the mean of those values.
    """

    __slots__ = ("reach",)

    def __init__(self, values: Node, reach: Reach, stale: Node) -> None:
        self.reach, self.dtype = reach, FLOAT64
        self.args = (stale, values) if reach.by is None else (stale, values, reach.by)

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        stale, *columns = args
        # Under `over`, Polars computes both branches. So a sound group gets no rows to work on.
        twice = pl.int_range(stale.len().cast(pl.Int64) * 2 * stale.any())
        values, *by = (column.gather(twice // 2) for column in columns)
        sign, length = twice % 2 * 2 - 1, self.reach.length
        doubled = self.reach._replace(length=length if by else length * 2, min_samples=1)

        def mean(parts: pl.Expr) -> pl.Expr:
            roots = parts.clip(0).sqrt() * sign
            # A window ends with the second of a pair, or on the left just before the first.
            end = int(self.reach.closed == "right")
            return _rolled("var", [roots, *by], doubled, ddof=0).gather_every(2, end)

        fresh = (mean(values) - mean(-values)).gather(pl.int_range(stale.len()), null_on_oob=True)
        return pl.when(stale).then(fresh).otherwise(_rolled("mean", columns, self.reach))


def _rolled(
    kernel: Kernel, columns: list[pl.Expr], reach: Reach, **options: float | str
) -> pl.Expr:
    """Run a kernel on the first column, along the second if there is one."""
    (values, *by), (length, _, min_samples, closed) = columns, reach
    options["min_samples"] = min_samples
    along = getattr(values, f"rolling_{kernel}_by")
    if by:
        return along(by[0], length, closed=closed, **options)
    rows = int(length) + (closed == "both")
    if kernel in ("quantile", "rank") and rows > _MOST_RESERVED:
        found = along(pl.int_range(values.len()), f"{rows}i", **options)
    else:
        found = getattr(values, f"rolling_{kernel}")(window_size=rows, **options)
    return found.shift() if closed == "left" else found


class Place(Native):
    """The position of each value among the distinct ones, from 1."""

    __slots__ = ()

    def __init__(self, values: Node) -> None:
        self.args, self.dtype = (values,), INT64

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return args[0].rank("dense").cast(pl.Int64)


class AtPlace(Native):
    """The value that has each row's `Place`."""

    __slots__ = ()

    def __init__(self, values: Node, place: Node) -> None:
        self.args, self.dtype = (values, place), values.dtype

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return args[0].sort(nulls_last=True).unique(maintain_order=True).gather(args[1] - 1)


class Running(Native):
    """The value of the row before, the latest that is not null, or a total or maximum so far."""

    __slots__ = ("method",)

    def __init__(
        self, method: Literal["shift", "forward_fill", "cum_sum", "cum_max"], values: Node
    ) -> None:
        self.method, self.args, self.dtype = method, (values,), values.dtype

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return getattr(args[0], self.method)()


class Fading(Native):
    """A running total that is multiplied by `decay` at each row. The first term must be 0."""

    __slots__ = ("decay",)

    def __init__(self, terms: Node, decay: float) -> None:
        self.decay, self.args, self.dtype = decay, (terms,), FLOAT64

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        alpha = 1 - self.decay
        return args[0].ewm_mean(alpha=alpha, adjust=False) * (1 / alpha)
