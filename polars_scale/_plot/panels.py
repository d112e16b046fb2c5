"""The single panels that charts are made of."""

import json
from collections.abc import Sequence

import altair as alt
import polars as pl

from polars_scale._engines.polars.scopes import is_finite
from polars_scale._formula.operand import Field
from polars_scale._plot import tables
from polars_scale._plot.text import text

BEFORE, AFTER, ACCENT = "#9aa5b1", "#2f6fb3", "#d1495b"
# Vega's default palette has this many colours.
_MOST_COLORS = 10
# In pixels, for the digits of an axis label.
_LETTER_WIDTH = 5.5


def chart(table: pl.DataFrame) -> alt.Chart:
    """Chart a table whose column names are ours: Vega-Lite would parse a user's."""
    return alt.Chart({"values": table.to_dicts()})


def histogram(
    bars: tables.Bars, title: str, color: str, width: int, edges: Sequence[float] = ()
) -> alt.Chart | alt.LayerChart:
    table, rows = bars.table, alt.Y("count:Q", title="rows")
    channels: list[alt.X | alt.X2 | alt.Y | alt.Y2]
    if "label" in table.columns:
        table = table.with_columns(label=pl.Series(map(text, table["label"]), dtype=pl.String))
        axis = alt.Axis(labelAngle=0, labelOverlap=True)
        channels = [alt.X("label:N", sort=None, title=text(bars.field.name), axis=axis), rows]
    else:
        channels = [_axis(alt.X, "start", bars.field), alt.X2(field="end"), rows, alt.Y2(datum=0)]
    panel = chart(table).mark_bar(color=color).encode(*channels)
    if edges:
        lines = chart(pl.DataFrame({"start": edges})).mark_rule(color=ACCENT)
        panel += lines.encode(_axis(alt.X, "start", bars.field))
    return panel.properties(title=_title(title, width), width=width, height=110)


def bins(table: pl.DataFrame, title: str, target: str | None) -> alt.VConcatChart:
    """Draw a table of `Fitted.bins`, without the spare or missing bins if they have no rows."""
    is_real = pl.col("index").is_not_null() & ~pl.col("interval").str.starts_with("spare")
    table = table.filter(is_real | (pl.col("count") > 0))
    names = table.get_column("label", default=table["interval"]).fill_null("missing")
    table = table.with_columns(
        name=pl.Series(map(text, names), dtype=pl.String), is_missing=pl.col("index").is_null()
    ).drop("interval", "label", strict=False)
    # Bars are placed by number, as a user's label may be "missing" too.
    width = min(max(80 * len(table), 240), 900)
    base = chart(table.with_row_index("place")).properties(width=width)
    is_roomy = _LETTER_WIDTH * max(map(len, table["name"]), default=0) * len(table) <= width
    axis = alt.Axis(
        labelExpr=f"{json.dumps(table['name'].to_list())}[datum.value]",
        labelAngle=0 if is_roomy else -45,
        labelLimit=320,
    )
    spaced = alt.Scale(type="band", paddingInner=0.15, paddingOuter=0.1)
    color = alt.condition("datum.is_missing", alt.value(BEFORE), alt.value(AFTER))
    counts = base.mark_bar().encode(
        alt.X("place:O", title=text(title), axis=axis, scale=spaced),
        alt.Y("count:Q", title="rows"),
        color=color,
    )
    drawn: list[alt.Chart | alt.LayerChart] = [counts.properties(height=110)]
    if target is not None:
        means = base.encode(
            alt.X("place:O", axis=None, scale=spaced),
            alt.Y("target_mean:Q", title=f"mean {text(target)}", scale=alt.Scale(zero=False)),
        )
        line = means.transform_filter("!datum.is_missing").mark_line(color=ACCENT, invalid="filter")
        points = means.mark_circle(color=ACCENT, size=60, opacity=1)
        drawn.insert(0, (line + points).properties(height=130))
    return alt.vconcat(*drawn, spacing=10).resolve_scale(x="shared")


def scatter(
    x: pl.Series, y: pl.Series, shades: pl.Series | None, title: str, color: str
) -> alt.Chart:
    fields = [Field(column.name, column.dtype) for column in (x, y)]
    points, channels = pl.DataFrame({"x": _positions(x), "y": _positions(y)}), []
    if shades is not None:
        values, channel = _colors(shades)
        points, channels = points.with_columns(color=values), [channel]
    points = points.filter(is_finite(pl.col("x")), is_finite(pl.col("y")))
    across, up = _equal_scales(points, fields)
    return (
        chart(points)
        .mark_circle(size=24, opacity=0.6, color=color, invalid=None)
        .encode(_axis(alt.X, "x", fields[0], across), _axis(alt.Y, "y", fields[1], up), *channels)
        .properties(title=_title(title, 300), width=300, height=300)
    )


def _title(title: str, width: int) -> alt.Title:
    return alt.Title(text(title), limit=width + 60)


def _positions(column: pl.Series) -> pl.Series:
    # The physical value of a Decimal has lost its point.
    numbers = column if column.dtype.is_numeric() else column.to_physical()
    return tables.axis_values(numbers.cast(pl.Float64), column.dtype)


def _colors(column: pl.Series) -> tuple[pl.Series, alt.Color]:
    """Give each value its own colour, or a quantity with many values a gradient."""
    dtype = column.dtype
    if (dtype.is_numeric() or dtype.is_temporal()) and column.n_unique() > _MOST_COLORS:
        values = _positions(column)
        channel = alt.Color(
            _shorthand("color", dtype),
            title=_label(Field(column.name, dtype)),
            scale=alt.Scale(scheme="viridis"),
            condition={"test": "!isValid(datum.color)", "value": BEFORE},
        )
        return values.set(~values.is_finite(), None), channel
    labels = [None if value is None else text(value) for value in column.to_list()]
    return pl.Series(labels, dtype=pl.String), alt.Color("color:N", title=text(column.name))


def _shorthand(column: str, dtype: pl.DataType) -> str:
    return f"{column}:{'T' if isinstance(dtype, pl.Date | pl.Datetime) else 'Q'}"


def _label(field: Field) -> str:
    units = {pl.Time: " (hours)", pl.Duration: " (seconds)"}.get(field.dtype.base_type(), "")
    return text(field.name) + units


def _axis[Axis: (alt.X, alt.Y)](
    channel: type[Axis], column: str, field: Field, domain: list[float] | None = None
) -> Axis:
    is_instant = isinstance(field.dtype, pl.Date | pl.Datetime)
    scale = alt.Scale(type="utc", nice=False) if is_instant else alt.Scale(zero=False, nice=False)
    if domain:
        scale["domain"] = domain
    return channel(_shorthand(column, field.dtype), title=_label(field), scale=scale)


def _equal_scales(points: pl.DataFrame, fields: list[Field]) -> list[list[float] | None]:
    if points.is_empty() or any(field.dtype.is_temporal() for field in fields):
        return [None, None]
    values = points.select("x", "y").to_numpy()
    lows, highs = values.min(axis=0), values.max(axis=0)
    reach = 0.53 * float((highs - lows).max()) or 1.0
    return [[middle - reach, middle + reach] for middle in ((lows + highs) / 2).tolist()]
