"""A fit's columns as formulas over its inputs, forward and back, for the dtypes at hand."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT32, FLOAT64
from polars_scale._core.errors import Problem
from polars_scale._formula.functions import look_up, match, null, require, where
from polars_scale._formula.nodes import Input, Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._plan.graph import Column, Groups, Step, inputs_behind
from polars_scale._plan.parameters import Frozen, frozen
from polars_scale._plan.schema import is_comparable, mistyped


class Formulas:
    """Builds each step once, however many columns read it.

    `given` has nodes for origins and `Groups` that are already at hand. `lanes` has, for a
    step, all the alike ones that it stands for, whose parameters are then known arrays.
    """

    def __init__(
        self,
        schema: Mapping[str, pl.DataType],
        unseen: str,
        given: Mapping[Hashable, Node] | None = None,
        lanes: Mapping[Step, Sequence[Step]] | None = None,
    ) -> None:
        self._schema, self._unseen, self._lanes = schema, unseen, lanes or {}
        self._nodes: dict[Hashable, Node] = dict(given or {})
        self._frozen: dict[Step, Frozen] = {}
        self._widened: set[Hashable] = set()
        """The origins that were Float32 in training, and now have more digits."""

    def of(self, column: Column) -> Node:
        """Return the formula of any column of the fit."""
        # A stack of our own, as many stages are deeper than Python may recurse.
        pending = [column]
        while pending:
            wanted = pending[-1]
            if wanted.origin in self._nodes:
                pending.pop()
            elif isinstance(wanted.origin, str):
                self._nodes[wanted.origin] = self.source(wanted.origin, wanted.dtype)
            elif missing := [
                c for c in self._reads(wanted.origin[0]) if c.origin not in self._nodes
            ]:
                pending += missing
            else:
                self._forward(wanted.origin[0])
        return self._nodes[column.origin]

    def on(self, start: Column, values: Node, end: Column, steps: Sequence[Step]) -> Node:
        """Return the formula of `end`, with other values in place of `start` in these steps."""
        for step in steps:
            if step.groups:
                # The keys keep their own values, even if they come from the replaced column.
                self.group_number(step.groups)
        self._nodes[start.origin] = values
        for step in reversed(steps):
            self._forward(step)
        return self._nodes[end.origin]

    def source(self, name: str, fitted: pl.DataType) -> Node:
        """Return a column of the frame. One with no value is missing, whatever its dtype."""
        x = Operand(Field(name, fitted), Input(name, self._schema[name]))
        if isinstance(x.dtype, pl.Null):
            return x.raw.cast(fitted)
        if is_comparable(x.dtype, fitted):
            return x.raw
        return require(null(fitted), bad=x.is_present, problem=mistyped(name, x.dtype, fitted))

    def group_number(self, groups: Groups) -> Node:
        if groups not in self._nodes:
            self._nodes[groups] = match(groups.table, tuple(map(self.of, groups.keys)))
        return self._nodes[groups]

    def parameters(self, step: Step) -> Record:
        """Return what the step's formula needs, for each row."""
        group = self.group_number(step.groups) if step.groups else None
        return self._frozen_of(step).parameters.by_row(group)

    def applied(self, step: Step, values: Sequence[Node]) -> list[Node]:
        """Return a step's results on these values, before floats are rounded to Float32."""
        xs = [self._operand(step, *pair) for pair in zip(self._values(step), values, strict=False)]
        results = step.transform.compute(xs, self.parameters(step))
        return [
            self.if_known(step, xs[0], result) if step.statistic else result for result in results
        ]

    def if_known(self, step: Step, x: Operand, result: Node) -> Node:
        """Raise, or give null, where a value needs a statistic that training did not give."""
        is_known = self._frozen_of(step).known
        if is_known.all() or not step.transform.needs_statistics:
            return result
        finding, remedy = "had no usable value in training", "fit with unseen='null' to get null"
        keys: tuple[Column, ...] = ()
        if step.groups is None:
            bad = x.is_usable & look_up(known(~is_known), None)
        else:
            number, keys = self.group_number(step.groups), step.groups.keys
            bad = number.eq(step.groups.table.height) & x.is_present
            if not is_known[:-1].all():
                bad |= look_up(known(np.logical_not(is_known)), number) & x.is_usable
            finding += " for the group"
            remedy += ", or unseen='global' to use all training rows"
        if self._unseen == "null":
            return where(bad, null(result.dtype), result)
        problem = Problem(x.field.name, finding, remedy, tuple(f"{key.name}=" for key in keys))
        return require(result, bad=bad, problem=problem, shown=tuple(map(self.of, keys)))

    def _frozen_of(self, step: Step) -> Frozen:
        if step not in self._frozen:
            self._frozen[step] = frozen(self._lanes.get(step, [step]))
        return self._frozen[step]

    def _values(self, step: Step) -> tuple[Column, ...]:
        """Return a step's operands. A fold is one only where the frame has it."""
        fold = step.guides.get("fold")
        if fold is None or not inputs_behind([fold]).keys() <= self._schema.keys():
            return step.inputs
        return (*step.inputs, fold)

    def _reads(self, step: Step) -> tuple[Column, ...]:
        return self._values(step) + (step.groups.keys if step.groups else ())

    def _operand(self, step: Step, column: Column, values: Node) -> Operand:
        # Given edges and the like meet new numbers as they would inline.
        if step.learned is None and dtypes.is_number(values.dtype):
            return Operand(Field(column.name, values.dtype), values)
        return Operand(step.field if column is step.inputs[0] else column.field, values)

    def _forward(self, step: Step) -> None:
        values = [self._nodes[column.origin] for column in self._values(step)]
        is_widened = any(
            column.origin in self._widened
            or (dtypes.is_narrow_float(column.dtype) and not dtypes.is_narrow_float(node.dtype))
            for column, node in zip(step.inputs, values, strict=False)
        )
        for result, output in zip(self.applied(step, values), step.outputs, strict=True):
            if is_widened:
                self._widened.add(output.origin)
            self._nodes[output.origin] = result if is_widened else finished(result, step, output)


def finished(result: Node, step: Step, output: Column) -> Node:
    """Round a Float64 result to Float32, if that is its column's dtype."""
    is_narrow = type(output.dtype) is pl.Float32 and result.dtype == FLOAT64
    return result.cast(FLOAT32) if is_narrow and not step.transform.keeps_dtype else result
