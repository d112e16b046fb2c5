"""A fit as native expressions, forward and back, for the dtypes of the data at hand."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field, Operand, named
from polars_scale._core.guard import require
from polars_scale._core.ladder import Row, look_up
from polars_scale._core.lookup import Stacked
from polars_scale._core.matching import as_text, convert, row_in
from polars_scale._core.point import Point
from polars_scale._core.scope import Scope
from polars_scale._expr.dtype_hook import Typed
from polars_scale._fit.graph import Column, Groups, Step, steps_behind
from polars_scale._fit.query import Query
from polars_scale._stats.base import Probe
from polars_scale._transforms.base import Invertible, finish
from polars_scale._transforms.base import Mapping as OneToOne

Computed: TypeAlias = dict[Any, pl.Series]
"""Columns by their origin, and group numbers by their groups, that are already at hand."""


class Evaluator:
    """Builds each step once, however many columns read it.

    With `stacked`, a column is several laid end to end, with statistics for each.
    """

    def __init__(
        self,
        scope: Scope,
        sources: Mapping[Any, Typed],
        unseen: str,
        stacked: Stacked | None = None,
    ) -> None:
        self._stacked = stacked
        self._scope = scope
        self._bound = dict(sources)
        self._unseen = unseen
        self._results: dict[Step, list[Typed]] = {}

    def result(self, column: Column) -> Typed:
        if isinstance(column.origin, str) or column.origin in self._bound:
            return self._bound[column.origin]
        step, index = column.origin
        if step not in self._results:
            self._results[step] = self._forward(step)
        return self._results[step][index]

    def operand(self, column: Column) -> Operand:
        expr, dtype = self.result(column)
        if column.origin not in self._bound:
            expr = self._scope.let(expr)
            self._bound[column.origin] = expr, dtype
        if isinstance(dtype, pl.Null):
            expr, dtype = expr.cast(column.field.dtype), column.field.dtype
        return Operand(column.field, expr, self._scope, dtype)

    def group_number(self, groups: Groups) -> pl.Expr:
        if groups not in self._bound:
            keys = [self.operand(key) for key in groups.keys]
            number = row_in(groups.table, keys, groups.table.height)
            self._bound[groups] = self._scope.let(number), pl.UInt32()
        return self._bound[groups][0]

    def gives_raw(self, probe: Probe, index: int, column: Column) -> bool:
        """Tell whether a probe's column goes to it in the fitted dtype."""
        dtype = column.field.dtype
        return probe.wants_raw(index) or (
            probe.takes_short and dtypes.is_short(dtype) and self.result(column)[1] == dtype
        )

    def for_learning(self, column: Column, *, raw: bool) -> pl.Expr:
        """Return the values in the fitted dtype or its working form, refusing any loss."""
        x, field = self.operand(column), column.field
        if x.dtype != field.dtype and (raw or dtypes.is_whole(field.dtype)):
            converted, kept = convert(x.raw, x.dtype, field.dtype)
            message = (
                f"column {field.name!r} is {x.dtype}, with values that its fitted dtype "
                f"{field.dtype} cannot hold; fit again on all the rows"
            )
            lossy = ~kept if raw else ~kept & x.is_usable
            x = Operand(field, require(converted, bad=lossy, message=message), self._scope)
        values: pl.Expr = x.raw if raw else x.point.base
        return values

    def inverse(self, steps: Sequence[Step], values: Typed, name: str, *, strict: bool) -> pl.Expr:
        """Undo `steps`, last first, on values of output `name`."""
        expr, dtype = values
        result_dtype = dtypes.float_output(dtype, steps[-1].field.dtype)
        message = (
            f"column {name!r} has values that no original value maps to; "
            "pass strict=False to get null for them"
        )
        expr = expr.cast(pl.Float64)
        for step in steps:
            assert isinstance(step.transform, Invertible)
            p = step.frozen(self._group_of(step))
            y = Operand(Field(name, dtypes.FLOAT64), self._scope.let(expr), self._scope)
            bad = step.transform.unreachable(y, p)
            original = step.transform.inverse(y, p)
            if step.field.dtype.is_temporal():
                assert isinstance(original, Point)
                expr, beyond = _as_temporal(original, y, step.field.dtype)
                bad = beyond if bad is None else bad | beyond
            else:
                expr = original.value if isinstance(original, Point) else original
            if bad is not None:
                expr = require(expr, bad=bad, message=message, strict=strict)
            expr = self._if_known(step, y, expr)
        return finish(expr, result_dtype)

    def _forward(self, step: Step) -> list[Typed]:
        xs = [self.operand(column) for column in step.inputs]
        exprs = step.transform.compute(xs, step.frozen(self._group_of(step)))
        results = []
        widened = any(o.field.dtype == dtypes.FLOAT32 for o in step.outputs) and self._is_widened(
            step
        )
        for expr, output in zip(exprs, step.outputs, strict=True):
            dtype = output.field.dtype
            if step.transform.keeps_dtype:
                dtype = xs[0].dtype
            elif widened and dtype == dtypes.FLOAT32:
                dtype = dtypes.FLOAT64
            results.append((finish(self._if_known(step, xs[0], expr), dtype), dtype))
        return results

    def _is_widened(self, step: Step) -> bool:
        """Tell whether data that was Float32 in training now has digits that it cannot hold."""
        found = (
            (c.field.dtype, self._bound[c.origin][1])
            for s in steps_behind(step.outputs[:1])
            for c in s.inputs
            if c.origin in self._bound
        )
        return any(
            dtypes.is_narrow_float(was) and not dtypes.is_narrow_float(now) and now != pl.Null
            for was, now in found
        )

    def _group_of(self, step: Step) -> Row:
        if step.groups:
            return self.group_number(step.groups)
        return self._stacked if step.statistic else None

    def _if_known(self, step: Step, x: Operand, result: pl.Expr) -> pl.Expr:
        """Raise, or give null, where a value needs a statistic that training did not give."""
        if step.known.all() or not step.transform.needs_statistics:
            return result
        if step.groups is None:
            bad = x.is_usable
            if self._stacked is not None:
                bad &= look_up(~step.known, self._stacked)
        else:
            number = self.group_number(step.groups)
            bad = (number == step.groups.table.height) & x.is_present
            if not step.known[:-1].all():
                bad |= look_up(~step.known, number) & x.is_usable
        if self._unseen == "null":
            return require(result, bad=bad, message="", strict=False)
        problem = f"column {x.field.name!r} had no usable value in training"
        remedy = "; fit with unseen='null' to get null"
        if step.groups is None:
            return require(result, bad=bad, message=problem + remedy)
        pieces = [pl.lit(f"{problem} for the group")]
        for key in map(self.operand, step.groups.keys):
            # Masked, as Polars then makes no text while no row is bad.
            text = as_text(pl.when(bad).then(key.raw), key.dtype)
            pieces += [
                pl.lit(f" {key.field.name}="),
                pl.coalesce(text, pl.when(bad).then(pl.lit("null"))),
            ]
        pieces.append(pl.lit(f"{remedy}, or unseen='global' to use all training rows"))
        return require(result, bad=bad, message=pl.concat_str(pieces))


def _as_temporal(point: Point, y: Operand, dtype: pl.DataType) -> tuple[pl.Expr, pl.Expr]:
    """Round to the dtype's unit. Also tell which values are out of its range."""
    base = point.base if isinstance(point.base, pl.Expr) else pl.lit(point.base)
    rest = point.rest.round().clip(-1e30, 1e30).cast(pl.Int128, strict=False)
    physical = pl.Int32 if isinstance(dtype, pl.Date) else pl.Int64
    ticks = y.let((base.cast(pl.Int128) + rest).cast(physical, strict=False))
    if isinstance(dtype, pl.Time):
        ticks = pl.when(ticks.is_between(0, dtypes.NANOSECONDS_PER_DAY - 1)).then(ticks)
    return ticks.cast(dtype), y.is_present & ticks.is_null()


def invertible_steps(column: Column) -> list[Step]:
    """Return the steps to undo, last first. A bin or a multi-column output has none."""
    steps = []
    while column.step is not None and isinstance(column.step.transform, Invertible):
        steps.append(column.step)
        column = column.step.inputs[0]
    is_binned = column.step is not None and isinstance(column.step.transform, OneToOne)
    return [] if is_binned else steps


def staged(
    schema: Mapping[str, pl.DataType], unseen: str, computed: Computed | None = None
) -> tuple[Evaluator, Query]:
    """Return an evaluator for a frame of this schema, and the query that holds its stages."""
    sources: dict[Any, Typed] = {name: (named(name), dtype) for name, dtype in schema.items()}
    query = Query()
    for key, series in (computed or {}).items():
        sources[key] = query.attach(series), series.dtype
    return Evaluator(query.scope, sources, unseen), query
