"""Choosing what to watch for each step of a fit."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._fitted.check import reference
from polars_scale._fitted.check.numbers import Distribution
from polars_scale._fitted.check.watch import (
    Allowance,
    Missing,
    Shares,
    Tally,
    Watch,
    unseen_allowance,
)
from polars_scale._formula.functions import match
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._plan.formulas import Formulas
from polars_scale._plan.graph import Column, Step, inputs_behind
from polars_scale._transforms.log import DomainLimited


class _AsTrained(Formulas):
    """Rounds new floats as training's were, so that ties with a statistic stay ties."""

    def source(self, name: str, fitted: pl.DataType) -> Node:
        values = super().source(name, fitted)
        is_wider = dtypes.is_narrow_float(fitted) and dtypes.is_float(values.dtype)
        return values.cast(fitted) if is_wider else values


class Watches:
    """The watches of a fit's steps, for a frame that has those of its inputs named in `schema`."""

    def __init__(
        self, steps: Sequence[Step], schema: Mapping[str, pl.DataType], unseen: str
    ) -> None:
        self.formulas, self._schema = _AsTrained(schema, unseen), schema
        self._slack: dict[Step, float] = {}
        """The share of rows by which a step's input may differ, for earlier steps' close fit."""
        self._left_out: dict[Step, Allowance | None] = {}
        """For a step that learns nothing, the missing share that the next to learn saw."""
        for step in steps:
            self._slack[step] = max(map(self._slack_of, step.inputs), default=0.0)
        for step in reversed(steps):
            share = _missing_in_training(step) if step.learned else self._left_out.get(step)
            self._left_out.update({c.step: share for c in step.inputs if c.step and share})
        self.of_step: dict[Step, list[Watch]] = {}
        pooled: dict[object, list[Watch]] = {}
        for step in steps:
            if (key := step.learned if step.pool else step) not in pooled:
                pooled[key] = list(self._watches(step)) if step.inputs else []
            self.of_step[step] = pooled[key]

    def of_input(self, name: str, dtype: pl.DataType) -> Watch:
        x = Operand(Field(name, dtype), self.formulas.of(Column(name, dtype, name)))
        return Missing([x.is_usable], name, None)

    def _slack_of(self, column: Column) -> float:
        step = column.step
        if step is None:
            return 0.0
        return self._slack.get(step, 0.0) + (reference.overfit_share(step) if step.learned else 0)

    def _watches(self, step: Step) -> Iterator[Watch]:
        field, slack, columns = step.field, self._slack[step], step.inputs[:1]
        if step.pool:
            present = self._schema.keys()
            columns = tuple(c for c in step.pool.columns if inputs_behind([c]).keys() <= present)
            slack += 1 - len(columns) / len(step.pool.columns)
        xs = [Operand(field, self.formulas.of(column)) for column in columns]
        if isinstance(step.transform, DomainLimited):
            is_outside = xs[0].is_present & self.formulas.of(step.outputs[0]).test("is_null")
            domain = step.transform.name.removesuffix("_domain")
            allowance = self._left_out.get(step)
            if allowance and not allowance.share:
                allowance = None
            finding = f"has values outside the domain of {domain}"
            yield Tally(is_outside, "out_of_domain", field.name, finding, allowance)
        group = self.formulas.group_number(step.groups) if step.groups else None
        if step.groups and group is not None:
            finding = f"has unseen groups of {', '.join(repr(k.name) for k in step.groups.keys)}"
            allowance = unseen_allowance(reference.counts_of(step))
            is_unseen = group.eq(step.groups.table.height)
            yield Tally(is_unseen, "unseen", field.name, finding, allowance)
        if (table := reference.categories_of(step)) is not None:
            yield from _category_watches(step, table, xs, group, slack)
        if step.learned is None:
            return
        usable = [x.is_present if table is not None else x.is_usable for x in xs]
        yield Missing(usable, field.name, _missing_in_training(step), slack)
        if (step.groups is None or step.groups.table.height) and (
            known := reference.numbers_of(step)
        ):
            values = [x.exact.value for x in xs]
            yield Distribution(values, group if known.is_by_group else None, step, known, slack)


def _missing_in_training(step: Step) -> Allowance | None:
    share = reference.missing_share(step)
    if share is None or step.learned is None:
        return None
    return Allowance(share, step.learned.rows or 0)


def _category_watches(
    step: Step, table: pl.DataFrame, xs: Sequence[Operand], group: Node | None, slack: float
) -> Iterator[Watch]:
    keys, name = table.drop("rows", strict=False), step.field.name
    by_group = (group,) if group is not None and "group" in keys.columns else ()
    positions = [match(keys, (*by_group, x.raw)) for x in xs]
    counts = table["rows"].to_numpy().astype(float) if "rows" in table.columns else None
    allowance = unseen_allowance(counts)
    if slack and counts is not None and counts.any():
        allowance = Allowance(slack + (allowance.share if allowance else 0), counts.sum())
    for x, position in zip(xs, positions, strict=True):
        is_unseen = x.is_present & position.eq(keys.height)
        if step.groups and group is not None:
            is_unseen &= group < step.groups.table.height
        yield Tally(is_unseen, "unseen", name, "has unseen categories", allowance)
    if counts is not None and counts.any():
        yield Shares(positions, table, name, slack)
