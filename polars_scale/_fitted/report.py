"""A fit, described for people."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core.arrays import (
    Array,
    Floats,
    Integers,
    enumerate_ragged,
    to_integers,
    to_series,
)
from polars_scale._engines.polars.matching import as_text
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node
from polars_scale._formula.records import Entry
from polars_scale._plan.graph import Column, Groups, Step, steps_behind

_LONGEST_CHAIN = 12
_NO_GROUP = np.array([None])


def describe(column: Column, depth: int = 0) -> str:
    """Spell out how a column is made, as in `x.log1p().zscore(ddof=1).over(g)`.

    Each branch adds to `depth`, which keeps the text of a wide graph short too.
    """
    while column.step is not None and column.step.transform.is_inner:
        column = column.step.inputs[0]
    step = column.step
    if step is None or depth > _LONGEST_CHAIN:
        return "…" if step else str(column.origin)
    inputs = [describe(each, depth + len(step.inputs[:4])) for each in step.inputs[:4]]
    guides = {role: describe(guide, depth + 4) for role, guide in step.guides.items()}
    text = step.transform.spelt([*inputs, "…"] if len(step.inputs) > 4 else inputs, guides)
    text = f"shared({text})" if step.pool else text
    if step.groups is None:
        return text
    return f"{text}.over({', '.join(describe(key, depth + 4) for key in step.groups.keys)})"


def main_statistics(column: Column) -> str:
    """Give the few numbers that the last steps behind a column learned, as in `mean=2, std=1`."""
    found = []
    for step in [step for step in steps_behind([column]) if step.learned][-3:]:
        if step.groups:
            found.append(f"{step.groups.table.height:,} groups")
        elif not step.transform.is_inner:
            for each in _entries(step, _NO_GROUP):
                if each.index is not None:
                    counted = "categories" if each.statistic == "shares" else each.statistic
                    found.append(f"{len(each.index):,} {counted}")
                elif each.statistic not in ("count", "range"):
                    text = f"{each.value[0]:.4g}" if each.text is None else each.text[0]
                    found.append(f"{each.statistic}={text}")
    return ", ".join(dict.fromkeys(found))


@dataclass
class _Rows:
    """The rows of `Fitted.stats` for one statistic of one step."""

    statistic: str
    group: Array
    index: Integers | None
    value: Floats
    text: Array | None


def stats_table(outputs: Mapping[str, Column]) -> pl.DataFrame:
    places: list[tuple[str, str, int, str, str]] = []
    found: list[_Rows] = []
    seen: set[Step] = set()
    labels: dict[Groups, Array] = {}
    for name, column in outputs.items():
        for position, step in enumerate(() if column.step in seen else steps_behind([column])):
            if step in seen or not step.inputs:
                continue
            seen.add(step)
            if step.groups is not None and step.groups not in labels:
                labels[step.groups] = group_labels(step.groups)
            rows = list(_entries(step, labels[step.groups] if step.groups else _NO_GROUP))
            rows += _entries(step.ungrouped, _NO_GROUP) if step.ungrouped else ()
            places += [
                (name, step.field.name, position, step.transform.name, r.statistic) for r in rows
            ]
            found += rows
    sizes = [len(rows.value) for rows in found]

    def joined(parts: Iterator[Array | None], dtype: type[pl.DataType]) -> pl.Series:
        lists = ([None] * n if p is None else p.tolist() for p, n in zip(parts, sizes, strict=True))
        return pl.Series([item for items in lists for item in items], dtype=dtype)

    kinds = {"output": pl.String, "column": pl.String, "step": pl.UInt32, "transform": pl.String}
    table = pl.DataFrame(places, {**kinds, "statistic": pl.String}, orient="row")
    return table[np.repeat(np.arange(len(sizes)), sizes)].select(
        *kinds,
        joined((rows.group for rows in found), pl.String).alias("group"),
        "statistic",
        index=joined((rows.index for rows in found), pl.UInt32),
        value=joined((rows.value for rows in found), pl.Float64).fill_nan(None),
        text=joined((rows.text for rows in found), pl.String),
    )


def group_labels(groups: Groups) -> Array:
    """Spell out each group, as in "city=a, year=2024"."""
    parts = [
        f"{key.name}=" + as_text(pl.nth(i), key.dtype).fill_null("null")
        for i, key in enumerate(groups.keys)
    ]
    return groups.table.select(pl.concat_str(parts, separator=", ")).to_series().to_numpy()


def _entries(step: Step, groups: Array) -> Iterator[_Rows]:
    stats = step.stats
    is_known = step.statistic.known(stats) if step.statistic else np.ones(1, bool)
    for name, entry in step.transform.report(stats, step.field).items():
        owner, index, value, text = _spread_out(entry, len(groups), step.field.dtype)
        if name != "count" and not is_known.all():
            value = np.where(is_known[owner], value, np.nan)
            text = None if text is None else np.where(is_known[owner], text, _NO_GROUP)
        yield _Rows(name, groups[owner], index, value, text)


def _spread_out(
    entry: Entry, groups: int, dtype: pl.DataType
) -> tuple[Integers, Integers | None, Floats, Array | None]:
    """Return each number's group, its place in a list, its value and its text."""
    if isinstance(entry, pl.Series):
        entry = pl.DataFrame({"group": np.zeros(len(entry), np.int64), "label": entry})
    if isinstance(entry, pl.DataFrame):
        # A table has a row for each category, with its `group`, `label` and perhaps `value`.
        label, owner = entry["label"], entry["group"].to_numpy().astype(np.int64)
        numbers = entry.get_column("value", default=label)
        value = (
            numbers.cast(pl.Float64).to_numpy() if numbers.dtype.is_numeric() else owner * np.nan
        )
        return owner, enumerate_ragged(np.bincount(owner))[1], value, _texts(label)
    owner, index = np.arange(groups), None
    if isinstance(entry, KnownBreakpoints):
        (owner, index), entry = enumerate_ragged(entry.sizes), entry.points
    if isinstance(entry, Node):
        return owner, index, np.broadcast_to(entry.array, groups).astype(float), None
    assert isinstance(entry, ExactValue)
    value = entry.value.array
    # Text spells out what Float64 does not show: times, and integers past 2 ** 53.
    if not entry.is_whole or not (dtype.is_temporal() or np.any(abs(value) > 2**53)):
        return owner, index, value, None
    nearest = to_series(entry.base.array + to_integers(np.round(entry.rests)))
    return owner, index, value, _texts(nearest.cast(dtype, strict=False))


def _texts(values: pl.Series) -> Array:
    return values.to_frame().select(as_text(pl.first(), values.dtype)).to_series().to_numpy()
