"""Merging the statistics of new rows into a fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from polars_scale._fit.graph import Column, Groups, Step, steps_behind
from polars_scale._fit.learn import learn_groups, learn_stats
from polars_scale._fit.passes import Reader
from polars_scale._fit.tasks import Asking, together
from polars_scale._stats.base import Mergeable, stack, take
from polars_scale._transforms.base import check_names

_REFIT = "fit again on all the rows, as in ps.fit([old, new], ...)"


def updated(outputs: Mapping[str, Column], reader: Reader) -> dict[str, Column]:
    steps = steps_behind(outputs.values())
    learned = [step for step in steps if step.statistic is not None]
    for step in learned:
        _check_mergeable(step)
    old_groups = list(dict.fromkeys(step.groups for step in learned if step.groups))
    groups = dict(zip(old_groups, reader.run(together(map(_extended, old_groups))), strict=True))
    merged = reader.run(together(_merged(step, groups, reader) for step in learned))
    renewed = dict(zip(learned, merged, strict=True))

    def relinked(column: Column) -> Column:
        if isinstance(column.origin, str):
            return column
        step, index = column.origin
        if len(renewed[step].outputs) != len(step.outputs):
            raise ValueError(
                f"column {step.field.name!r} has new categories, and later steps read its "
                f"onehot columns; {_REFIT}"
            )
        return replace(column, origin=(renewed[step], index))

    for step in steps:
        renewed[step] = replace(renewed.get(step, step), inputs=tuple(map(relinked, step.inputs)))
    columns = []
    for name, column in outputs.items():
        assert not isinstance(column.origin, str)
        step, index = column.origin
        if len(renewed[step].outputs) == len(step.outputs):
            columns.append(relinked(column))
        elif index == 0:
            prefix, _, suffix = name.partition(step.outputs[0].field.name)
            columns += [c.renamed(prefix + c.field.name + suffix) for c in renewed[step].outputs]
    check_names(column.field.name for column in columns)
    return {column.field.name: column for column in columns}


def _check_mergeable(step: Step) -> None:
    what = f"cannot update {step.transform.name} of column {step.field.name!r}"
    if not isinstance(step.statistic, Mergeable):
        raise ValueError(
            f"{what}: its statistics do not merge, as they depend on every value; {_REFIT}"
        )
    if earlier := [s for s in steps_behind(step.reads) if s.statistic is not None]:
        raise ValueError(
            f"{what}: its statistics do not merge, as they depend on those of the "
            f"{earlier[-1].transform.name} step before it; {_REFIT}"
        )


def _extended(old: Groups) -> Asking[tuple[Groups, np.ndarray]]:
    """Return the old and new groups together, and each one's old number."""
    new = yield from learn_groups(old.keys)
    table = pl.concat([old.table, new.table]).unique().sort(pl.all(), nulls_last=True)
    found = table.join(
        old.table.with_row_index("old"),
        on=table.columns,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return Groups(old.keys, table), found["old"].fill_null(old.table.height).to_numpy()


def _merged(
    step: Step, groups: Mapping[Groups, tuple[Groups, np.ndarray]], reader: Reader
) -> Asking[Step]:
    statistic, field, old, extended = step.statistic, step.field, step.stats, None
    assert isinstance(statistic, Mergeable)
    if step.groups is not None:
        extended, rows = groups[step.groups]
        old = take(stack(old, statistic.neutral(field)), rows)
    scopes = [extended, None] if step.pooled else [extended]
    new = yield from together(learn_stats(reader, statistic, step.inputs[0], g) for g in scopes)
    pooled = statistic.combine(field, step.pooled, new[1]) if step.pooled else None
    return replace(
        step, stats=statistic.combine(field, old, new[0]), groups=extended, pooled=pooled
    )
