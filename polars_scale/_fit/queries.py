"""The queries and expressions that apply a fit, or undo it."""

from collections.abc import Mapping
from functools import cached_property

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.column import Field, named
from polars_scale._core.scope import StructScope
from polars_scale._expr.dtype_hook import Typed, for_each_column, with_dtypes
from polars_scale._fit.evaluate import Computed, Evaluator, invertible_steps, staged
from polars_scale._fit.graph import Column, Origin, Step, inputs_behind
from polars_scale._fit.query import Query
from polars_scale._fit.schema import check_inputs

_SKIP_HINT = "; name those that are meant to be absent in skip="


class Queries:
    def __init__(self, outputs: Mapping[str, Column], unseen: str) -> None:
        self._outputs, self._unseen = outputs, unseen

    @cached_property
    def inputs(self) -> dict[str, pl.DataType]:
        return inputs_behind(self._outputs.values())

    def build_forward(
        self, schema: Mapping[str, pl.DataType], skipped: set[str], computed: Computed | None = None
    ) -> Query:
        outputs, needed = self.wanted(schema, skipped)
        evaluator, query = staged({name: schema[name] for name in needed}, self._unseen, computed)
        query.exprs.extend(evaluator.result(c)[0].alias(name) for name, c in outputs.items())
        return query

    def wanted(
        self, schema: Mapping[str, pl.DataType], skipped: set[str]
    ) -> tuple[dict[str, Column], dict[str, pl.DataType]]:
        """Return the outputs that are not skipped, and their inputs, which `schema` must have."""
        if unknown := skipped - self.inputs.keys():
            raise ValueError(
                f"`skip` must name inputs of the fit {list(self.inputs)}, got {sorted(unknown)}"
            )
        outputs = {
            name: column
            for name, column in self._outputs.items()
            if not skipped or skipped.isdisjoint(inputs_behind([column]))
        }
        needed = inputs_behind(outputs.values()) if skipped else self.inputs
        check_inputs(needed, schema, _SKIP_HINT)
        return outputs, needed

    def build_backward(self, schema: Mapping[str, pl.DataType], strict: bool) -> Query:
        if self._outputs and schema.keys().isdisjoint(self._outputs):
            raise pl.exceptions.ColumnNotFoundError(
                f"the frame has none of the fit's outputs {list(self._outputs)[:20]}; "
                "use inverse_expr(name, expr) for a column with another name"
            )
        chains = {name: invertible_steps(c) for name, c in self._outputs.items() if name in schema}
        chains = {name: steps for name, steps in chains.items() if steps}
        keys = self._keys([step for steps in chains.values() for step in steps])
        expected = dict.fromkeys(chains, dtypes.FLOAT64)
        check_inputs(expected | {field.name: field.dtype for field in keys.values()}, schema)
        query = Query()
        sources = {origin: (named(f.name), schema[f.name]) for origin, f in keys.items()}
        evaluator = Evaluator(query.scope, sources, self._unseen)
        query.exprs.extend(
            evaluator.inverse(steps, (named(name), schema[name]), name, strict=strict).alias(name)
            for name, steps in chains.items()
        )
        return query

    def expr(self, name: str) -> pl.Expr:
        column, unseen = self._outputs[name], self._unseen
        fields: dict[Origin, Field] = {n: Field(n, d) for n, d in inputs_behind([column]).items()}

        def build(found: list[Typed]) -> pl.Expr:
            scope = StructScope([expr for expr, _ in found])
            result, _ = Evaluator(scope, _sources(fields, scope.inputs, found), unseen).result(
                column
            )
            return scope.close(result).alias(name)

        return with_dtypes([named(field.name) for field in fields.values()], build).alias(name)

    def inverse_expr(self, name: str, values: pl.Expr, *, strict: bool) -> pl.Expr:
        arguments.choice("name", name, self._outputs)
        arguments.flag("strict", strict)
        steps, unseen = invertible_steps(self._outputs[name]), self._unseen
        if not steps:
            raise ValueError(
                f"output {name!r} has no inverse: bins and multi-column outputs lose the original"
            )
        keys = self._keys(steps)

        def for_column(column: pl.Expr, field: Field) -> pl.Expr:
            check_inputs({field.name: dtypes.FLOAT64}, {field.name: field.dtype})

            def build(found: list[Typed]) -> pl.Expr:
                scope = StructScope([expr for expr, _ in found])
                evaluator = Evaluator(scope, _sources(keys, scope.inputs[1:], found[1:]), unseen)
                result = evaluator.inverse(
                    steps, (scope.inputs[0], field.dtype), name, strict=strict
                )
                return scope.close(result).alias(field.name)

            return with_dtypes([column, *(named(key.name) for key in keys.values())], build)

        return for_each_column(values, for_column)

    def _keys(self, steps: list[Step]) -> dict[Origin, Field]:
        """Return the steps' group keys, under their names in a transformed frame."""
        names = {column.origin: name for name, column in self._outputs.items()}
        keys = {}
        for key in (key for step in steps if step.groups for key in step.groups.keys):
            is_kept = isinstance(key.origin, str) and key.origin not in self._outputs
            if not is_kept and key.origin not in names:
                raise ValueError(
                    f"cannot invert, as group key {key.field.name!r} is itself replaced by the "
                    "transform; give the scaled key another name with .alias"
                )
            keys[key.origin] = Field(names.get(key.origin, key.field.name), key.field.dtype)
        return keys


def _sources(
    fields: dict[Origin, Field], exprs: list[pl.Expr], found: list[Typed]
) -> dict[Origin, Typed]:
    schema = {field.name: dtype for field, (_, dtype) in zip(fields.values(), found, strict=True)}
    check_inputs({field.name: field.dtype for field in fields.values()}, schema)
    return {o: (expr, schema[f.name]) for (o, f), expr in zip(fields.items(), exprs, strict=True)}
