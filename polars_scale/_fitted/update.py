"""Merging the statistics of new rows into a fit."""

from collections.abc import Iterator, Mapping
from copy import copy

from polars_scale._core.arrays import Array
from polars_scale._fitted.copies import Copier
from polars_scale._fitted.learn import derive_parameters, distinct_keys, subject_of
from polars_scale._formula.records import Record
from polars_scale._plan.graph import Column, Groups, Learned, Step, steps_behind
from polars_scale._scan.passes import Reader
from polars_scale._scan.tasks import Asking, together
from polars_scale._statistics.base import Mergeable
from polars_scale._statistics.categories import distinct_rows
from polars_scale._transforms.base import check_names

_REFIT = "fit again on all the rows, as in ps.fit([old, new], ...)"


def updated(outputs: Mapping[str, Column], reader: Reader) -> dict[str, Column]:
    steps = steps_behind(outputs.values(), to_learn=True)
    learned = [step for step in steps if step.statistic is not None]
    for step in learned:
        _check_mergeable(step)
    old_groups = list(dict.fromkeys(step.groups for step in learned if step.groups))
    groups = dict(zip(old_groups, reader.run(together(map(_extended, old_groups))), strict=True))
    merged = _merged(learned, groups, reader)
    renewed: dict[Step, Step] = {}

    def relinked(column: Column) -> Column:
        if isinstance(column.origin, str):
            return column
        step, index = column.origin
        old, new = step.outputs, renewed[step].outputs
        if len(new) != len(old) or new[index].dtype != old[index].dtype:
            raise _new_categories(step, f"later steps read its {step.transform.name} columns")
        return column._replace(origin=(renewed[step], index))

    copier = Copier(relinked)
    for step in steps:
        renewed[step] = copier.copy(merged.get(step, step))
        derive_parameters([renewed[step]])
    columns = list(_renewed_outputs(outputs, renewed))
    check_names(column.name for column in columns)
    return {column.name: column for column in columns}


def _renewed_outputs(
    outputs: Mapping[str, Column], renewed: Mapping[Step, Step]
) -> Iterator[Column]:
    """Yield the outputs from the new steps, with the columns of any new categories among them."""
    replaced: set[str] = set()
    for name, column in outputs.items():
        if isinstance(column.origin, str):
            yield column
            continue
        old, index = column.origin
        new = renewed[old]
        if len(new.outputs) == len(old.outputs):
            yield new.outputs[index].renamed(name)
        elif name not in replaced:
            prefix, suffix = _affixes(old, name, outputs)
            replaced.update(prefix + c.name + suffix for c in old.outputs)
            yield from (c.renamed(prefix + c.name + suffix) for c in new.outputs)


def _affixes(step: Step, name: str, outputs: Mapping[str, Column]) -> tuple[str, str]:
    """Find what was put around the names of all a step's outputs, the first of which is `name`.

    A fit keeps the names and not the renaming, so no other kind can be carried on to new columns.
    """
    own = step.outputs[0].name
    for start in (i for i in range(len(name)) if name.startswith(own, i)):
        prefix, suffix = name[:start], name[start + len(own) :]
        names = {prefix + column.name + suffix: column.origin for column in step.outputs}
        if all(n in outputs and outputs[n].origin == origin for n, origin in names.items()):
            return prefix, suffix
    changed = "were replaced, or renamed otherwise than by a prefix or suffix"
    raise _new_categories(step, f"its {step.transform.name} columns {changed}")


def _new_categories(step: Step, obstacle: str) -> ValueError:
    return ValueError(f"column {step.field.name!r} has new categories, and {obstacle}; {_REFIT}")


def _check_mergeable(step: Step) -> None:
    what = f"cannot update {step.transform.name} of column {step.field.name!r}"
    if not isinstance(step.statistic, Mergeable):
        raise ValueError(
            f"{what}: its statistics do not merge, as they depend on every value; {_REFIT}"
        )
    if earlier := [s for s in steps_behind(step.learns_from) if s.statistic is not None]:
        raise ValueError(
            f"{what}: its statistics do not merge, as they depend on those of the "
            f"{earlier[-1].transform.name} step before it; {_REFIT}"
        )


def _extended(old: Groups) -> Asking[tuple[Groups, Array]]:
    """Return the old and new groups together, and each one's old number."""
    table = distinct_rows([old.table, (yield from distinct_keys(old.keys))])
    found = table.join(
        old.table.with_row_index("old"),
        on=table.columns,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return Groups(old.keys, table), found["old"].fill_null(old.table.height).to_numpy()


def _merged(
    steps: list[Step], groups: Mapping[Groups, tuple[Groups, Array]], reader: Reader
) -> dict[Step, Step]:
    """Return a copy of each step, with the statistics of the old and new rows together."""

    def merge(old: Step, like: Step) -> Asking[Step]:
        statistic, step, stats = old.statistic, copy(old), old.stats
        assert isinstance(statistic, Mergeable)
        if old.groups is not None:
            step.groups, rows = groups[old.groups]
            stats = stats.followed_by(statistic.neutral(old.field))[rows]
        subject = subject_of([like])._replace(groups=step.groups)
        new: Record = yield from reader.learn(statistic, subject)
        assert old.learned is not None
        total = None if old.learned.rows is None else old.learned.rows + (reader.rows or 0)
        stats = statistic.combine(old.field, stats, new)
        step.learned, step.lane = Learned(stats, 1, total, old.learned.is_verbatim), 0
        return step

    # A twin reads the same columns as its step, since no step before them learns.
    pairs = [(step, step) for step in steps] + [(s.ungrouped, s) for s in steps if s.ungrouped]
    found = reader.run(together(merge(*pair) for pair in pairs))
    twins = iter(found[len(steps) :])
    for step in found[: len(steps)]:
        step.ungrouped = step.ungrouped and next(twins)
    return dict(zip(steps, found, strict=False))
