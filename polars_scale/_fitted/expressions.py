"""A fit's outputs and their inverses as free expressions."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

import polars as pl
import polars.selectors as cs

from polars_scale._core import arguments
from polars_scale._core.dtypes import FLOAT64
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.free import free_expression, free_expressions
from polars_scale._engines.polars.rows import normalized_rows
from polars_scale._engines.polars.scopes import named
from polars_scale._engines.polars.unstable import Typed, with_dtypes
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field
from polars_scale._namespace.columns import as_long_as, for_each_column
from polars_scale._plan.formulas import Formulas
from polars_scale._plan.graph import Column, Origin, Step, inputs_behind, steps_behind
from polars_scale._plan.inverse import inverted, invertible_steps, key_names, taken_as
from polars_scale._transforms.products import NormalizeRows

type Schema = dict[str, pl.DataType]

# A struct needs a field, and a constant output reads no column.
_PLACEHOLDER = "__polars_scale_"


class _Family:
    """The outputs of one step, whose expressions are built together."""

    def __init__(self, first: Column, unseen: str) -> None:
        self._unseen, self._columns = unseen, list[Column]()
        self._probe = _probe(inputs_behind([first]), _folds(steps_behind([first])))
        self._latest: tuple[pl.DataType, list[pl.Expr]] | None = None

    def expression(self, name: str, column: Column) -> pl.Expr:
        position = len(self._columns)
        self._columns.append(column)

        def build(found: list[Typed]) -> pl.Expr:
            latest, (_, dtype) = self._latest, found[0]
            if latest is None or latest[0] != dtype:
                latest = self._latest = dtype, self._built(_schema_of(dtype))
            expr = latest[1][position].alias(name)
            # Sharing holds for the whole query, and pays only once a step has a second output.
            return unstable.sharing(expr) if position == 1 else expr

        # A join key may not have an alias, except inside a hook.
        return with_dtypes([self._probe], build).name.map(lambda _: name)

    def _built(self, schema: Schema) -> list[pl.Expr]:
        formulas = Formulas(schema, self._unseen)
        exprs: dict[Hashable, pl.Expr] = {name: named(name) for name in schema}
        results, step = [formulas.of(column) for column in self._columns], self._columns[0].step
        if step is None or not isinstance(step.transform, NormalizeRows):
            return free_expressions(results, exprs)
        values = [free_expression(formulas.of(c).cast(FLOAT64), exprs) for c in step.inputs]
        origins = (output.origin for output in step.outputs)
        found = dict(zip(origins, normalized_rows(step.transform, values), strict=True))
        return [found[c.origin].cast(r.dtype) for c, r in zip(self._columns, results, strict=True)]


def _folds(steps: Iterable[Step]) -> list[Column]:
    return [step.guides["fold"] for step in steps if "fold" in step.guides]


def _probe(names: Collection[str], folds: Sequence[Column]) -> pl.Expr:
    """Return a struct of these columns, and of those behind the folds that the frame has."""
    optional = [name for name in inputs_behind(folds) if name not in names]
    found = [cs.by_name(optional, require_all=False).as_expr()] if optional else []
    return pl.struct(pl.lit(pl.Series(_PLACEHOLDER, [0])).first(), *map(named, names), *found)


def _schema_of(probe: pl.DataType) -> Schema:
    assert isinstance(probe, pl.Struct)
    return dict(list(pl.Schema(probe.to_schema()).items())[1:])


def output_exprs(outputs: Mapping[str, Column], unseen: str) -> list[pl.Expr]:
    families: dict[Hashable, _Family] = {}
    exprs = []
    for name, column in outputs.items():
        if (source := column.step or column.origin) not in families:
            families[source] = _Family(column, unseen)
        exprs.append(families[source].expression(name, column))
    return exprs


def inverse_expr(
    outputs: Mapping[str, Column], unseen: str, name: str, values: pl.Expr, *, strict: bool
) -> pl.Expr:
    arguments.flag("strict", strict)
    steps = invertible_steps(_output(outputs, name))
    if not steps:
        raise ValueError(
            f"output {name!r} has no inverse: bins, most encoders and multi-column outputs lose "
            "the original, and a plain operation after the last step is not undone"
        )

    def undo(formulas: Formulas, given: Node) -> Node:
        return inverted(formulas, steps, given, name, strict=strict)

    return _on_each(values, taken_as(outputs[name]), key_names(steps, outputs), [], unseen, undo)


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

    return _on_each(values, start.dtype, fields, _folds(steps), unseen, apply)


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
    folds: Sequence[Column],
    unseen: str,
    formula: Callable[[Formulas, Node], Node],
) -> pl.Expr:
    """Apply a formula to each column of `values`, with group keys and folds from the frame."""
    probe = _probe(dict.fromkeys(key.name for key in keys.values()), folds)

    def for_column(column: pl.Expr, field: Field) -> pl.Expr:
        def build(found: list[Typed]) -> pl.Expr:
            schema = _schema_of(found[0][1])
            names = list(schema)
            # The values may have the name of a key, and still be another column.
            own = field.name + " " * max(map(len, names)) if field.name in names else field.name
            schema[own] = field.dtype
            sources = Formulas(schema, unseen)
            given = {origin: sources.source(key.name, key.dtype) for origin, key in keys.items()}
            formulas = Formulas(schema, unseen, dict(given.items()))
            for fold in folds:
                if inputs_behind([fold]).keys() <= schema.keys():
                    formulas.of(fold)
            result = formula(formulas, sources.source(own, dtype))
            exprs: dict[Hashable, pl.Expr] = {**{name: named(name) for name in names}, own: column}
            whole = free_expression(result, exprs)
            return as_long_as([column, *map(named, names)], [whole])[0].alias(field.name)

        return with_dtypes([probe], build)

    return for_each_column(values, for_column)
