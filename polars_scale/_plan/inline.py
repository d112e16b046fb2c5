"""A plan's steps as formulas whose statistics come from the rows at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import enumerate_ragged, to_series
from polars_scale._formula.aggregates import Aggregate, Solved
from polars_scale._formula.breakpoints import InlineBreakpoints, KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Call, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import NOTHING, Entry, Record
from polars_scale._plan.formulas import finished
from polars_scale._plan.graph import Origin, Step
from polars_scale._statistics.base import Role
from polars_scale._statistics.ordered import OrderStatistic
from polars_scale._statistics.values import Values
from polars_scale._transforms.base import AnyTransform


def inline_formulas(steps: Sequence[Step], inputs: Mapping[Origin, Node]) -> dict[Origin, Node]:
    """Return the formula of every output of the steps, which are in order."""
    nodes = dict(inputs)
    for step in steps:
        xs = [Operand(column.field, _typed(nodes[column.origin])) for column in step.inputs]
        guides = {role: Operand(c.field, nodes[c.origin]) for role, c in step.guides.items()}
        parameters = _parameters(step, xs[0], guides)
        operands = [*xs, guides["fold"]] if "fold" in guides else xs
        results = step.transform.compute(operands, parameters)
        for result, output in zip(results, step.outputs, strict=True):
            nodes[output.origin] = finished(result, step, output)
    return nodes


def _typed(values: Node) -> Node:
    return values.cast(dtypes.FLOAT64) if isinstance(values.dtype, pl.Null) else values


def _parameters(step: Step, x: Operand, guides: Mapping[Role, Operand]) -> Record:
    transform, statistic = step.transform, step.statistic
    if isinstance(statistic, OrderStatistic):
        return _solved(_Solver(transform, statistic, x.field), x)
    stats = NOTHING if statistic is None else statistic.inline(x, guides)
    parameters: Record = transform.parameters(stats, stats, x.field)
    return parameters


@dataclass(frozen=True)
class _Solver:
    """Finds each group's parameters as a fit would, as one struct or one for each breakpoint."""

    transform: AnyTransform
    statistic: OrderStatistic[Record]
    field: Field

    def __call__(self, lists: pl.Series) -> pl.Series:
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        values = lists.explode(empty_as_null=False, keep_nulls=False)
        # A statistic needs a group to work on, even if the query has none.
        found = Values.of_runs(values, lengths if len(lengths) else np.zeros(1, np.int64))
        stats = self.statistic.of_values(self.field, found)
        table = self.table(self.transform.parameters(stats, stats, self.field), len(found.counts))
        structs = table.group_by("group", maintain_order=True).agg(pl.struct(pl.exclude("group")))
        return structs.to_series(1).head(len(lists))

    def table(self, parameters: Record, groups: int) -> pl.DataFrame:
        lists = [entry for _, entry in parameters.items() if isinstance(entry, KnownBreakpoints)]
        sizes = lists[0].sizes if lists else np.ones(groups, np.int64)
        owner, _ = enumerate_ragged(sizes)
        columns = {"group": pl.Series(owner), "size": pl.Series(sizes[owner])}
        working = dtypes.working_dtype(self.field.dtype)

        def add(name: str, node: Node, dtype: pl.DataType, *, is_item: bool) -> None:
            entries = np.broadcast_to(node.array, len(owner) if is_item else groups)
            columns[name] = to_series(np.array(entries if is_item else entries[owner])).cast(dtype)

        for name, entry in parameters.items():
            is_item = isinstance(entry, KnownBreakpoints)
            value = entry.points if isinstance(entry, KnownBreakpoints) else entry
            if isinstance(value, ExactValue):
                add(
                    name, value.base, working if value.is_whole else dtypes.FLOAT64, is_item=is_item
                )
                if value.is_whole:
                    add(f"{name}.rest", value.rest, dtypes.FLOAT64, is_item=is_item)
            elif isinstance(value, Node):
                add(name, value, value.dtype, is_item=False)
        return pl.DataFrame(columns)


def _solved(solver: _Solver, x: Operand) -> Record:
    neutral = solver.statistic.neutral(x.field)
    layout: Record = solver.transform.parameters(neutral, neutral, x.field)
    schema = solver.table(layout, 1).drop("group").schema
    is_single = not any(isinstance(entry, KnownBreakpoints) for _, entry in layout.items())
    solved = Solved(solver, (x.exact.base,), pl.Struct(schema), is_single=is_single)

    def part(name: str, *, is_item: bool) -> Node:
        found = Call("field", (solved,), schema[name], name)
        return found if is_item or is_single else Aggregate("first", found)

    def exact(name: str, *, is_item: bool) -> ExactValue:
        names = [each for each in (name, f"{name}.rest") if each in schema]
        return ExactValue(*(part(each, is_item=is_item) for each in names))

    def inline(name: str, entry: Entry) -> Entry:
        if isinstance(entry, KnownBreakpoints):
            return InlineBreakpoints(exact(name, is_item=True), part("size", is_item=False))
        return (
            exact(name, is_item=False)
            if isinstance(entry, ExactValue)
            else part(name, is_item=False)
        )

    return replace(layout, **{name: inline(name, entry) for name, entry in layout.items()})
