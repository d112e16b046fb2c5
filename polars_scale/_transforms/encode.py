"""Indicator columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.guard import require
from polars_scale._core.limits import check_column_count
from polars_scale._core.matching import as_text, row_in
from polars_scale._stats.base import Statistic, Stats
from polars_scale._stats.categories import Categories
from polars_scale._transforms.base import Parameters, Transform


@dataclass(frozen=True)
class OneHot(Transform):
    name = "onehot"

    categories: Any
    drop_first: bool
    strict: bool

    def __post_init__(self) -> None:
        self._settle(
            categories=None if self.categories is None else _checked_categories(self.categories),
            drop_first=arguments.flag("drop_first", self.drop_first),
            strict=arguments.flag("strict", self.strict),
        )

    def check(self, field: Field) -> None:
        if not dtypes.is_label(field.dtype):
            raise self.wrong_dtype(field, "a column of categories", "cast it to String first")
        if self.categories is None or isinstance(field.dtype, pl.Null):
            return
        if dtypes.family(_as_series(self.categories).dtype) != dtypes.family(field.dtype):
            needed = f"a column like its categories, such as {self.categories[0]!r}"
            raise self.wrong_dtype(field, needed, "give categories of the column's own type")

    def statistic(self, field: Field) -> Statistic | None:
        return (
            Categories()
            if self.categories is None and not isinstance(field.dtype, pl.Enum)
            else None
        )

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        categories = self._categories(stats, field)
        if dtypes.is_narrow_float(field.dtype):
            categories = categories.cast(field.dtype)
        return {"categories": categories}

    def outputs(self, inputs: Sequence[Field], stats: Stats) -> list[Field]:
        (field,) = inputs
        categories = self.categories or self._categories(stats, field).to_list()
        check_column_count(len(categories), f"onehot of column {field.name!r}")
        names = [str(c).lower() if isinstance(c, bool) else str(c) for c in categories]
        return [Field(f"{field.name}_{name}", pl.UInt8()) for name in names[self.drop_first :]]

    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[pl.Expr]:
        (x,) = xs
        count = len(p.categories)
        if isinstance(x.dtype, pl.UInt32) and self.categories == tuple(range(count)):
            code = x.raw
        else:
            code = x.let(row_in(p.categories.to_frame("category"), [x], default=count))
        unknown = x.is_present & (code >= count)
        checked = x.null_if_missing(code)
        if self.strict:
            value = as_text(pl.when(unknown).then(x.raw), x.dtype)
            message = pl.concat_str(
                pl.lit(f"column {x.field.name!r} has a category that onehot does not know: "),
                value,
                pl.lit("; pass strict=False to allow it"),
            )
            checked = require(checked, bad=unknown, message=message)
        elif self.drop_first:
            checked = pl.when(~unknown).then(checked)
        checked = x.let(checked)
        return [(checked == i).cast(pl.UInt8) for i in range(self.drop_first, count)]

    def _categories(self, stats: Stats, field: Field) -> pl.Series:
        if self.categories is not None:
            return _as_series(self.categories)
        learned: pl.Series = (
            field.dtype.categories if isinstance(field.dtype, pl.Enum) else stats["categories"]
        )
        return learned


def _as_series(categories: tuple[Any, ...]) -> pl.Series:
    return pl.Series(categories, strict=False)


def _checked_categories(given: Any) -> tuple[Any, ...]:
    if isinstance(given, range):
        check_column_count(len(given), "onehot")
    categories = arguments.sequence("categories", given, "values")
    check_column_count(len(categories), "onehot")
    kinds = {float if type(category) is int else type(category) for category in categories}
    if len(kinds) > 1 or not dtypes.is_label(_as_series(categories).dtype):
        raise TypeError(f"`categories` must be values of one type, none missing, got {given!r}")
    missing = any(category is None or category != category for category in categories)
    if missing or not categories or len(set(categories)) < len(categories):
        raise ValueError(
            f"`categories` must be one or more different values, none missing, got {given!r}"
        )
    return categories
