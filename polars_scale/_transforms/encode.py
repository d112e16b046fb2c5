"""Categories as indicator columns, or as codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.errors import Problem
from polars_scale._core.limits import check_column_count
from polars_scale._formula.by_category import ByCategory, Table
from polars_scale._formula.functions import match, require, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import AnyStatistic
from polars_scale._statistics.categories import Categories, SortedCategories
from polars_scale._statistics.category_counts import CategoryCounts, census_of
from polars_scale._transforms.base import AnyTransform, Invertible, Transform, saved_as
from polars_scale._transforms.categories import Lump, OfCategories

_MOST_GIVEN_CODES = 10_000_000


@saved_as("onehot")
@dataclass(frozen=True)
class OneHot(Transform[Record, Categories]):
    """A column for each category, which is 1 on its rows."""

    learns_outputs = makes_names = adapts = True

    categories: Iterable[object] | None
    drop_first: bool
    strict: bool
    also: str | None = None
    """A category to have beside the learned ones, as a `lump` before it may give it later."""

    def __post_init__(self) -> None:
        self._settle(
            categories=_checked_categories(self.categories, self.name),
            also=_checked_also(self.also),
            drop_first=arguments.flag("drop_first", self.drop_first),
            strict=arguments.flag("strict", self.strict),
        )

    def check(self, field: Field) -> None:
        _check_column(self, field)

    def after(self, earlier: AnyTransform) -> AnyTransform:
        return _with_other(self, earlier)

    def statistic(self, dtype: pl.DataType) -> AnyStatistic | None:
        is_known = self.categories is not None or isinstance(dtype, pl.Enum)
        return None if is_known else SortedCategories()

    def parameters(self, stats: Record, overall: Record, field: Field) -> Categories:
        return Categories(self._categories(stats, field))

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        if not isinstance(stats, Categories):
            return {}
        return {"categories": self._categories(stats, field)}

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
            checked = code = x.raw
        else:
            code = match(categories.to_frame("category"), (x.raw,))
            checked = x.null_if_missing(code)
        is_unknown = x.is_present & (code >= count)
        if self.strict:
            checked = _refusing(self, x, checked, is_unknown)
        elif self.drop_first:
            checked = where(~is_unknown, checked)
        return [checked.eq(i).cast(dtypes.UINT8) for i in range(self.drop_first, count)]

    def _categories(self, stats: Record | None, field: Field) -> pl.Series:
        if self.categories is not None:
            return _as_series(self.categories)
        if isinstance(field.dtype, pl.Enum):
            return field.dtype.categories
        assert isinstance(stats, Categories)
        if self.also is None or self.also in stats.categories:
            return stats.categories
        return stats.categories.extend_constant(self.also, 1).sort()


@saved_as("ordinal")
@dataclass(frozen=True)
class Ordinal(OfCategories, Invertible[Record, ByCategory]):
    """Each category's position in the given, an Enum's or the sorted order."""

    gives_codes = adapts = True
    is_continuous = False

    categories: Iterable[object] | None = None
    strict: bool = True
    also: str | None = None
    """A category to have beside the learned ones, as a `lump` before it may give it later."""

    def __post_init__(self) -> None:
        self._settle(
            categories=_checked_categories(self.categories, self.name),
            strict=arguments.flag("strict", self.strict),
            also=_checked_also(self.also),
        )

    def check(self, field: Field) -> None:
        _check_column(self, field)

    def after(self, earlier: AnyTransform) -> AnyTransform:
        return _with_other(self, earlier)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtypes.UINT32

    def statistic(self, dtype: pl.DataType) -> CategoryCounts | None:
        is_known = self.categories is not None or isinstance(dtype, pl.Enum)
        return None if is_known else CategoryCounts()

    def parameters(self, stats: Record, overall: Record, field: Field) -> ByCategory:
        if self.categories is not None:
            labels = _as_series(self.categories)
        elif isinstance(field.dtype, pl.Enum):
            labels = field.dtype.categories
        else:
            return _in_dtype(census_of(stats, field, self.also).codes(), field.dtype)
        keys = pl.DataFrame({"group": np.zeros(len(labels), np.uint32), "label": labels})
        return _in_dtype(Table.numbering(keys, np.ones(1, bool)), field.dtype)

    def formula(self, x: Operand, p: ByCategory) -> Node:
        if isinstance(p, Table) and self.categories is not None and dtypes.is_narrow_float(x.dtype):
            p = replace(p, keys=p.keys.cast({"label": x.dtype}))
        code = p.of(x)
        if not self.strict or not isinstance(p, Table):
            return code
        return _refusing(self, x, code, code.test("is_null") & x.is_present & p.is_known)

    def inverse(self, y: Operand, p: ByCategory) -> Node:
        assert isinstance(p, Table)
        return p.label_at(y)

    def unreachable(self, y: Operand, p: ByCategory) -> Node:
        assert isinstance(p, Table)
        return y.is_present & ~p.is_position(y) & p.is_known


def _in_dtype(codes: ByCategory, dtype: pl.DataType) -> ByCategory:
    """Put the categories in their column's dtype if it holds them, for the inverse to have it."""
    if not isinstance(codes, Table) or isinstance(dtype, pl.Categorical | pl.Null):
        return codes
    given = codes.keys["label"]
    labels = given.cast(dtype, strict=False)
    fits = labels.cast(given.dtype, strict=False).eq_missing(given).all()
    return replace(codes, keys=codes.keys.with_columns(labels)) if fits else codes


def _check_column(transform: OneHot | Ordinal, field: Field) -> None:
    if not dtypes.is_label(field.dtype):
        raise transform.wrong_dtype(field, "a column of categories", "cast it to String first")
    if transform.also is not None and field.dtype != pl.String:
        raise transform.wrong_dtype(field, "the text of a lump", "fit again")
    if transform.categories is None or isinstance(field.dtype, pl.Null):
        return
    if dtypes.family(_as_series(transform.categories).dtype) != dtypes.family(field.dtype):
        needed = f"a column like its categories, such as {next(iter(transform.categories))!r}"
        raise transform.wrong_dtype(field, needed, "give categories of the column's own type")


def _with_other(transform: OneHot | Ordinal, earlier: AnyTransform) -> AnyTransform:
    if isinstance(earlier, Lump) and transform.categories is None:
        return replace(transform, also=earlier.other)
    return transform


def _refusing(transform: AnyTransform, x: Operand, code: Node, is_unknown: Node) -> Node:
    finding = f"has a category that {transform.name} does not know"
    problem = Problem(x.field.name, finding, "pass strict=False to allow it", (f"{x.field.name}=",))
    return require(code, bad=is_unknown, problem=problem, shown=(x.raw,))


def _checked_also(also: object) -> str | None:
    if also is not None and not isinstance(also, str):
        raise TypeError(f"`also` must be a string, got {also!r}")
    return also


def _as_series(categories: Iterable[object]) -> pl.Series:
    return pl.Series(tuple(categories), strict=False)


def _checked_categories(given: object, step: str) -> tuple[object, ...] | None:
    if given is None:
        return None
    if isinstance(given, range):
        _check_size(len(given), step)
    categories = arguments.sequence("categories", given, "values")
    _check_size(len(categories), step)
    kinds = {float if type(category) is int else type(category) for category in categories}
    if len(kinds) > 1 or not dtypes.is_label(_as_series(categories).dtype):
        raise TypeError(f"`categories` must be values of one type, none missing, got {given!r}")
    missing = any(category is None or category != category for category in categories)
    if missing or not categories or len(set(categories)) < len(categories):
        raise ValueError(
            f"`categories` must be one or more different values, none missing, got {given!r}"
        )
    return categories


def _check_size(count: int, step: str) -> None:
    if step == "onehot":
        check_column_count(count, step)
    elif count > _MOST_GIVEN_CODES:
        raise ValueError(
            f"{step} got {count:,} categories, and the limit is {_MOST_GIVEN_CODES:,}; "
            "leave them out, so that it learns those that occur"
        )
