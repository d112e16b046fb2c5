"""Indicator columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.errors import Problem
from polars_scale._core.limits import check_column_count
from polars_scale._formula.functions import match, require, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import AnyStatistic
from polars_scale._statistics.categories import Categories, SortedCategories
from polars_scale._transforms.base import Transform, saved_as


@saved_as("onehot")
@dataclass(frozen=True)
class OneHot(Transform[Record, Categories]):
    """A column for each category, which is 1 on its rows."""

    learns_outputs = makes_names = True

    categories: Iterable[object] | None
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
            needed = f"a column like its categories, such as {next(iter(self.categories))!r}"
            raise self.wrong_dtype(field, needed, "give categories of the column's own type")

    def statistic(self, dtype: pl.DataType) -> AnyStatistic | None:
        is_known = self.categories is not None or isinstance(dtype, pl.Enum)
        return None if is_known else SortedCategories()

    def parameters(self, stats: Record, overall: Record, field: Field) -> Categories:
        return Categories(self._categories(stats, field))

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        (field,) = inputs
        categories = list(self.categories or self._categories(stats, field))
        check_column_count(len(categories), f"onehot of column {field.name!r}")
        names = [str(c).lower() if isinstance(c, bool) else str(c) for c in categories]
        return [Field(f"{field.name}_{name}", dtypes.UINT8) for name in names[self.drop_first :]]

    def compute(self, xs: Sequence[Operand], p: Categories) -> list[Node]:
        (x,) = xs
        categories, count = p.categories, len(p.categories)
        if self.categories is not None and dtypes.is_narrow_float(x.dtype):
            categories = categories.cast(x.dtype)
        if isinstance(x.dtype, pl.UInt32) and self.categories == tuple(range(count)):
            code = x.raw
        else:
            code = match(categories.to_frame("category"), (x.raw,))
        is_unknown, checked = x.is_present & (code >= count), x.null_if_missing(code)
        if self.strict:
            problem = Problem(
                x.field.name,
                "has a category that onehot does not know",
                "pass strict=False to allow it",
                (f"{x.field.name}=",),
            )
            checked = require(checked, bad=is_unknown, problem=problem, shown=(x.raw,))
        elif self.drop_first:
            checked = where(~is_unknown, checked)
        return [checked.eq(i).cast(dtypes.UINT8) for i in range(self.drop_first, count)]

    def _categories(self, stats: Record | None, field: Field) -> pl.Series:
        if self.categories is not None:
            return _as_series(self.categories)
        if isinstance(field.dtype, pl.Enum):
            return field.dtype.categories
        assert isinstance(stats, Categories)
        return stats.categories


def _as_series(categories: Iterable[object]) -> pl.Series:
    return pl.Series(tuple(categories), strict=False)


def _checked_categories(given: object) -> tuple[object, ...]:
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
