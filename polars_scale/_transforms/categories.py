"""Transforms that follow from how many rows each category has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, STRING
from polars_scale._formula.by_category import ByCategory, Table
from polars_scale._formula.functions import converted, where
from polars_scale._formula.nodes import Call, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import Role
from polars_scale._statistics.category_counts import (
    CategoryCounts,
    Counts,
    census_of,
    table_census,
)
from polars_scale._statistics.census import Census
from polars_scale._transforms.base import Invertible, OneToOne, saved_as


@dataclass(frozen=True)
class OfCategories(OneToOne[Record, ByCategory]):
    """A transform that looks each value up in a table by category."""

    def check(self, field: Field) -> None:
        if not dtypes.is_label(field.dtype):
            raise self.wrong_dtype(field, "a column of categories", "cast it to String first")

    def statistic(self, dtype: pl.DataType) -> CategoryCounts | None:
        return CategoryCounts()

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        if not isinstance(stats, Counts):
            return {}
        return {"count": stats.count, "shares": table_census(stats, field).shares()}


def missing_kept(x: Operand, result: Node) -> Node:
    """Put null and NaN back in their places, in a Float64 result of any dtype's categories."""
    return x.keep_missing(result) if dtypes.is_float(x.dtype) else x.null_if_missing(result)


@saved_as("frequency")
@dataclass(frozen=True)
class Frequency(OfCategories):
    """A category's share of the rows that have one."""

    def parameters(self, stats: Record, overall: Record, field: Field) -> ByCategory:
        census = census_of(stats, field)
        (sums,) = census.sums()
        return census.table(where(sums.weight > 0, sums.weight / sums.all_weight, 0.0))

    def formula(self, x: Operand, p: ByCategory) -> Node:
        return missing_kept(x, p.of(x))


@saved_as("lump")
@dataclass(frozen=True)
class Lump(OfCategories):
    """The common categories as text, and one name for all the rest."""

    min_count: int | None = None
    keep: int | None = None
    other: str = "other"

    def __post_init__(self) -> None:
        for name in ("min_count", "keep"):
            if (value := getattr(self, name)) is not None:
                self._settle(**{name: arguments.integer(name, value, 1)})
        if not isinstance(self.other, str):
            raise TypeError(f"`other` must be a string, got {self.other!r}")

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return STRING

    def parameters(self, stats: Record, overall: Record, field: Field) -> ByCategory:
        census = census_of(stats, field)
        return census.texts(self._kept(census), self.other)

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        census = table_census(stats, field)
        return {**super().report(stats, field), "kept": census.listed(self._kept(census))}

    def formula(self, x: Operand, p: ByCategory) -> Node:
        return p.of_present(x)

    def _kept(self, census: Census) -> Node:
        (sums,) = census.sums()
        kept = sums.weight > 0
        if self.keep is not None:
            kept = census.commonest(sums.weight, min(self.keep, 2**31))
        if self.min_count is not None:
            kept &= sums.reaches(self.min_count)
        return kept


@saved_as("impute_mode")
@dataclass(frozen=True)
class ImputeMode(OfCategories, Invertible[Record, ByCategory]):
    """Puts the commonest value in place of null and NaN."""

    keeps_dtype = True
    needs_statistics = is_continuous = False

    def statistic(self, dtype: pl.DataType) -> CategoryCounts:
        return CategoryCounts("values")

    def parameters(self, stats: Record, overall: Record, field: Field) -> ByCategory:
        census = census_of(stats, field)
        return census.only(_is_mode(census))

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        assert isinstance(stats, Counts)
        census = table_census(stats, field)
        return {"count": stats.count, "mode": census.listed(_is_mode(census))}

    def spelt(self, inputs: Sequence[str], guides: Mapping[Role, str]) -> str:
        options = "".join(f", {role}={text}" for role, text in guides.items())
        return f"{inputs[0]}.impute(fill='mode'{options})"

    def formula(self, x: Operand, p: ByCategory) -> Node:
        if not isinstance(p, Table):
            return _filled(x, x.raw, p.of(x))
        dtype = _holding(p.values[0], x.dtype)
        modes, fits = converted(p.values[0], dtype)
        fill = replace(p, values=(modes,)).of(x)
        # Text is cast only after it is filled in, so that no unused mode joins a Categorical.
        result = _filled(x, x.raw.cast(fill.dtype), fill).cast(dtype)
        if fits.all():
            return result
        return x.require(
            result,
            bad=x.raw.test("is_null") & ~replace(p, values=(fits,)).of(x),
            finding=f"was fitted as {x.field.dtype}, and {x.dtype} cannot hold its mode",
            remedy="cast it first",
        )

    def can_undo(self, dtype: pl.DataType) -> bool:
        return dtype.is_numeric()

    def inverse(self, y: Operand, p: ByCategory) -> Node:
        return y.value


def _is_mode(census: Census) -> Node:
    return census.commonest(census.sums()[0].weight, 1)


def _filled(x: Operand, values: Node, fill: Node) -> Node:
    return where(x.is_present, values, Call("coalesce", (fill, values), values.dtype))


def _holding(modes: pl.Series, dtype: pl.DataType) -> pl.DataType:
    """Return the dtype of new data or, if that cannot hold the modes, a wider one."""
    if isinstance(dtype, pl.Enum):
        return dtype if modes.drop_nulls().is_in(dtype.categories.implode()).all() else STRING
    if not dtypes.is_number(dtype) or converted(modes, dtype)[1].all():
        return dtype
    return INT64 if modes.dtype.is_signed_integer() and dtype.is_signed_integer() else FLOAT64
