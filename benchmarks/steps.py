"""Steps on categories, weights, targets, arrays and shared scales, through each interface."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn import preprocessing as sk

import polars_scale as ps
from benchmarks.data import table
from benchmarks.timing import header, race, row

WAYS = ["inline eager", "inline lazy", "fit_transform", "transform", "scikit-learn"]
x, city = ps.col("^x.*$"), ps.col("city")


@dataclass(frozen=True)
class Step:
    """One expression, the rows that it is timed on, and the same job in scikit-learn."""

    expr: pl.Expr
    rows: int
    make: Callable[[int], pl.DataFrame]
    peer: Callable[[pl.DataFrame], Callable[[], Any]] | None = None
    is_same: bool = True
    """Whether the peer should give our numbers, and does not merely do a like job."""


def _numbers(columns: int, rows: int) -> pl.DataFrame:
    random = np.random.default_rng(5)
    return table(rows, columns).with_columns(w=random.gamma(2, 1, rows))


def _cities(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(6)
    codes = pl.Series(random.integers(0, 5000, rows))
    target = random.random(rows) < (codes % 7 + 1).to_numpy() / 10
    return pl.DataFrame({"city": "city " + codes.cast(pl.String), "y": target, "id": range(rows)})


def _embeddings(rows: int) -> pl.DataFrame:
    return pl.DataFrame({"x": np.random.default_rng(7).standard_normal((rows, 768), np.float32)})


def _on_array(make: Callable[[], Any], **fit: str) -> Callable[[pl.DataFrame], Callable[[], Any]]:
    def prepared(frame: pl.DataFrame) -> Callable[[], Any]:
        values = frame.select(pl.exclude("w", "y", "id"))
        array = values["x"].to_numpy() if "x" in values else values.to_numpy()
        options = {option: frame[name].to_numpy() for option, name in fit.items()}
        return lambda: make().fit_transform(array, **options)

    return prepared


_ORDINAL = _on_array(sk.OrdinalEncoder)
STEPS = {
    "ordinal, 5,000 categories": Step(city.scale.ordinal(), 2_000_000, _cities, _ORDINAL),
    "frequency": Step(city.scale.frequency(), 2_000_000, _cities, _ORDINAL, False),
    "lump": Step(city.scale.lump(keep=1000), 2_000_000, _cities, _ORDINAL, False),
    "woe": Step(city.scale.woe("y"), 2_000_000, _cities),
    "target_encode": Step(
        city.scale.target_encode("y", fold="id"),
        2_000_000,
        _cities,
        _on_array(sk.TargetEncoder, y="y"),
        False,
    ),
    "spline": Step(
        x.scale.spline(), 2_000_000, partial(_numbers, 1), _on_array(sk.SplineTransformer)
    ),
    "weighted zscore, 8 columns": Step(
        x.scale.zscore(ddof=0, weights="w"),
        5_000_000,
        partial(_numbers, 8),
        _on_array(sk.StandardScaler, sample_weight="w"),
    ),
    "weighted robust, 8 columns": Step(
        x.scale.robust(weights="w"), 1_000_000, partial(_numbers, 8)
    ),
    "shared zscore, 8 columns": Step(ps.shared(x.scale.zscore()), 5_000_000, partial(_numbers, 8)),
    "ratio, robust, clip, cast": Step(
        ps.wrap(pl.col("x0") / pl.col("x1")).scale.robust().clip(-5, 5).cast(pl.Float32),
        5_000_000,
        partial(_numbers, 2),
    ),
    "zscore, Array of 768": Step(
        x.scale.zscore(ddof=0), 200_000, _embeddings, _on_array(sk.StandardScaler)
    ),
    "normalize_rows, Array of 768": Step(
        ps.normalize_rows("x"), 200_000, _embeddings, _on_array(sk.Normalizer)
    ),
}


def _times(step: Step, frame: pl.DataFrame, *, has_peer: bool) -> dict[str, float]:
    expr = step.expr
    fitted = ps.fit(frame, expr, remainder="drop", progress=False)
    expected = _sample(fitted.transform(frame))
    entrants: dict[str, Callable[[], Any]] = {
        "inline eager": lambda: frame.select(expr),
        "inline lazy": lambda: frame.lazy().select(expr).collect(),
        "fit_transform": lambda: ps.fit_transform(frame, expr, remainder="drop", progress=False),
        "transform": lambda: fitted.transform(frame),
    }
    if step.peer and has_peer:
        entrants["scikit-learn"] = step.peer(frame)

    def check(name: str, result: Any) -> None:
        if expected.dtype == object:
            is_same = name == "scikit-learn" or np.array_equal(_sample(result), expected)
        elif name == "scikit-learn" and not step.is_same:
            is_same = True
        else:
            is_same = np.allclose(_sample(result), expected, atol=1e-4, equal_nan=True)
        if not is_same:
            raise AssertionError(f"{name} disagrees on {expr}")

    return race(entrants, check)


def _sample(result: Any) -> Any:
    rows = result[:: len(result) // 2_000 + 1]
    if not isinstance(rows, pl.DataFrame):
        return rows
    return rows.to_series().to_numpy() if rows.dtypes[0] == pl.Array else rows.to_numpy()


def _with_gaps(frame: pl.DataFrame) -> pl.DataFrame:
    is_kept = pl.int_range(pl.len()).hash() % 10 > 0
    return frame.with_columns(pl.when(is_kept).then(pl.exclude("w", "y", "id")))


def run(*, full: bool) -> None:
    header("Other steps (ms)", ["step", "rows", "× scikit-learn", *WAYS])
    for name, step in STEPS.items():
        rows = step.rows if full else step.rows // 20
        large = step.make(rows)
        inputs = {f"{rows:,}": large}
        if full:
            inputs |= {"10% nulls": _with_gaps(large), "1,000": large.head(1000)}
        for title, frame in inputs.items():
            times = _times(step, frame, has_peer=title != "10% nulls")
            ratio = (
                times["scikit-learn"] / times["fit_transform"] if "scikit-learn" in times else None
            )
            row([name, title, ratio, *map(times.get, WAYS)])
