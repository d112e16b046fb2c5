"""A chart of `Fitted.check`."""

import altair as alt
import polars as pl

from polars_scale._core import arguments
from polars_scale._fitted.fitted import Fitted
from polars_scale._plot.panels import ACCENT, AFTER, BEFORE, chart
from polars_scale._plot.text import text
from polars_scale._scan.parts import Data

# Points beyond these ends are drawn at them, as a change of units would flatten all the rest.
_MOST_SHIFT, _MOST_SPREAD = 3, 16


def check(frame: Data, fitted: Fitted, *, top: int = 40) -> alt.HConcatChart:
    """Draw how new rows differ from training, with the flagged outputs first.

    Each output has a line with its shift, its spread, its missing share and the reason for a
    flag. Grey marks show training. The outputs of one step, such as a one-hot's
    columns, share a line.

    Parameters
    ----------
    frame
        The new rows, before scaling. They are read once, streaming.
    fitted
        The fit to compare them with.
    top
        The most lines to draw.
    """
    if not isinstance(fitted, Fitted):
        raise TypeError(
            f"`fitted` must be the result of ps.fit on the training rows, got "
            f"{type(fitted).__name__}; write plot.check(new_rows, fitted)"
        )
    top = arguments.integer("top", top, 1, 1000)
    lines = _lines(fitted.check(frame), fitted).head(top)
    base = chart(lines).properties(height=alt.Step(20))
    verdicts = alt.Scale(domain=["ok", "flagged"], range=[AFTER, ACCENT])
    color = alt.Color("verdict:N", scale=verdicts, legend=alt.Legend(title=None, orient="bottom"))
    rows = alt.Scale(domain=lines["line"].to_list())
    y = alt.Y("line:O", scale=rows, axis=alt.Axis(labels=False, ticks=False, grid=True, title=None))

    def panel(figure: str, title: str, scale: alt.Scale, axis: alt.Axis) -> alt.LayerChart:
        def x(column: str) -> alt.X:
            return alt.X(f"{column}:Q", title=title, scale=scale, axis=axis)

        trained = base.mark_tick(color=BEFORE, opacity=1, thickness=2, size=16)
        new = base.mark_circle(size=70, opacity=1)
        points = new.encode(x(f"{figure}_at"), y, color, tooltip=[f"{figure}:Q", "reason:N"])
        return (trained.encode(x(f"{figure}_in_training"), y) + points).properties(width=140)

    bare = alt.Y("line:O", scale=rows, axis=None)
    words = base.properties(width=1, view=alt.ViewBackground(stroke=None))
    return alt.hconcat(
        words.mark_text(align="right", limit=220).encode(bare, text="output:N"),
        panel(
            "shift",
            "shift, in training units",
            alt.Scale(domain=[-_MOST_SHIFT, _MOST_SHIFT]),
            alt.Axis(
                grid=False,
                values=[-3, 0, 3],
                labelExpr="datum.value < 0 ? '≤ -3' : datum.value > 0 ? '≥ 3' : '0'",
            ),
        ),
        panel(
            "spread",
            "spread, times training's",
            alt.Scale(type="log", base=2, domain=[1 / _MOST_SPREAD, _MOST_SPREAD]),
            alt.Axis(
                grid=False,
                values=[1 / 16, 1 / 4, 1, 4, 16],
                labelExpr="datum.value < 1 ? '1/' + 1 / datum.value : datum.value",
            ),
        ),
        panel(
            "missing",
            "missing",
            alt.Scale(domain=[0, 1]),
            alt.Axis(grid=False, format="%", tickCount=3),
        ),
        words.mark_text(align="left", color=ACCENT, limit=480).encode(bare, text="shown:N"),
        spacing=14,
    )


def _lines(report: pl.DataFrame, fitted: Fitted) -> pl.DataFrame:
    """Merge the outputs of one step that have the same verdict, and put the flagged first."""
    steps: dict[object, int] = {}
    numbers = [steps.setdefault(c.step or n, len(steps)) for n, c in fitted._outputs.items()]
    lines = (
        report.with_columns(step=pl.Series(numbers, dtype=pl.Int64))
        .group_by(pl.exclude("output"), maintain_order=True)
        .agg(pl.first("output"), more=pl.len() - 1)
        .sort("ok", maintain_order=True)
    )
    names = [name + f" and {n:,} more" * (n > 0) for name, n in lines["output", "more"].rows()]
    reasons = lines["reason"].fill_null("").to_list()
    shown = [reason.partition("; column ")[0].removeprefix("column ") for reason in reasons]
    texts = {"output": names, "reason": reasons, "shown": shown}
    return lines.select(
        *(pl.Series(name, map(text, values), pl.String) for name, values in texts.items()),
        "shift",
        "spread",
        "missing",
        "missing_in_training",
        line=pl.int_range(pl.len()),
        verdict=pl.when("ok").then(pl.lit("ok")).otherwise(pl.lit("flagged")),
        shift_at=pl.col("shift").clip(-_MOST_SHIFT, _MOST_SHIFT),
        spread_at=pl.col("spread").clip(1 / _MOST_SPREAD, _MOST_SPREAD),
        missing_at="missing",
        shift_in_training=pl.when(pl.col("shift").is_not_null()).then(0),
        spread_in_training=pl.when(pl.col("spread").is_not_null()).then(1),
    )
