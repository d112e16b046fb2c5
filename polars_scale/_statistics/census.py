"""Questions about categories, which a learned table and the rows at hand answer alike.

A table's answer is known, with an entry for each category and then one for each group's unseen
categories. Inline, an answer has the entry of each row's category.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, STRING, UINT32
from polars_scale._core.limits import MAX_RANGE
from polars_scale._engines.polars import categories as native
from polars_scale._engines.polars.matching import as_text
from polars_scale._formula.aggregates import Aggregate
from polars_scale._formula.by_category import AtHand, ByCategory, Table
from polars_scale._formula.functions import require, where
from polars_scale._formula.nodes import Call, Known, Node, known
from polars_scale._formula.operand import Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Role
from polars_scale._statistics.category_cells import FOLDS, Kind, bad_target, missing_fold
from polars_scale._statistics.weights import inline_weights


def in_order(cells: pl.DataFrame, dtype: pl.DataType) -> pl.DataFrame:
    """Sort cells by their keys, with an Enum's labels in its own order."""
    label = pl.col("label").cast(dtype) if isinstance(dtype, pl.Enum) else pl.col("label")
    parts = ["part"] if "part" in cells.columns else []
    return cells.sort("group", label, *parts, nulls_last=True)


def fold_number(fold: Operand) -> Node:
    """Return the fold from 0 to 4, or null. New data from pandas has floats where it has gaps."""
    if not fold.dtype.is_integer():
        return Call("try_cast", (fold.value % FOLDS,), INT64)
    return (fold.raw % FOLDS).cast(INT64)


class Sums(NamedTuple):
    """The weights and the weighted targets of a category, and of all its group's rows."""

    weight: Node
    total: Node
    all_weight: Node
    all_total: Node
    rows_per_weight: Node
    """Turns a weight into effective rows, so that only the weights' proportions matter."""

    def reaches(self, rows: int) -> Node:
        """Tell whether the category has so many effective rows, but for rounding."""
        return self.weight * self.rows_per_weight >= rows * (1 - native.TIE)


class TargetFacts(NamedTuple):
    """What must be known of a target to refuse one with a single value."""

    name: str
    is_constant: Node


class Census(ABC):
    """The categories of each group. Its cells are those of a table, or the rows themselves."""

    weight: Node
    square: Node | None
    total: Node | None
    part: Node | None
    target: TargetFacts

    def sums(self, without: Sequence[int | None] = (None,)) -> list[Sums]:
        """Add up the cells once for each of these parts, leaving that part out."""

        # Subtracting a part from the whole would leave its rounding behind.
        def masked(values: Node, part: int | None) -> Node:
            if part is None or self.part is None:
                return values
            return where(self.part.eq(part), 0.0, values)

        kinds = [self.weight] if self.total is None else [self.weight, self.total]
        values = [masked(each, part) for part in without for each in kinds]
        own, overall = self._by_category(values), list(map(self._overall, values))
        found = []
        for i, part in enumerate(without):
            first, last = i * len(kinds), (i + 1) * len(kinds) - 1
            scale: Node = known(1.0)
            if self.square is not None:
                scale = overall[first] / self._overall(masked(self.square, part))
            found.append(Sums(own[first], own[last], overall[first], overall[last], scale))
        return found

    @abstractmethod
    def _by_category(self, values: Sequence[Node]) -> list[Node]: ...

    @abstractmethod
    def _overall(self, values: Node) -> Node: ...

    @abstractmethod
    def commonest(self, weight: Node, keep: int) -> Node:
        """Tell which categories are among the `keep` heaviest, the least of them on a tie."""

    @abstractmethod
    def table(self, *values: Node) -> ByCategory:
        """Return these answers as a formula's parameters."""

    @abstractmethod
    def codes(self) -> ByCategory:
        """Return each category's position in its group."""

    @abstractmethod
    def texts(self, kept: Node, other: str) -> ByCategory:
        """Return the kept categories as text, and `other` for the rest."""

    @abstractmethod
    def only(self, chosen: Node) -> ByCategory:
        """Return the one chosen category of each group, or null, for all its rows."""


class TableCensus(Census):
    """Answers from learned cells, which are in order."""

    def __init__(
        self, cells: pl.DataFrame, groups: int, target: pl.DataFrame, also: str | None
    ) -> None:
        if also is not None:
            extra = cells.select(
                pl.col("group").unique(), label=pl.lit(also), rows=pl.lit(0, INT64)
            )
            cells = in_order(pl.concat([cells, extra]), STRING)
        keys = cells.select("group", "label")
        is_first = keys.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()
        self.keys, self._groups = keys.filter(is_first), groups
        self._category, self._group = np.cumsum(is_first.to_numpy()) - 1, keys["group"].to_numpy()
        self._owner = np.concatenate([self.keys["group"].to_numpy(), np.arange(groups)])
        self._is_known = np.bincount(self._group, minlength=groups) > 0
        columns = {c.name: known(c.cast(FLOAT64).to_numpy()) for c in cells.drop("group", "label")}
        self.weight, self.square = columns.get("weight", columns["rows"]), columns.get("square")
        self.total, self.part = columns.get("total"), columns.get("part")
        name, least, greatest = target.row(0) if target.height else ("", 0, 1)
        self.target = TargetFacts(name, known(least == greatest))

    def _by_category(self, values: Sequence[Node]) -> list[Node]:
        sums = (np.bincount(self._category, each.array, len(self._owner)) for each in values)
        return [known(each.astype(float, copy=False)) for each in sums]

    def _overall(self, values: Node) -> Node:
        return known(
            np.bincount(self._group, values.array, self._groups).astype(float)[self._owner]
        )

    def commonest(self, weight: Node, keep: int) -> Node:
        found = native.is_commonest(pl.col("index"), pl.col("weight"), keep)
        entries = pl.DataFrame({"group": self._owner, "weight": weight.array}).with_row_index()
        found = found.over("group") if self._groups > 1 else found
        return known(entries.select(found).to_series().to_numpy())

    def table(self, *values: Node) -> Table:
        return Table(self.keys, tuple(pl.Series(each.array) for each in values), self._is_known)

    def codes(self) -> Table:
        return Table.numbering(self.keys, self._is_known)

    def texts(self, kept: Node, other: str) -> Table:
        keys = self.listed(kept)
        texts = keys.select(as_text(pl.col("label"), keys["label"].dtype)).to_series()
        return Table(keys, (texts.extend_constant(other, self._groups),), self._is_known)

    def only(self, chosen: Node) -> Table:
        keys = self.listed(chosen)
        rows = pl.repeat(None, self._groups, dtype=pl.UInt32, eager=True)
        rows = rows.scatter(keys["group"], pl.int_range(keys.height, dtype=pl.UInt32, eager=True))
        return Table(keys.clear(), (keys["label"].gather(rows),), self._is_known)

    def listed(self, chosen: Node) -> pl.DataFrame:
        """Return the group and label of the chosen categories."""
        return self.keys.filter(chosen.array[: self.keys.height])

    def shown(self, values: Node) -> pl.DataFrame:
        """Return an answer as a table for people."""
        return self.keys.with_columns(value=values.array[: self.keys.height])

    def shares(self) -> pl.DataFrame:
        """Return each category's share of the rows that have one."""
        weights = self.shown(self._by_category([self.weight])[0]).drop_nulls("label")
        return weights.with_columns(pl.col("value") / pl.col("value").sum().over("group"))


@dataclass(eq=False)
class RowCensus(Record, Census):
    """Answers as expressions over the rows, each of which is a cell. One left out weighs 0."""

    x: Operand
    label: Node
    weight: Node
    square: Node | None
    total: Node | None
    part: Node | None
    target: TargetFacts
    also: str | None = None

    @classmethod
    def of(cls, kind: Kind, x: Operand, guides: Mapping[Role, Operand]) -> RowCensus:
        is_label = x.is_usable if kind == "values" else x.is_present
        label = x.raw.cast(STRING) if isinstance(x.dtype, pl.Categorical) else x.raw
        if dtypes.is_float(x.dtype):
            label = where(label.eq(0), abs(label), where(is_label, label))
        y = guides.get("target")
        counts = is_label if y is None else y.is_usable
        counts = counts & is_label if kind == "folds" else counts
        weight, square = where(counts, 1.0, 0.0), None
        if "weights" in guides:
            given = where(counts, inline_weights(guides["weights"]), 0.0)
            counts = given > 0
            # As long as the column, or an engine might multiply by a reciprocal that overflows.
            weight = where(counts, given / (given * 0 + Aggregate("max", given)), 0.0)
            square = weight * weight
        if y is None:
            return cls(x, label, weight, square, None, None, TargetFacts("", known(False)))
        target = _checked_target(kind, y, counts)
        extent = TargetFacts(y.field.name, Aggregate("min", target).eq(Aggregate("max", target)))
        if kind == "events":
            return cls(x, label, weight, square, None, target, extent)
        fold = fold_number(guides["fold"])
        problem = missing_fold(guides["fold"].field.name)
        total = where(counts, target * weight, 0.0)
        total = require(total, bad=counts & fold.test("is_null"), problem=problem)
        return cls(x, label, weight, square, total, fold, extent)

    def _by_category(self, values: Sequence[Node]) -> list[Node]:
        sums = native.CategorySums(self.label, values)
        return [Call("field", (sums,), FLOAT64, str(i)) for i in range(len(values))]

    def _overall(self, values: Node) -> Node:
        return Aggregate("sum", values)

    def commonest(self, weight: Node, keep: int) -> Node:
        return native.Commonest(self.label, weight, keep)

    def table(self, *values: Node) -> AtHand:
        return AtHand(values, self._overall(self.weight) > 0)

    def codes(self) -> AtHand:
        (position,) = self._by_category([native.Position(self.label, self.also)])
        return self.table(self.x.null_if_missing(position.cast(UINT32)))

    def texts(self, kept: Node, other: str) -> AtHand:
        return self.table(where(kept, native.Text(self.label), Known(other, STRING)))

    def only(self, chosen: Node) -> AtHand:
        return self.table(native.FirstWhere(self.x.raw, chosen))


def _checked_target(kind: Kind, y: Operand, counts: Node) -> Node:
    target = where(counts, y.value)
    bad = ~(target.eq(0) | target.eq(1)) if kind == "events" else abs(target) > MAX_RANGE
    return require(target, bad=bad, problem=bad_target(kind, y.field.name), shown=(y.raw,))
