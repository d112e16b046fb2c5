"""A plan's steps as inline expressions.

Each step that learns is an expression of its own that mentions its inputs once, so a chain's plan
grows with its length. The steps between those are merged into one formula.
"""

from collections.abc import Container, Hashable, Mapping, Sequence
from itertools import takewhile

import polars as pl

from polars_scale._core.dtypes import FLOAT64
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.arrays import on_whole_array
from polars_scale._engines.polars.free import free_expression, free_expressions
from polars_scale._engines.polars.inline import PerGroup, inline_expression
from polars_scale._engines.polars.rows import normalized_rows
from polars_scale._engines.polars.scopes import fenced
from polars_scale._engines.polars.shortcuts import on_any_values, on_columns
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Input, Known, Node, in_order
from polars_scale._formula.records import Entry
from polars_scale._plan.arrays import layers_behind
from polars_scale._plan.graph import Column, Origin, Step, steps_behind
from polars_scale._plan.inline import inline_formulas, overall_of
from polars_scale._plan.shortcuts import Shortcuts, shortcuts
from polars_scale._statistics.base import Role
from polars_scale._transforms.base import AnyTransform, OneToOne
from polars_scale._transforms.products import NormalizeRows

_MOST_REPEATS = 10_000
# A plain column costs a plan about this many times less than a statistic does.
_MOST_LIGHTER = 100


def borrows_spread(transform: AnyTransform, roles: Container[Role]) -> bool:
    """Tell whether a group without spread may have rows that show the one that it borrows.

    Those are rows off its centre: one of weight 0, or those of a group of at most `ddof` rows.
    """
    options = transform.options
    if options.get("center") is False or options.get("ddof", 0) not in (0, 1):
        return True
    return "center" in options and "weights" in roles


class Chains:
    """Builds the expressions of a plan's columns from those of its inputs.

    `in_groups` says that an `over` will follow, and `is_wide` that there are hundreds of columns.
    """

    def __init__(self, *, in_groups: bool, is_wide: bool) -> None:
        self._in_groups, self._is_wide = in_groups, is_wide
        self._is_eager = not in_groups and unstable.is_eager_query()
        """Whether whole columns run in memory, where a branch that no row takes is skipped."""
        self._exprs: dict[Hashable, pl.Expr] = {}
        self._elementwise: set[Hashable] = set()
        self._light: set[Hashable] = set()
        self._nodes: dict[Origin, Node] = {}
        self._runs: dict[Hashable, list[Node]] = {}

    def bind(self, column: Column, expr: pl.Expr, *, is_elementwise: bool) -> None:
        """Give the expression of an input."""
        node = self._nodes[column.origin] = self._given(expr, column.dtype)
        if is_elementwise:
            self._elementwise.add(node.key)
            if not unstable.has_scope(expr):
                self._light.add(node.key)

    def expressions(self, outputs: Sequence[Column], waiting: Sequence[Step]) -> list[pl.Expr]:
        if arrays := self._whole_arrays(outputs):
            return [*map(self._expression, arrays)]
        # A step that waits to learn its outputs is here only to say that it cannot.
        steps = [*steps_behind(outputs, to_learn=True), *waiting]
        if self._is_eager:
            return self._built(steps, outputs)
        if self._is_wide and any(step.statistic for step in steps):
            # A stream would take the square of the columns to plan, and a thread for each callback.
            return [*map(fenced, self._built(steps, outputs))]
        learns_later = any(step.statistic and step.inputs[0].step for step in steps)
        if learns_later and len(self._exprs) == len(outputs) == 1 and not self._in_groups:
            return [self._within_lists(steps, outputs)]
        return self._built(steps, outputs)

    def _within_lists(self, steps: Sequence[Step], outputs: Sequence[Column]) -> pl.Expr:
        """Gather only a chain's input, as a stream computes what it gathers on one thread."""
        ((key, source),) = self._exprs.items()
        self._exprs[key], lists = pl.element(), source.implode()
        self._elementwise.add(key)
        leading = list(takewhile(lambda step: step.statistic is None, steps))
        if leading and all(isinstance(step.transform, OneToOne) for step in steps):
            # Apart from the aggregates, these skip the branches that no row takes.
            (last,), steps = leading[-1].outputs, steps[len(leading) :]
            lists = lists.list.eval(*self._built(leading, [last]))
            self.bind(last, pl.element(), is_elementwise=True)
        return lists.list.eval(*self._built(steps, outputs)).explode(empty_as_null=False)

    def _built(self, steps: Sequence[Step], outputs: Sequence[Column]) -> list[pl.Expr]:
        for step in steps:
            if (rows := self._normalized(step, outputs)) is not None:
                return rows
            results = self._of_pool(step) if step.pool else self._of_step(step)
            self._nodes.update(zip((c.origin for c in step.outputs), results, strict=True))
        nodes = [self._nodes[column.origin] for column in outputs]
        _check_repeats(sum(self._weight(node) for node in nodes))
        return free_expressions(nodes, self._exprs, elementwise=self._is_elementwise(nodes))

    def _whole_arrays(self, outputs: Sequence[Column]) -> list[Node]:
        """Return the outputs if all are Arrays on which nothing is learned, or else nothing."""
        results = []
        for output in outputs:
            array, layers = layers_behind(output) or (output, [])
            if not layers or array.step or any(steps[0].statistic for steps in layers):
                return []
            node = self._nodes[array.origin]
            for step, *_ in layers:
                node = on_whole_array(node, array.name, step)
            results.append(node)
        return results

    def _normalized(self, step: Step, outputs: Sequence[Column]) -> list[pl.Expr] | None:
        if not isinstance(step.transform, NormalizeRows) or outputs[0].step is not step:
            return None
        values = [self._nodes[column.origin].cast(FLOAT64) for column in step.inputs]
        if not self._is_elementwise(values):
            return None
        found = normalized_rows(step.transform, [*map(self._expression, values)])
        return [expr.cast(c.dtype) for expr, c in zip(found, step.outputs, strict=True)]

    def _of_step(self, step: Step) -> list[Node]:
        guides = {role: self._nodes[column.origin] for role, column in step.guides.items()}
        keys = [self._nodes[key.origin] for key in step.groups.keys] if step.groups else []
        return self._run(step, [self._nodes[c.origin] for c in step.inputs], guides, keys)

    def _run(
        self, step: Step, values: list[Node], guides: Mapping[Role, Node], keys: list[Node]
    ) -> list[Node]:
        if step.statistic is None:
            return inline_formulas(step, values, guides)
        x, read = self._as_input(values[0]), {r: self._as_input(g) for r, g in guides.items()}
        if not keys and (quick := shortcuts(step)):
            return [self._given(self._linear(step, x, quick), step.outputs[0].dtype)]
        by = [self._as_input(key) for key in keys]
        formulas = _by_group(step, x, read, by) if by else inline_formulas(step, [x], read)
        inputs = {each.key: self._exprs[each.key] for each in (x, *read.values(), *by)}
        return [
            self._given(inline_expression(formula, inputs, is_eager=self._is_eager), formula.dtype)
            for formula in formulas
        ]

    def _linear(self, step: Step, x: Input, quick: Shortcuts) -> pl.Expr:
        values = self._exprs[x.key]
        if values.meta.is_column_selection() and not self._in_groups:
            return on_columns(values, quick, is_wide=self._is_wide, is_eager=self._is_eager)
        return on_any_values(values, step.field.name, quick, is_eager=self._is_eager)

    def _of_pool(self, step: Step) -> list[Node]:
        """Run a shared step on all its columns as one, and take out the rows of its own."""
        assert step.pool is not None
        if step.transform.is_window:
            raise TypeError(f"ps.shared cannot pool the windows of {step.transform.name}")
        columns = step.pool.columns
        own = columns.index(step.inputs[0])
        results = self._on_stack(step, columns)
        return [
            self._given(self._expression(result).gather_every(len(columns), own), result.dtype)
            for result in results
        ]

    def _on_stack(self, step: Step, columns: Sequence[Column]) -> list[Node]:
        key = step.transform, tuple(c.origin for c in columns), tuple(step.guides.items())
        if key not in self._runs:

            def repeated(column: Column) -> Node:
                values = self._expression(self._nodes[column.origin]).repeat_by(len(columns))
                return self._given(values.explode(empty_as_null=False), column.dtype)

            guides = {role: repeated(column) for role, column in step.guides.items()}
            keys = [repeated(key) for key in step.groups.keys] if step.groups else []
            self._runs[key] = self._run(step, [self._stack(columns)], guides, keys)
        return self._runs[key]

    def _stack(self, columns: Sequence[Column]) -> Node:
        """Return one column with the first values of all these, then the second, and so on."""
        dtype, steps = columns[0].dtype, [column.step for column in columns if column.step]
        if len(steps) == len(columns) and _continue_a_stack(steps):
            # Stacking the outputs anew would multiply the plan by the columns at every step.
            (result,) = self._on_stack(steps[0], [step.inputs[0] for step in steps])
            return result.cast(dtype)
        nodes = [self._nodes[column.origin].cast(dtype) for column in columns]
        _check_repeats(len(nodes) * max(sum(map(self._weight, nodes)), len(nodes) // _MOST_LIGHTER))
        exprs = [self._expression(node) for node in nodes]
        return self._given(pl.concat_arr(exprs).arr.explode(empty_as_null=False), dtype)

    def _as_input(self, node: Node) -> Input:
        if isinstance(node, Input):
            return node
        return self._given(self._expression(node), node.dtype)

    def _expression(self, node: Node) -> pl.Expr:
        return free_expression(node, self._exprs, elementwise=self._is_elementwise([node]))

    def _weight(self, result: Node) -> int:
        """Count the inputs of a formula that are costly to repeat, as no output shares one."""
        inputs = (node for node in in_order([result]) if isinstance(node, Input))
        return sum(node.key not in self._light for node in inputs)

    def _is_elementwise(self, results: Sequence[Node]) -> bool:
        return all(n.key in self._elementwise for n in in_order(results) if isinstance(n, Input))

    def _given(self, expr: pl.Expr, dtype: pl.DataType) -> Input:
        node = Input(len(self._exprs), dtype)
        self._exprs[node.key] = expr
        return node


def _check_repeats(count: int) -> None:
    if count > _MOST_REPEATS:
        raise ValueError(
            "inline, each output computes again all the columns and statistics that it reads, "
            "and these are too many; use ps.fit_transform, which shares them"
        )


def _continue_a_stack(steps: Sequence[Step]) -> bool:
    """Tell whether these are one step on each column of a pool, or of what a pool gave."""
    first, inputs = steps[0], tuple(step.inputs[0] for step in steps)
    for step in steps:
        is_alike = step.transform is first.transform and step.pool is first.pool
        if not is_alike or step.inputs[0].dtype != inputs[0].dtype:
            return False
    if len(first.inputs) > 1 or len(first.outputs) > 1:
        return False
    if first.pool:
        return first.pool.columns == inputs
    return first.statistic is None and any(step.pool for step in steps_behind(inputs[:1]))


def _by_group(step: Step, x: Node, guides: Mapping[Role, Node], keys: Sequence[Node]) -> list[Node]:
    """Return a step's formulas by the keys, with the statistics of all rows at hand too."""
    operands: list[Node] = []

    def passed(node: Node) -> Node:
        if isinstance(node, Known):
            return node
        operands.append(node)
        return Input(len(operands) - 1, node.dtype)

    def passed_entry(entry: Entry) -> Entry:
        if isinstance(entry, ExactValue):
            return ExactValue(passed(entry.base), passed(entry.rest))
        return passed(entry) if isinstance(entry, Node) else entry

    overall = None
    if borrows_spread(step.transform, step.guides):
        overall = overall_of(step, x, guides).mapped(passed_entry)
    inner = {role: passed(node) for role, node in guides.items()}
    formulas = inline_formulas(step, [passed(x)], inner, overall)
    return [PerGroup(formula, operands, keys) for formula in formulas]
