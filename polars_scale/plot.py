"""Charts of what a transform does. Only counts or a sample reach a chart, so it stays small."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.column import Field, is_finite, named
from polars_scale._core.extras import require_extra
from polars_scale._fit.api import fit
from polars_scale._fit.fitted import Fitted
from polars_scale._fit.graph import Column
from polars_scale._fit.parts import AnyFrame
from polars_scale._fit.schema import check_frame, check_inputs, raise_problems
from polars_scale._plot import tables
from polars_scale._select.selection import Selection

require_extra("altair", "plot", "polars_scale.plot")

import altair as alt  # noqa: E402

__all__ = ["histograms", "scatter", "scores"]

Scaling: TypeAlias = Fitted | pl.Expr | Iterable[pl.Expr]

_BEFORE, _AFTER, _EDGE = "#9aa5b1", "#2f6fb3", "#d1495b"
_MOST_HISTOGRAMS = 100


def histograms(
    frame: AnyFrame, scaling: Scaling, *, columns: Iterable[str] | None = None, bars: int = 40
) -> alt.VConcatChart:
    """Draw each column before and after, with bin edges as lines.

    Parameters
    ----------
    frame
        The rows before scaling. All of them are counted, in two streaming passes.
    scaling
        A `Fitted`, or expressions to fit on `frame`.
    columns
        The outputs to draw. By default, all that come from one column each.
    bars
        The number of bars in a histogram.
    """
    fitted = _fitted(frame, scaling)
    pairs = _pairs(fitted, columns)
    if not 0 < len(pairs) <= _MOST_HISTOGRAMS:
        raise ValueError(
            f"there are {len(pairs):,} outputs to draw, and 1 to {_MOST_HISTOGRAMS} are allowed; "
            "choose some with `columns`"
        )
    bars = arguments.integer("bars", bars, 1, 1000)
    found = iter(
        tables.histograms(frame, [c for pair in pairs for c in pair], bars, fitted._unseen)
    )
    rows = []
    for _, output in pairs:
        before, after = next(found), next(found)
        left = _bars(before, "before", _BEFORE)
        if edges := tables.bin_edges(output):
            x = _axis(alt.X, "start", before.field)
            left += _chart(pl.DataFrame({"start": edges})).mark_rule(color=_EDGE).encode(x)
        rows.append(alt.hconcat(left, _bars(after, "after", _AFTER)))
    return alt.vconcat(*rows)


def scatter(
    frame: AnyFrame,
    scaling: Scaling,
    x: str,
    y: str,
    *,
    color: str | None = None,
    sample: int = 2000,
) -> alt.HConcatChart:
    """Draw two columns against each other, before and after.

    Both axes of a panel share one scale, so that distances look as a model measures them.

    Parameters
    ----------
    frame, scaling
        As in `histograms`.
    x, y
        The names of two outputs.
    color
        A column of `frame` whose values colour the points.
    sample
        About how many rows to draw.
    """
    fitted = _fitted(frame, scaling)
    pairs = _pairs(fitted, [x, y])
    raise_problems([color] if color is not None and color not in frame.collect_schema() else [], [])
    names = [*dict.fromkeys([*fitted.inputs, *([] if color is None else [color])])]
    rows = tables.sample(frame, names, arguments.integer("sample", sample, 1, 50_000))
    colors = (
        {}
        if color is None
        else {"color": rows[color].cast(pl.String).str.replace_all("<", _text("<"))}
    )
    panels = []
    for side, (title, data) in enumerate([("before", rows), ("after", fitted.transform(rows))]):
        fields = [pair[side].field for pair in pairs]
        values = [named(field.name).to_physical().cast(pl.Float64) for field in fields]
        points = data.select(
            x=tables.axis_values(values[0], fields[0].dtype),
            y=tables.axis_values(values[1], fields[1].dtype),
            **colors,
        ).filter(is_finite(pl.col("x")), is_finite(pl.col("y")))
        scales = _equal_scales(points, fields)
        chart = _chart(points, title=title, width=300, height=300).mark_circle(
            size=24, opacity=0.6, color=_AFTER if side else _BEFORE
        )
        chart = chart.encode(
            _axis(alt.X, "x", fields[0], scales[0]), _axis(alt.Y, "y", fields[1], scales[1])
        )
        panels.append(
            chart if color is None else chart.encode(alt.Color("color:N", title=_text(color)))
        )
    return alt.hconcat(*panels)


def scores(result: Selection | pl.DataFrame, *, top: int = 40) -> alt.LayerChart:
    """Draw the best `top` features of a `Selection` or of `ps.score_features`, as bars.

    An infinite score fills the axis, and every bar is labelled with its value.
    """
    table = (result.scores if isinstance(result, Selection) else result).head(
        arguments.integer("top", top, 1, 1000)
    )
    check_inputs({"feature": pl.String(), "score": pl.Float64()}, table.schema)
    score = pl.col("score")
    longest = score.filter(is_finite(score)).abs().max().replace(0, None).fill_null(1)
    kept = pl.col("kept") if "kept" in table.columns else pl.lit(True)
    bars = table.select(
        feature=pl.Series([_text(name) for name in table["feature"]], dtype=pl.String),
        score=score.clip(upper_bound=longest * 1.1).fill_null(0),
        value=pl.Series(
            ["none" if s is None else f"{s:.4g}" for s in table["score"]], dtype=pl.String
        ),
        fate=pl.when(kept).then(pl.lit("kept")).otherwise(pl.lit("dropped")),
    ).with_columns(label_at=score.clip(lower_bound=0))
    base = _chart(bars, width=360).encode(alt.Y("feature:N", sort=None, title=None))
    fates = alt.Scale(domain=["kept", "dropped"], range=[_AFTER, _BEFORE])
    legend = alt.Legend(title=None, orient="bottom") if "kept" in table.columns else None
    return base.mark_bar().encode(
        alt.X("score:Q", title="score"), alt.Color("fate:N", scale=fates, legend=legend)
    ) + base.mark_text(align="left", dx=3).encode(x="label_at:Q", text="value:N")


def _fitted(frame: AnyFrame, scaling: Scaling) -> Fitted:
    check_frame(frame)
    if not isinstance(scaling, Fitted):
        return fit(frame, scaling)
    check_inputs(scaling._queries.inputs, frame.collect_schema())
    return scaling


def _pairs(fitted: Fitted, names: Iterable[str] | None) -> list[tuple[Column, Column]]:
    """Return the input and the output for each name."""
    pairs = {n: (source, c) for n, c in fitted._outputs.items() if (source := tables.origin_of(c))}
    chosen = pairs if names is None else [names] if isinstance(names, str) else names
    return [pairs[arguments.choice("columns", name, pairs)] for name in chosen]


def _text(text: str) -> str:
    # Altair puts a chart into a <script> as it is. An invisible space keeps "</script>" text.
    return text.replace("<", "<\u200b")


def _chart(table: pl.DataFrame, **properties: Any) -> Any:
    """Chart a table whose column names are ours: Vega-Lite would parse a user's."""
    return alt.Chart({"values": table.to_dicts()}, **properties)


def _axis(channel: Any, column: str, field: Field, domain: list[float] | None = None) -> Any:
    units = {pl.Time: " (hours)", pl.Duration: " (seconds)"}.get(field.dtype.base_type(), "")
    scale: dict[str, Any] = {"nice": False} | ({"domain": domain} if domain else {})
    if isinstance(field.dtype, pl.Date | pl.Datetime):
        return channel(f"{column}:T", title=_text(field.name), scale=alt.Scale(type="utc", **scale))
    return channel(
        f"{column}:Q", title=_text(field.name) + units, scale=alt.Scale(zero=False, **scale)
    )


def _bars(bars: tables.Bars, title: str, color: str) -> Any:
    table, rows = bars.table, alt.Y("count:Q", title="rows")
    channels: list[Any]
    if "label" in table.columns:
        table = table.with_columns(pl.col("label").str.replace_all("<", _text("<")))
        axis = alt.Axis(labelAngle=0, labelOverlap=True)
        channels = [alt.X("label:N", sort=None, title=_text(bars.field.name), axis=axis), rows]
    else:
        channels = [_axis(alt.X, "start", bars.field), alt.X2(field="end"), rows, alt.Y2(datum=0)]
    return _chart(table, title=title, width=300, height=110).mark_bar(color=color).encode(*channels)


def _equal_scales(points: pl.DataFrame, fields: list[Field]) -> list[list[float] | None]:
    if points.is_empty() or any(field.dtype.is_temporal() for field in fields):
        return [None, None]
    values = points.select("x", "y").to_numpy()
    lows, highs = values.min(axis=0), values.max(axis=0)
    reach = 0.53 * float((highs - lows).max()) or 1.0
    return [[middle - reach, middle + reach] for middle in ((lows + highs) / 2).tolist()]
