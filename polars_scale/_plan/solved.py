"""Inline statistics that no aggregate gives, which Python finds as a fit would."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Integers, to_series
from polars_scale._core.limits import check_edge_count
from polars_scale._formula.aggregates import Items, Solved
from polars_scale._formula.breakpoints import InlineBreakpoints, KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Call, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import AnyStatistic, Role, Rows
from polars_scale._statistics.extent import Extremes
from polars_scale._statistics.ordered import OrderStatistic
from polars_scale._statistics.values import Values
from polars_scale._transforms.base import AnyTransform


@runtime_checkable
class OfRows(Protocol):
    """A statistic that can be found from rows in memory."""

    def of_rows(self, field: Field, rows: Rows) -> Record: ...


@dataclass(frozen=True)
class _Solver:
    """Turns each group's list of rows into a struct of its parameters."""

    transform: AnyTransform
    statistic: AnyStatistic
    field: Field
    guides: Mapping[Role, str]
    borrows: bool
    """Whether each row ends with the extremes of all the groups."""

    def __call__(self, lists: pl.Series) -> pl.Series:
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        # A statistic needs a group to work on, even if the query has none.
        lengths = lengths if len(lengths) else np.zeros(1, np.int64)
        if any(entry.type is KnownBreakpoints for entry in fields(self.statistic.record)):
            check_edge_count(len(lengths), int(self.statistic.list_sizes(lengths).sum()))
        rows = lists.explode(empty_as_null=False, keep_nulls=False)
        values, *others = rows.struct.unnest() if self.guides or self.borrows else [rows]
        stats = overall = self._learned(values, others[: len(self.guides)], lengths)
        if self.borrows and len(values):
            starts = (np.cumsum(lengths) - lengths).clip(None, len(values) - 1)
            low, high = (ExactValue.of(end.gather(starts).to_numpy()) for end in others[-2:])
            overall = type(stats)(**{**vars(stats), "min": low, "max": high})
        return self.structs(stats, overall, len(lengths)).head(len(lists))

    def _learned(self, values: pl.Series, others: list[pl.Series], lengths: Integers) -> Record:
        statistic, groups = self.statistic, len(lengths)
        if isinstance(statistic, OrderStatistic) and not self.guides:
            found: Record = statistic.of_values(self.field, Values.of_runs(values, lengths))
            return found
        assert isinstance(statistic, OfRows)
        pairs = zip(self.guides.items(), others, strict=True)
        guides = {role: guide.alias(name) for (role, name), guide in pairs}
        group = (
            pl.Series(np.arange(groups, dtype=np.uint32).repeat(lengths)) if groups > 1 else None
        )
        return statistic.of_rows(self.field, Rows([values], group, groups, guides))

    def structs(self, stats: Record, overall: Record, groups: int) -> pl.Series:
        columns: dict[str, pl.Series] = {}
        for name, entry in self.transform.parameters(stats, overall, self.field).items():
            if isinstance(entry, KnownBreakpoints):
                columns[f"{name}.size"] = pl.Series(entry.sizes)
                items = self._columns(name, entry.points, entry.offsets[-1])
                columns.update({key: _as_lists(each, entry.sizes) for key, each in items.items()})
            elif isinstance(entry, Node | ExactValue):
                columns.update(self._columns(name, entry, groups))
        return pl.DataFrame(columns).to_struct()

    def _columns(self, name: str, value: Node | ExactValue, length: int) -> dict[str, pl.Series]:
        def column(node: Node, dtype: pl.DataType) -> pl.Series:
            return to_series(np.array(np.broadcast_to(node.array, length))).cast(dtype)

        if isinstance(value, Node):
            return {name: column(value, value.dtype)}
        if not value.is_whole:
            return {name: column(value.value, dtypes.FLOAT64)}
        base = column(value.base, dtypes.working_dtype(self.field.dtype))
        return {name: base, f"{name}.rest": column(value.rest, dtypes.FLOAT64)}


def _as_lists(items: pl.Series, sizes: Integers) -> pl.Series:
    if len(items) and (sizes == sizes[0]).all():
        return items.reshape((len(sizes), -1)).arr.to_list()
    rows = pl.DataFrame({"owner": np.arange(len(sizes)).repeat(sizes), "item": items})
    lists = rows.set_sorted("owner").group_by("owner", maintain_order=True).agg("item")["item"]
    empty = pl.Series([[]], dtype=pl.List(items.dtype))
    return lists.append(empty).gather(np.where(sizes > 0, np.cumsum(sizes > 0) - 1, -1))


def solved_parameters(
    transform: AnyTransform,
    statistic: AnyStatistic,
    x: Operand,
    guides: Mapping[Role, Operand],
    overall: Extremes | None,
) -> Record:
    """Return the transform's parameters as the parts of one aggregate."""
    solver = _Solver(
        transform,
        statistic,
        x.field,
        {r: g.field.name for r, g in guides.items()},
        overall is not None,
    )
    neutral = statistic.neutral(x.field)
    layout: Record = transform.parameters(neutral, neutral, x.field)
    dtype = solver.structs(neutral, neutral, 1).dtype
    assert isinstance(dtype, pl.Struct)
    schema = pl.Schema(dtype.to_schema())
    ends = () if overall is None else (overall.min.base, overall.max.base)
    solved = Solved(solver, (x.exact.base, *(g.raw for g in guides.values()), *ends), dtype)

    def part(name: str) -> Node:
        found = Call("field", (solved,), schema[name], name)
        return Items(found) if isinstance(found.dtype, pl.List) else found

    def exact(name: str) -> ExactValue:
        return ExactValue(*(part(each) for each in (name, f"{name}.rest") if each in schema))

    def inline(name: str, entry: Entry) -> Entry:
        if isinstance(entry, KnownBreakpoints):
            return InlineBreakpoints(exact(name), part(f"{name}.size"))
        if isinstance(entry, ExactValue):
            return exact(name)
        return part(name) if isinstance(entry, Node) else entry

    return replace(layout, **{name: inline(name, entry) for name, entry in layout.items()})
