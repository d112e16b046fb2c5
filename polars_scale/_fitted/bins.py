"""An output's bins as a table, with the rows that fall in each."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._engines.polars.query import Query
from polars_scale._engines.polars.scopes import is_finite
from polars_scale._engines.program import Forward
from polars_scale._fitted import report
from polars_scale._fitted.learn import reading
from polars_scale._plan.graph import Column, Groups, Step, inputs_behind
from polars_scale._plan.parameters import with_global
from polars_scale._plan.schema import check_inputs
from polars_scale._scan.parts import AnyFrame, Data
from polars_scale._transforms.bins import Bin

if TYPE_CHECKING:
    from polars_scale._fitted.fitted import Fitted


def bin_step(fitted: Fitted, name: str) -> Step:
    """Return the last `bin` on the way to an output."""
    column = fitted._outputs[arguments.choice("name", name, fitted._outputs)]
    step = column.step
    while step is not None and not isinstance(step.transform, Bin):
        step = step.inputs[0].step if len(step.inputs) == 1 else None
    if step is None:
        raise ValueError(
            f"output {name!r} is {report.describe(column)}, which does not come from one bin "
            "step; name an output that does"
        )
    return step


def bin_table(fitted: Fitted, name: str, frame: Data | None, target: str | None) -> pl.DataFrame:
    step = bin_step(fitted, name)
    if target is not None and (frame is None or not isinstance(target, str)):
        raise TypeError(f"`target` must name a column of a `frame`, got {target!r}")
    table = _intervals(step)
    if frame is not None:
        table = _counted(table, _totals(fitted, step, frame, target), step)
    if step.groups is None:
        return table.drop("group")
    names = pl.Series([*report.group_labels(step.groups), None], dtype=pl.String)
    return table.with_columns(group=names.gather(table["group"]))


def _intervals(step: Step) -> pl.DataFrame:
    """List the bins of each group by its number. Unseen groups come last."""
    transform = step.transform
    assert isinstance(transform, Bin)
    if step.statistic is None:
        texts = pl.Series(transform.given_intervals())
    else:
        stats = step.stats if step.ungrouped is None else with_global(step)
        texts = transform.learned_intervals(stats, step.field)["label"]
    group, index = np.divmod(np.arange(len(texts), dtype=np.uint32), np.uint32(transform.count))
    table = pl.DataFrame({"group": group, "index": index, "interval": texts})
    if isinstance(transform.labels, tuple):
        table = table.with_columns(label=pl.Series(transform.labels).gather(index))
    return table.drop_nulls("interval")


def _totals(fitted: Fitted, step: Step, frame: Data, target: str | None) -> pl.DataFrame:
    """Count the rows of each group and bin, and sum their usable targets."""
    results: dict[str, Column | Groups] = {"bin": step.outputs[0]}
    results |= {"group": step.groups} if step.groups else {}
    with reading(frame, None, fitted._unseen, progress=False) as reader:
        parts = reader.parts
        given = frame if isinstance(frame, pl.DataFrame) else parts.schema
        check_inputs(inputs_behind(step.outputs), given)
        if target is not None:
            dtype = parts.schema.get(target, dtypes.FLOAT64)
            check_inputs({target: dtype}, given)
            if not dtypes.is_number(dtype):
                raise TypeError(f"the target {target!r} is {dtype}; cast it to a number or Boolean")
            results["target"] = Column(target, dtype, target)
        query = Forward(results, parts.schema, fitted._unseen).query
        found = pl.concat(parts.map(partial(_of_part, query, list(results))))
    return found.group_by("group", "bin").sum()


def _of_part(query: Query, names: list[str], _: int, part: AnyFrame) -> pl.DataFrame:
    group = pl.col("group") if "group" in names else pl.lit(0).alias("group")
    sums = [pl.len().cast(pl.Int64).alias("count")]
    if "target" in names:
        target = pl.col("target").cast(pl.Float64)
        usable = pl.when(is_finite(target)).then(target)
        sums += [usable.sum().alias("total"), usable.count().cast(pl.Int64).alias("targets")]
    rows = query.select(part.lazy()).with_columns(group.cast(pl.UInt32))
    with query.explaining(part.lazy()):
        return rows.group_by("group", "bin").agg(sums).collect(engine="streaming")


def _counted(bins: pl.DataFrame, totals: pl.DataFrame, step: Step) -> pl.DataFrame:
    if step.transform.learns_outputs:
        # The labels of all groups are in one Enum, so a code is not an index.
        totals = totals.with_columns(interval=pl.col("bin").cast(pl.String))
        totals = totals.join(bins, ["group", "interval"], "left").drop("interval")
    else:
        totals = totals.with_columns(index=pl.col("bin").to_physical().cast(pl.UInt32))
    groups = pl.concat([bins["group"], totals["group"]]).unique()
    missing = groups.to_frame().with_columns(interval=pl.lit("missing"))
    table = (
        pl.concat([bins, missing], how="diagonal")
        .join(totals, ["group", "index"], "left", nulls_equal=True)
        .sort("group", "index", nulls_last=True)
    )
    count = pl.col("count").fill_null(0)
    figures = {"count": count, "share": count / count.sum().over("group")}
    if "total" in table.columns:
        figures["target_mean"] = pl.col("total") / pl.col("targets")
    return table.select(*bins.columns, **figures).fill_nan(None)
