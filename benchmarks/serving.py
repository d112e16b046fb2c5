"""One record beside scikit-learn, and `check` beside `transform`."""

from functools import partial

import numpy as np
import polars as pl
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import polars_scale as ps
from benchmarks.timing import header, race, row

_NUMBERS, _CATEGORIES = [f"x{i}" for i in range(20)], [f"c{i}" for i in range(5)]
# One call is too short to time, so each turn makes many.
_CALLS = 100


def _table(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    numbers = {name: rng.lognormal(0, 1, rows) for name in _NUMBERS}
    return pl.DataFrame(
        numbers | {name: rng.choice(list("abcdefgh"), rows) for name in _CATEGORIES}
    )


def _fit(train: pl.DataFrame) -> ps.Fitted:
    return ps.fit(
        train,
        pl.col(_NUMBERS[:8]).scale.impute("median").scale.zscore(ddof=0),
        pl.col(_NUMBERS[8:12]).scale.log1p().scale.minmax(),
        pl.col(_NUMBERS[12:16]).scale.robust(),
        pl.col(_NUMBERS[16:18]).scale.yeojohnson(ddof=0),
        pl.col(_NUMBERS[18:]).scale.bin(10),
        pl.col(_CATEGORIES).scale.onehot(),
        remainder="drop",
    )


def _serve(fitted: ps.Fitted, records: list[dict[str, object]]) -> None:
    for record in records:
        fitted.transform_record(record)


def _one_record() -> None:
    train = _table(10_000)
    log = preprocessing.FunctionTransformer(np.log1p)
    peer = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler()),
            _NUMBERS[:8],
        ),
        (make_pipeline(log, preprocessing.MinMaxScaler()), _NUMBERS[8:12]),
        (preprocessing.RobustScaler(), _NUMBERS[12:16]),
        (preprocessing.PowerTransformer(), _NUMBERS[16:18]),
        (preprocessing.KBinsDiscretizer(10, encode="ordinal", strategy="uniform"), _NUMBERS[18:]),
        (preprocessing.OneHotEncoder(sparse_output=False), _CATEGORIES),
    ).fit(train)
    fitted, records, one = _fit(train), train.head(_CALLS).to_dicts(), train.head(1)
    ours = [list(fitted.transform_record(record).values()) for record in records]
    np.testing.assert_allclose(ours, peer.transform(train.head(_CALLS)), atol=1e-3)
    times = race(
        {
            "transform_record": partial(_serve, fitted, records),
            "transform of a one-row frame": partial(fitted.transform, one),
            "ColumnTransformer of a one-row frame": partial(peer.transform, one),
        }
    )
    times["transform_record"] /= _CALLS
    header("One record of 20 numbers and 5 categories", ["way", "µs", "times as fast"])
    for way, time in times.items():
        row([way, time * 1000, times["ColumnTransformer of a one-row frame"] / time])


def _many_groups(*, full: bool) -> None:
    header("One record, by the size of the table (µs)", ["keys", "zscore.over", "ordinal"])
    rng, x = np.random.default_rng(0), pl.col("x")
    for keys in (10, 10_000, 1_000_000 if full else 100_000):
        train = pl.DataFrame({"g": np.arange(2 * keys) // 2, "x": rng.random(2 * keys)})
        train = train.cast({"g": pl.String})
        records = train.sample(_CALLS, with_replacement=True, seed=0).to_dicts()
        exprs = {"over": x.scale.zscore().over("g"), "ordinal": pl.col("g").scale.ordinal()}
        fits = {name: ps.fit(train, expr) for name, expr in exprs.items()}
        for fitted in fits.values():
            _serve(fitted, records)
        times = race({name: partial(_serve, fitted, records) for name, fitted in fits.items()})
        row([f"{keys:,}", *(time * 1000 / _CALLS for time in times.values())])


def _checking(*, full: bool) -> None:
    header("`check` of the same 25 columns (ms)", ["rows", "check", "transform"])
    fitted = _fit(_table(10_000))
    for rows in (1_000, 1_000_000 if full else 100_000):
        frame = _table(rows)
        ways = {"check": fitted.check, "transform": fitted.transform}
        row(
            [f"{rows:,}", *race({name: partial(way, frame) for name, way in ways.items()}).values()]
        )


def run(*, full: bool) -> None:
    _one_record()
    _many_groups(full=full)
    _checking(full=full)
