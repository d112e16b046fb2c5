"""Finding an Array's positions in a plan."""

from collections.abc import Sequence

from polars_scale._core import dtypes
from polars_scale._plan.graph import Column, Step
from polars_scale._transforms.arrays import Item, Pack


def array_behind(columns: Sequence[Column]) -> Column | None:
    """Return the Array that these columns are all the positions of, in order."""
    first = columns[0].step
    if first is None or not isinstance(first.transform, Item):
        return None
    (array,) = first.inputs
    found = [(c.step.transform, c.step.inputs[0].origin) for c in columns if c.step]
    is_whole = found == [(Item(i), array.origin) for i in range(dtypes.width(array.dtype))]
    return array if is_whole and len(found) == len(columns) else None


def layers_behind(column: Column) -> tuple[Column, list[list[Step]]] | None:
    """Return the Array that a packed column comes from, and the steps between, first to last.

    Each layer has the same transform for every position, or one step that reads them all.
    """
    if column.step is None or not isinstance(column.step.transform, Pack):
        return None
    columns: Sequence[Column] = column.step.inputs[:-1]
    layers: list[list[Step]] = []
    while (array := array_behind(columns)) is None:
        steps = list(dict.fromkeys(each.step for each in columns if each.step))
        if not steps or any(s.groups or s.transform is not steps[0].transform for s in steps):
            return None
        if [output.origin for s in steps for output in s.outputs] != [c.origin for c in columns]:
            return None
        layers.insert(0, steps)
        columns = [each for step in steps for each in step.inputs]
    return array, layers
