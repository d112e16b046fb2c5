"""Charts of what a transform does. Only counts or a sample reach a chart, so it stays small."""

import math
from collections.abc import Iterable

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.extras import require_extra
from polars_scale._engines.polars.scopes import is_finite
from polars_scale._fitted.api import fit
from polars_scale._fitted.bins import bin_step
from polars_scale._fitted.fitted import Fitted
from polars_scale._plan.graph import Column
from polars_scale._plan.schema import check_frame, check_inputs, raise_problems
from polars_scale._plot import tables
from polars_scale._plot.candidates import candidates, skews
from polars_scale._plot.text import text
from polars_scale._scan.parts import AnyFrame
from polars_scale._select.selection import Selection

require_extra("altair", "plot", "polars_scale.plot")

import altair as alt  # noqa: E402

from polars_scale._plot import panels  # noqa: E402
from polars_scale._plot.check import check  # noqa: E402
from polars_scale._plot.panels import AFTER, BEFORE  # noqa: E402

__all__ = ["bins", "check", "compare", "histograms", "scatter", "scores"]

type Scaling = Fitted | pl.Expr | Iterable[pl.Expr]

_MOST_HISTOGRAMS, _MOST_BINS, _MOST_BARS = 100, 100, 1000
_WIDE, _NARROW = 300, 200


def histograms(
    frame: AnyFrame, scaling: Scaling, *, columns: Iterable[str] | None = None, bars: int = 40
) -> alt.ConcatChart:
    """Draw each column before and after, with bin edges as lines. Many make a grid.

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
    bars = arguments.integer("bars", bars, 1, _MOST_BARS)
    found = iter(
        tables.histograms(frame, [c for pair in pairs for c in pair], bars, fitted._unseen)
    )
    # A pair is about three times as wide as it is tall, so this keeps the grid near a square.
    across = max(round(math.sqrt(len(pairs) / 3)), 1)
    width, drawn = _WIDE if across == 1 else _NARROW, []
    for _, output in pairs:
        drawn += [
            panels.histogram(next(found), "before", BEFORE, width, tables.bin_edges(output)),
            panels.histogram(next(found), f"after {tables.steps_of(output)}", AFTER, width),
        ]
    return alt.concat(*drawn, columns=2 * across)


def bins(
    frame: AnyFrame, scaling: Scaling, name: str | None = None, *, target: str | None = None
) -> alt.VConcatChart:
    """Draw the rows in each bin of an output and, above them, the mean of a target.

    Parameters
    ----------
    frame, scaling
        As in `histograms`.
    name
        An output with a `bin` among its steps, and no groups. It is needed if there are several.
    target
        A numeric or Boolean column of `frame`.
    """
    fitted = _fitted(frame, scaling)
    if name is None and len(fitted.outputs) == 1:
        (name,) = fitted.outputs
    name = arguments.choice("name", name, fitted.outputs)
    step = bin_step(fitted, name)
    if step.groups is not None:
        raise ValueError(
            f"output {name!r} has other bins in each group; fit one group's rows to draw them, "
            "or list them all with Fitted.bins"
        )
    table = fitted.bins(name, frame, target=target)
    if table.height > _MOST_BINS + 1:
        raise ValueError(
            f"output {name!r} has {table.height - 1:,} bins, and {_MOST_BINS} can be drawn; "
            "use `histograms`"
        )
    binned = step.inputs[0]
    title = f"{binned.name} after {tables.steps_of(binned)}" if binned.step else binned.name
    return panels.bins(table, title, target)


def compare(frame: AnyFrame, column: str, *, bars: int = 40) -> alt.ConcatChart:
    """Draw one column under the transforms that change its shape, with the skew of each.

    They are `winsorize`, `log`, `log1p`, `symlog`, `boxcox`, `yeojohnson` and a normal `quantile`.
    One that is undefined for a value of the column is left out, and so is `symlog` where it
    equals `log1p`.

    Parameters
    ----------
    frame, bars
        As in `histograms`.
    column
        The name of a numeric column.
    """
    check_frame(frame)
    bars = arguments.integer("bars", bars, 1, _MOST_BARS)
    _check_column(frame, "column", column)
    tried = candidates(frame, column)
    fitted = fit(frame, [expr.alias(f"{column} {title}") for title, expr in tried.items()])
    sources, outputs = zip(*_pairs(fitted, None), strict=True)
    drawn = [sources[0], *(output.renamed(column) for output in outputs)]
    found = tables.histograms(frame, drawn, bars, fitted._unseen)
    shapes = skews(fitted.transform(frame.lazy()), [column, *fitted.outputs])
    titles = [
        f"{title}: {shape}" for title, shape in zip(["as it is", *tried], shapes, strict=True)
    ]
    return alt.concat(
        *(
            panels.histogram(each, title, AFTER if i else BEFORE, _NARROW)
            for i, (each, title) in enumerate(zip(found, titles, strict=True))
        ),
        columns=3 if len(found) <= 6 else 4,
    )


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
        A column of `frame` whose values colour the points. Numbers and times with over ten
        values get a gradient.
    sample
        About how many rows to draw.
    """
    fitted = _fitted(frame, scaling)
    pairs = [*_pairs(fitted, [x], "x"), *_pairs(fitted, [y], "y")]
    if color is not None:
        _check_column(frame, "color", color)
    names = [*dict.fromkeys([*fitted.inputs, *([] if color is None else [color])])]
    rows = tables.sample(frame, names, arguments.integer("sample", sample, 1, 50_000))
    shades, scaled = None if color is None else rows[color], fitted.transform(rows)
    before = [rows[source.name] for source, _ in pairs]
    steps = " and ".join(dict.fromkeys(tables.steps_of(output) for _, output in pairs))
    return alt.hconcat(
        panels.scatter(before[0], before[1], shades, "before", BEFORE),
        panels.scatter(scaled[x], scaled[y], shades, f"after {steps}", AFTER),
    )


def scores(result: Selection | pl.DataFrame, *, top: int = 40) -> alt.LayerChart:
    """Draw the best `top` features of a `Selection` or of `ps.score_features`, as bars.

    An infinite score fills the axis, and every bar is labelled with its value.
    """
    table = result.scores if isinstance(result, Selection) else result
    table = table.head(arguments.integer("top", top, 1, 1000))
    check_inputs({"feature": pl.String(), "score": pl.Float64()}, table.schema)
    score = pl.col("score")
    longest = score.filter(is_finite(score)).abs().max().replace(0, None).fill_null(1)
    kept = pl.col("kept") if "kept" in table.columns else pl.lit(True)
    bars = table.select(
        feature=pl.Series([text(name) for name in table["feature"]], dtype=pl.String),
        score=score.fill_nan(None).clip(-longest * 1.1, longest * 1.1).fill_null(0),
        value=pl.Series(
            ["none" if s is None else f"{s:.4g}" for s in table["score"]], dtype=pl.String
        ),
        fate=pl.when(kept).then(pl.lit("kept")).otherwise(pl.lit("dropped")),
    ).with_columns(label_at=score.clip(lower_bound=0))
    base = (
        panels.chart(bars).properties(width=360).encode(alt.Y("feature:N", sort=None, title=None))
    )
    fates = alt.Scale(domain=["kept", "dropped"], range=[AFTER, BEFORE])
    legend = alt.Legend(title=None, orient="bottom") if "kept" in table.columns else None
    return base.mark_bar().encode(
        alt.X("score:Q", title="score"), alt.Color("fate:N", scale=fates, legend=legend)
    ) + base.mark_text(align="left", dx=3).encode(x="label_at:Q", text="value:N")


def _fitted(frame: AnyFrame, scaling: Scaling) -> Fitted:
    check_frame(frame)
    if not isinstance(scaling, Fitted):
        return fit(frame, scaling)
    check_inputs(scaling._inputs, frame.collect_schema())
    return scaling


def _check_column(frame: AnyFrame, argument: str, name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` must be the name of a column, got {type(name).__name__}")
    raise_problems([] if name in frame.collect_schema() else [name], [])


def _pairs(
    fitted: Fitted, names: Iterable[str] | None, argument: str = "columns"
) -> list[tuple[Column, Column]]:
    """Return the input and the output for each name."""
    pairs = {n: (source, c) for n, c in fitted._outputs.items() if (source := tables.origin_of(c))}
    chosen = pairs if names is None else [names] if isinstance(names, str) else names
    return [pairs[arguments.choice(argument, name, pairs)] for name in chosen]
