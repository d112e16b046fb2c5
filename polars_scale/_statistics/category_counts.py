"""How many rows each category has, and what their targets add up to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags, Integers
from polars_scale._core.errors import DataError, Problem
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Count, Learning, Mergeable, Role, Shape, summary_of
from polars_scale._statistics.category_cells import (
    FOLDS,
    KEYS,
    TARGET,
    CategoryCells,
    Kind,
    added,
    cell_schema,
    joined,
    joined_targets,
    rescaled,
)
from polars_scale._statistics.census import Census, RowCensus, TableCensus, in_order


@dataclass(eq=False)
class Counts(Record):
    """CategoryCells in the order of their keys, and for each group what `Piece` says of them."""

    count: Count
    """The counted rows whose category is not missing."""
    unit: Node
    cells: pl.DataFrame
    target: pl.DataFrame

    @property
    def groups(self) -> int:
        return len(self.count.array)

    @property
    def sizes(self) -> Integers:
        """How many cells each group has."""
        return np.bincount(self.cells["group"].to_numpy(), minlength=self.groups)

    def __getitem__(self, entries: Array | slice) -> Self:
        everything = np.arange(self.groups)
        if np.array_equal(chosen := everything[entries], everything):
            return self
        sizes = self.sizes
        starts, sizes = (np.cumsum(sizes) - sizes)[chosen], sizes[chosen]
        rows = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        group = np.repeat(np.arange(len(chosen), dtype=np.uint32), sizes)
        return replace(
            super().__getitem__(entries), cells=self.cells[rows].with_columns(group=group)
        )

    def followed_by(self, *others: Self) -> Self:
        records, tables, start = (self, *others), [], 0
        for record in records:
            tables.append(record.cells.with_columns(pl.col("group") + start))
            start += record.groups
        target = joined_targets([record.target for record in records])
        return replace(super().followed_by(*others), cells=pl.concat(tables), target=target)


def census_of(stats: Record, field: Field, also: str | None = None) -> Census:
    """Return what `CategoryCounts` found, learned or inline. `also` is a category of any group."""
    if isinstance(stats, RowCensus):
        return replace(stats, also=also)
    return table_census(stats, field, also)


def table_census(stats: Record, field: Field, also: str | None = None) -> TableCensus:
    assert isinstance(stats, Counts)
    labels = stats.cells["label"].dtype
    if labels != (dtypes.STRING if dtypes.is_text(field.dtype) else field.dtype):
        raise ValueError(f"the categories are {labels}, but their column is {field.dtype}")
    if _lacks_labels(field.dtype, stats.cells):
        raise ValueError(f"the Enum of column {field.name!r} lacks some of its categories")
    return TableCensus(stats.cells, stats.groups, stats.target, also)


@dataclass(frozen=True)
class CategoryCounts(Mergeable[Record]):
    """The one statistic behind every table by category. Its memory grows with the categories."""

    kind: Kind = "categories"
    is_weighted: bool = False

    @property
    def record(self) -> type[Counts]:
        return Counts

    def weighted(self) -> CategoryCounts:
        return replace(self, is_weighted=True)

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> RowCensus:
        return RowCensus.of(self.kind, x, guides)

    def learn(self, field: Field, shape: Shape) -> Learning[Counts]:
        cells, unit, target = joined((yield from summary_of(CategoryCells(self.kind))))
        return _counts(field, cells, np.full(shape.entries, unit), target)

    def known(self, stats: Record) -> Flags:
        assert isinstance(stats, Counts)
        return stats.sizes > 0

    def neutral(self, field: Field) -> Counts:
        cells = cell_schema(self.kind, field.dtype, is_weighted=self.is_weighted).to_frame()
        return _counts(field, cells, np.zeros(1), TARGET.to_frame())

    def combine(self, field: Field, old: Record, new: Record) -> Counts:
        assert isinstance(old, Counts)
        assert isinstance(new, Counts)
        unit = np.maximum(old.unit.array, new.unit.array)
        tables = []
        for stats in (old, new):
            group = stats.cells["group"].to_numpy()
            tables.append(rescaled(stats.cells, pl.Series(stats.unit.array[group] / unit[group])))
        return _counts(field, added(tables), unit, joined_targets([old.target, new.target]))

    def validate(self, stats: Record) -> None:
        assert isinstance(stats, Counts)
        if problem := self._flaw(stats):
            raise ValueError(problem)

    def _flaw(self, stats: Counts) -> str | None:
        cells = stats.cells
        labels = cells.schema.get("label", dtypes.STRING)
        schema = cell_schema(self.kind, labels, is_weighted=self.is_weighted)
        if cells.schema != schema or stats.target.schema != TARGET:
            return f"'cells' must have the columns {schema.names()}, and 'target' {TARGET.names()}"
        keys = [key for key in KEYS if key in schema]
        optional = ["label"] if self.kind == "events" else []
        category = pl.struct("group", "label")
        rules = {
            "has a null": pl.all_horizontal(pl.exclude(optional).is_not_null()),
            "has no such group": pl.col("group") < stats.groups,
            "is repeated": pl.struct(keys).is_unique(),
            "is out of order": (pl.col("group").cast(pl.Int64).diff() >= 0)
            & (category.rle_id() < category.n_unique()),
            "has no rows": pl.col("rows") > 0,
        }
        if "part" in schema:
            rules["has no such part"] = pl.col("part") < (FOLDS if self.kind == "folds" else 2)
        if self.is_weighted:
            rules["has a bad weight"] = pl.all_horizontal(
                pl.col("weight", "square").is_between(0, pl.col("rows"))
            )
        if "total" in schema:
            rules["has a total that is not finite"] = pl.col("total").is_finite()
        for finding, rule in rules.items():
            if not cells.select(rule.all()).item():
                return f"one of the 'cells' {finding}"
        if not np.array_equal(stats.count.array, _present(cells, stats.groups)):
            return "'count' does not match the 'cells'"
        if stats.target.drop_nulls().height != ("part" in schema and not cells.is_empty()):
            return "'target' does not match the 'cells'"
        return None if (stats.unit.array[stats.sizes > 0] > 0).all() else "'unit' is not above 0"


def _lacks_labels(dtype: pl.DataType, cells: pl.DataFrame) -> bool:
    return isinstance(dtype, pl.Enum) and not cells["label"].is_in(dtype.categories.implode()).all()


def _present(cells: pl.DataFrame, groups: int) -> Integers:
    rows = cells["rows"] * cells["label"].is_not_null()
    return np.bincount(cells["group"].to_numpy(), rows.to_numpy(), groups).astype(np.int64)


def _counts(field: Field, cells: pl.DataFrame, unit: Array, target: pl.DataFrame) -> Counts:
    if _lacks_labels(field.dtype, cells):
        problem = Problem(field.name, "has categories that its fitted Enum lacks", "fit again")
        raise DataError(problem.sentence())
    count = Count(known(_present(cells, len(unit))))
    return Counts(count, known(unit), in_order(cells, field.dtype), target)
