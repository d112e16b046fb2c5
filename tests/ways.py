"""Every way to run an expression. All must give the same answer."""

import math
import pickle

import polars as pl
import pytest

import polars_scale as ps

NAN, INF = math.nan, math.inf


def _by_group(run):
    """Run per group, with the rows interleaved with those of a different group."""

    def way(frame, expr):
        rows = frame.with_row_index("_row")
        decoy = rows.tail(2).with_columns(_key=pl.lit(None, pl.String))
        both = pl.concat([rows.with_columns(_key=pl.lit("a")), decoy]).sort(
            "_row", maintain_order=True
        )
        return run(both, expr.over("_key")).filter(_key="a").drop("_row", "_key")

    return way


def _eager(frame, expr):
    return frame.with_columns(expr)


def _lazy(engine):
    return lambda frame, expr: frame.lazy().with_columns(expr).collect(engine=engine)


def _fitted(frame, expr):
    return ps.fit(frame, expr).transform(frame)


def _fitted_lazily(frame, expr):
    return ps.fit(frame, expr).transform(frame.lazy()).collect()


def _in_parts(frame, expr):
    parts = [frame.head(1).lazy(), frame.clear().lazy(), frame.slice(1)]
    reloaded = pickle.loads(pickle.dumps(ps.fit(parts, expr)))
    return frame.with_columns(reloaded.exprs())


WAYS = {
    "eager": _eager,
    "in-memory": _lazy("in-memory"),
    "streaming": _lazy("streaming"),
    "over": _by_group(_eager),
    "streaming-over": _by_group(_lazy("streaming")),
    "fitted": _fitted,
    "fitted-lazy": _fitted_lazily,
    "fitted-over": _by_group(_fitted),
    "fit_transform": lambda frame, expr: ps.fit_transform(frame.lazy(), expr).collect(),
    "numpy": ps.fit_transform,
    "parts": _in_parts,
    "parts-over": _by_group(_in_parts),
}


def build(call, column="x"):
    """Turn `"zscore()"` into `pl.col("x").scale.zscore()`."""
    source = pl.col(column) if isinstance(column, str) else column
    return eval(f"source.scale.{call}", {"source": source, "inf": INF})


def scaled(way, call, values, dtype=None):
    """Return the last output column of a call on one column of values."""
    series = values if isinstance(values, pl.Series) else pl.Series(values, dtype=dtype)
    return way(series.to_frame("x"), build(call)).to_series(-1)


def close(expected, rel=1e-12, abs=0.0):
    return [v if v is None else pytest.approx(v, rel=rel, abs=abs, nan_ok=True) for v in expected]


def exactly(expected):
    return close(expected, rel=0)
