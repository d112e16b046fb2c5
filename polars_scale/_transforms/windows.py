"""Transforms that scale each row by the rows up to it, with the plain scalers' formulas."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.dtypes import FLOAT64
from polars_scale._engines.polars.windows import OnlyIf
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import coalesce, null, where
from polars_scale._formula.nodes import ZERO, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Role
from polars_scale._statistics.extent import Extremes
from polars_scale._statistics.moments import Moments
from polars_scale._statistics.quantiles import FiveNumbers
from polars_scale._statistics.windows import (
    FadingMoments,
    Shortcut,
    Standing,
    WindowExtent,
    WindowMoments,
    WindowQuartiles,
    WindowStanding,
)
from polars_scale._transforms.base import OneToOne
from polars_scale._transforms.linear import MinMax, Robust, Scale, Stretch, ZScore

_MAX_ROWS = 2**32 - 1
_DURATION = re.compile(r"(?=.*[1-9])(\d+i|(\d+(ns|us|ms|s|m|h|d|w|mo|q|y))+)", re.ASCII)

_ZSCORE = ZScore(ddof=1)
_MINMAX = MinMax(0.0, 1.0, clip=False)
_ROBUST = Robust((0.25, 0.75))


@dataclass(frozen=True)
class Moving[Stats: Record, Parameters: Record](OneToOne[Stats, Parameters]):
    """A transform whose statistics differ from row to row."""

    takes_temporal = is_window = True


@dataclass(frozen=True)
class Windowed[Stats: Record, Parameters: Record](Moving[Stats, Parameters]):
    """A transform over so many rows, a duration along `by`, or all the rows so far."""

    window: int | str | timedelta | None
    min_samples: int | None
    closed: Literal["right", "left"]
    has_by: bool

    def __post_init__(self) -> None:
        window, min_samples, closed = self._checked()
        self._settle(window=window, min_samples=min_samples, closed=closed)

    def _checked(self) -> tuple[int | str | None, int, Literal["right", "left"]]:
        arguments.choice("closed", self.closed, ("right", "left"))
        window = _checked_window(self.window, has_by=self.has_by)
        usual, most = (window, window) if isinstance(window, int) else (2, _MAX_ROWS)
        given = usual if self.min_samples is None else self.min_samples
        return window, arguments.integer("min_samples", given, 1, most), self.closed

    def check_guides(self, guides: Mapping[Role, Field]) -> None:
        if (by := guides.get("by")) is None:
            return
        is_time, is_index = isinstance(by.dtype, pl.Date | pl.Datetime), by.dtype.is_integer()
        if not (is_time or is_index):
            remedy = "parse it, as with .str.to_datetime(), or cast it"
            raise self.wrong_dtype(by, "dates, datetimes or integers as its `by`", remedy)
        if isinstance(self.window, str) and self.window.endswith("i") != is_index:
            needed, example = ("dates or datetimes", "30i") if is_index else ("integers", "30d")
            raise self.wrong_dtype(
                by, f"{needed} for a window of {self.window!r}", f"give one such as {example!r}"
            )


def _checked_window(window: object, *, has_by: bool) -> int | str | None:
    if window is None:
        return None
    if not isinstance(window, str | timedelta):
        rows = arguments.integer("window", window, 1, _MAX_ROWS)
        if has_by:
            raise ValueError(
                f"with `by`, `window` is a duration such as '{rows}d' or '{rows}i', got {rows}; "
                "to count rows in the order of a column, use .over(order_by=...)"
            )
        return rows
    duration = window
    if isinstance(duration, timedelta):
        # Polars, too, takes the days of a timedelta as calendar days.
        duration = f"{duration.days}d{duration.seconds}s{duration.microseconds}us"
    if not _DURATION.fullmatch(duration):
        raise ValueError(
            f"`window` must be a number of rows or a positive duration such as '30d', "
            f"got {window!r}"
        )
    if not has_by:
        raise ValueError(f"a window of {window!r} needs `by`, the column of times")
    return duration


@dataclass(frozen=True)
class RollingZScore(Windowed[Moments, Moments]):
    """`zscore` in each row's window."""

    name = "rolling_zscore"

    def statistic(self, dtype: pl.DataType) -> WindowMoments:
        return WindowMoments(*self._checked())

    def parameters(self, stats: Moments, overall: Moments, field: Field) -> Moments:
        return stats

    def formula(self, x: Operand, p: Moments) -> Node:
        guarded = _ZSCORE.formula(x, _ZSCORE.parameters(p, p, x.field))
        if not isinstance(p, Shortcut):
            return guarded
        # The guards double the time. Where they do nothing both give the same bits, so a later
        # row that raises doubt changes no earlier result.
        quick = _ZSCORE.formula(x, Scale(ExactValue(p.quick_mean), ZERO, p.deviation))
        return coalesce(OnlyIf(p.doubt, guarded, [x.raw, p.by]), quick)


@dataclass(frozen=True)
class EwmZScore(Moving[Moments, Scale]):
    """`zscore` of the rows so far, whose weights halve every `half_life` rows."""

    name = "ewm_zscore"

    half_life: float
    min_samples: int

    def __post_init__(self) -> None:
        self._settle(
            half_life=arguments.number("half_life", self.half_life),
            min_samples=arguments.integer("min_samples", self.min_samples, 1, _MAX_ROWS),
        )
        if not 0.1 <= self.half_life <= 1e9:
            raise ValueError(f"`half_life` must be from 0.1 to 1e9 rows, got {self.half_life!r}")

    def statistic(self, dtype: pl.DataType) -> FadingMoments:
        return FadingMoments(self.half_life, self.min_samples)

    def parameters(self, stats: Moments, overall: Moments, field: Field) -> Scale:
        return _ZSCORE.parameters(stats, stats, field)

    def formula(self, x: Operand, p: Scale) -> Node:
        return _ZSCORE.formula(x, p)


@dataclass(frozen=True)
class RollingMinMax(Windowed[Extremes, Stretch]):
    """`minmax` in each row's window."""

    name = "rolling_minmax"

    def statistic(self, dtype: pl.DataType) -> WindowExtent:
        return WindowExtent(*self._checked())

    def parameters(self, stats: Extremes, overall: Extremes, field: Field) -> Stretch:
        return _MINMAX.parameters(stats, stats, field)

    def formula(self, x: Operand, p: Stretch) -> Node:
        return _MINMAX.formula(x, p)


@dataclass(frozen=True)
class RollingRobust(Windowed[FiveNumbers, Scale]):
    """`robust` in each row's window."""

    name = "rolling_robust"

    def statistic(self, dtype: pl.DataType) -> WindowQuartiles:
        return WindowQuartiles(*self._checked())

    def parameters(self, stats: FiveNumbers, overall: FiveNumbers, field: Field) -> Scale:
        return _ROBUST.parameters(stats, stats, field)

    def formula(self, x: Operand, p: Scale) -> Node:
        return _ROBUST.formula(x, p)


@dataclass(frozen=True)
class RollingRank(Windowed[Standing, Standing]):
    """The share of the window's other values that are lower, as `quantile` gives it."""

    name = "rolling_rank"

    def statistic(self, dtype: pl.DataType) -> WindowStanding:
        return WindowStanding(*self._checked())

    def parameters(self, stats: Standing, overall: Standing, field: Field) -> Standing:
        return stats

    def formula(self, x: Operand, p: Standing) -> Node:
        blur = x.field.blur(p.min, p.max)
        is_constant = (p.max - p.min <= blur) & (abs(x - p.min) <= blur)
        beyond = where(x.value > 0, 1.0, 0.0)
        level = where(is_constant, 0.5, where(x.is_usable, p.below / p.others, beyond))
        return where(p.count.test("is_null"), null(FLOAT64), x.keep_missing(level))
