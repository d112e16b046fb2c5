"""A fit, described for people."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.ladder import Ragged, enumerate_ragged
from polars_scale._core.lookup import to_series
from polars_scale._core.matching import as_text
from polars_scale._core.point import Point, to_integers
from polars_scale._fit.graph import Column, Groups, Step, steps_behind
from polars_scale._stats.base import Stats

_SCHEMA = pl.Schema(
    {
        "output": pl.String(),
        "column": pl.String(),
        "step": pl.UInt32(),
        "transform": pl.String(),
        "group": pl.String(),
        "statistic": pl.String(),
        "index": pl.UInt32(),
        "value": pl.Float64(),
        "text": pl.String(),
    }
)


def describe(column: Column) -> str:
    """Spell out how a column is made, as in `x.log1p().zscore(ddof=1).over(g)`."""
    step = column.step
    if step is None:
        return str(column.origin)
    inputs = ", ".join(map(describe, step.inputs[:4])) + (", …" if len(step.inputs) > 4 else "")
    options = ", ".join(
        f"{k}={_short(v)}" for k, v in step.transform.options.items() if v is not None
    )
    keys = f".over({', '.join(key.field.name for key in step.groups.keys)})" if step.groups else ""
    source = inputs if len(step.inputs) == 1 else f"[{inputs}]"
    return f"{source}.{step.transform.name}({options}){keys}"


def _short(value: Any) -> str:
    if isinstance(value, tuple) and len(value) > 6:
        return f"({value[0]!r}, …, {value[-1]!r})"
    return repr(value)


def stats_table(outputs: Mapping[str, Column]) -> pl.DataFrame:
    frames, seen = [_SCHEMA.to_frame()], set()
    labels: dict[Groups, pl.Series] = {}
    for name, column in outputs.items():
        for position, step in enumerate(steps_behind([column])):
            if step in seen:
                continue
            seen.add(step)
            if step.groups is not None and step.groups not in labels:
                labels[step.groups] = _labels(step.groups)
            groups = labels[step.groups] if step.groups else pl.Series([None], dtype=pl.String)
            place = {"output": name, "column": step.field.name, "step": position}
            found = list(_rows(step, step.stats, groups))
            if step.pooled is not None:
                found += _rows(step, step.pooled, pl.Series([None], dtype=pl.String))
            frames += [
                pl.DataFrame({**place, "transform": step.transform.name, **rows}, _SCHEMA)
                for rows in found
                if len(rows["group"])
            ]
    return pl.concat(frames, rechunk=True)


def _labels(groups: Groups) -> pl.Series:
    parts = [
        f"{key.field.name}=" + as_text(pl.nth(i), key.field.dtype).fill_null("null")
        for i, key in enumerate(groups.keys)
    ]
    return groups.table.select(pl.concat_str(parts, separator=", ")).to_series()


def _rows(step: Step, stats: Stats, groups: pl.Series) -> Iterator[dict[str, Any]]:
    statistic = step.statistic
    known = statistic.known(stats) if statistic else np.ones(1, bool)
    for name, values in step.transform.report(
        statistic.view(stats) if statistic else {}, step.field
    ).items():
        owner, index, text = np.arange(len(groups)), None, None
        if isinstance(values, pl.Series):
            owner, index = enumerate_ragged(np.array([len(values)]))
            text = values.to_frame().select(as_text(pl.nth(0), values.dtype)).to_series()
            values = values.cast(pl.Float64) if values.dtype.is_numeric() else [None] * len(values)
        if isinstance(values, Ragged):
            (owner, index), values = enumerate_ragged(values.sizes), values.points
        if isinstance(values, Point):
            text, values = _exact_text(values, step.field.dtype), values.value
        value = pl.Series(values, dtype=pl.Float64)
        if name != "count" and not known.all():
            unknown = np.flatnonzero(~known[owner])
            value.scatter(unknown, None)
            text = None if text is None else text.scatter(unknown, None)
        yield {
            "group": groups.gather(owner),
            "statistic": name,
            "index": index,
            "value": value,
            "text": text,
        }


def _exact_text(point: Point, dtype: pl.DataType) -> pl.Series | None:
    """Spell out what Float64 does not show: times, and integers past 2 ** 53."""
    if not point.whole or not (dtype.is_temporal() or np.any(abs(point.value) > 2**53)):
        return None
    nearest = to_series(point.base + to_integers(np.round(point.rest)))
    values = nearest.cast(dtype, strict=False).to_frame()
    return values.select(as_text(pl.nth(0), dtype)).to_series()
