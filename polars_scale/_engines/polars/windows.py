"""Polars' window kernels as nodes. Each skips nulls, and none reads a later row."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from polars_scale._core.dtypes import FLOAT64, INT64
from polars_scale._engines.polars.inline import inline_expression
from polars_scale._formula.aggregates import Native
from polars_scale._formula.nodes import Input, Node, in_order
from polars_scale._formula.rewrite import rewritten

type Closed = Literal["right", "left", "both"]
type Kernel = Literal["min", "max", "sum", "mean", "std", "var", "quantile", "rank"]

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


class FreshMean(Rolling):
    """A slow rolling mean, in which a value that has left the window leaves no rounding error.

    The variance kernel keeps nothing from outside the window. And the variance of the square
    roots of some values, each taken with both signs, is the mean of those values.
    """

    __slots__ = ()

    def __init__(self, values: Node, reach: Reach) -> None:
        super().__init__("var", values, reach, ddof=0)

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        twice = pl.int_range(args[0].len().cast(pl.Int64) * 2)
        values, *by = (column.gather(twice // 2) for column in args)
        sign, length = twice % 2 * 2 - 1, self.reach.length
        doubled = self.reach._replace(length=length if by else length * 2, min_samples=1)
        # A window ends with the second of a pair or, if closed on the left, before the first.
        ends = pl.int_range(args[0].len()) * 2 + int(self.reach.closed == "right")
        above, below = (
            _rolled(self.kernel, [part.clip(0).sqrt() * sign, *by], doubled, **self.options)
            for part in (values, -values)
        )
        return (above - below).gather(ends)


class OnlyIf(Native):
    """A costly result in the groups where a scalar is true, and null at no cost in the others.

    The result may read nothing but `operands`. Under `over`, `when` would compute it anyway.
    """

    __slots__ = ("result",)

    def __init__(self, condition: Node, result: Node, operands: Sequence[Node | None]) -> None:
        given = [*dict.fromkeys(node for node in operands if node is not None)]
        inputs = {node: Input(str(i), node.dtype) for i, node in enumerate(given)}
        # An operand that reads another reaches `replace` as a copy, so go by the originals.
        originals = in_order([result])
        (self.result,) = rewritten([result], lambda node: inputs.get(next(originals), node))
        self.args, self.dtype = (condition, *given), result.dtype

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        condition, *operands = args
        names = [str(i) for i in range(len(operands))]
        rows, values = operands[0], [pl.element()]
        if len(operands) > 1:
            rows = pl.struct(map(pl.Expr.alias, operands, names, strict=True))
            values = [pl.element().struct.field(name) for name in names]
        body = inline_expression(self.result, dict(zip(names, values, strict=True)))
        found = pl.when(condition).then(rows.implode()).list.eval(body).explode()
        return found.gather(pl.int_range(operands[0].len(), dtype=pl.UInt32), null_on_oob=True)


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
