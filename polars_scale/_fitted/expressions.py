"""A fit's outputs and their inverses as free expressions."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.dtypes import FLOAT64
from polars_scale._engines.polars.free import free_expression
from polars_scale._engines.polars.scopes import named
from polars_scale._engines.polars.unstable import Typed, with_dtypes
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field
from polars_scale._namespace.hooks import for_each_column
from polars_scale._plan.formulas import Formulas
from polars_scale._plan.graph import Column, Origin, Step, inputs_behind, steps_behind
from polars_scale._plan.inverse import inverted, invertible_steps, key_names


class _Family:
    """Outputs with the same inputs, whose steps are built once for them all."""

    def __init__(self, inputs: Mapping[str, pl.DataType], unseen: str) -> None:
        self._inputs, self._unseen = inputs, unseen
        self._latest: tuple[object, Formulas] | None = None

    def expression(self, name: str, column: Column) -> pl.Expr:
        def build(found: list[Typed]) -> pl.Expr:
            schema = {name: dtype for name, (_, dtype) in zip(self._inputs, found, strict=True)}
            latest = self._latest
            if latest is None or latest[0] != schema:
                latest = self._latest = schema, Formulas(schema, self._unseen)
            exprs: dict[Hashable, pl.Expr] = {name: named(name) for name in schema}
            return free_expression(latest[1].of(column), exprs).alias(name)

        return with_dtypes([named(source) for source in self._inputs], build).alias(name)


def output_exprs(outputs: Mapping[str, Column], unseen: str) -> list[pl.Expr]:
    families: dict[Hashable, _Family] = {}
    exprs = []
    for name, column in outputs.items():
        if (source := column.step or column.origin) not in families:
            folds = [s.guides["fold"] for s in steps_behind([column]) if "fold" in s.guides]
            families[source] = _Family(inputs_behind([column, *folds]), unseen)
        exprs.append(families[source].expression(name, column))
    return exprs


def inverse_expr(
    outputs: Mapping[str, Column], unseen: str, name: str, values: pl.Expr, *, strict: bool
) -> pl.Expr:
    arguments.flag("strict", strict)
    steps = invertible_steps(_output(outputs, name))
    if not steps:
        raise ValueError(
            f"output {name!r} has no inverse: bins and multi-column outputs lose the original"
        )

    def undo(formulas: Formulas, given: Node) -> Node:
        return inverted(formulas, steps, given, name, strict=strict)

    return _on_each(values, FLOAT64, key_names(steps, outputs), unseen, undo)


def transform_expr(
    outputs: Mapping[str, Column], unseen: str, name: str, values: pl.Expr
) -> pl.Expr:
    steps: list[Step] = []
    column = _output(outputs, name)
    while (step := column.step) is not None and len(step.inputs) == 1:
        steps.append(step)
        column = step.inputs[0]
    if not steps:
        raise ValueError(
            f"output {name!r} is not made from one column, so it has no steps to apply"
        )
    start, keys = column, [key for step in steps if step.groups for key in step.groups.keys]
    fields: dict[Origin, Field] = {n: Field(n, d) for n, d in inputs_behind(keys).items()}

    def apply(formulas: Formulas, given: Node) -> Node:
        return formulas.on(start, given, outputs[name], steps)

    return _on_each(values, start.dtype, fields, unseen, apply)


def _output(outputs: Mapping[str, Column], name: str) -> Column:
    return outputs[
        name
        if isinstance(name, str) and name in outputs
        else arguments.choice("name", name, list(outputs)[:50])
    ]


def _on_each(
    values: pl.Expr,
    dtype: pl.DataType,
    keys: Mapping[Origin, Field],
    unseen: str,
    formula: Callable[[Formulas, Node], Node],
) -> pl.Expr:
    """Apply a formula to each column of `values`, with group keys from the frame."""
    names: Sequence[str] = [key.name for key in keys.values()]

    def for_column(column: pl.Expr, field: Field) -> pl.Expr:
        def build(found: list[Typed]) -> pl.Expr:
            schema = {name: dtype for name, (_, dtype) in zip(names, found[1:], strict=True)}
            # The values may have the name of a key, and still be another column.
            own = field.name + " " * max(map(len, names)) if field.name in names else field.name
            schema[own] = field.dtype
            sources = Formulas(schema, unseen)
            given = {origin: sources.source(key.name, key.dtype) for origin, key in keys.items()}
            result = formula(
                Formulas(schema, unseen, dict(given.items())), sources.source(own, dtype)
            )
            exprs: dict[Hashable, pl.Expr] = {**{name: named(name) for name in names}, own: column}
            return free_expression(result, exprs).alias(field.name)

        return with_dtypes([column, *map(named, names)], build)

    return for_each_column(values, for_column)
