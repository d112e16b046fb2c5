"""The fits behind tests/saved/. A released file is never rewritten: it must keep loading.

Running this module writes the files of the current format that are not there yet.
"""

import datetime as dt
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from ways import NAN

import polars_scale as ps
from polars_scale._format.layout import VERSION

TRAIN = pl.DataFrame(
    {
        "x": [0.5, 0.125, NAN, 0.75, 0.25, None, 0.3, 0.9],
        "n": pl.Series([1, 2, 4, 9, 9, 30, None, 3]) + 2**60,
        "f": pl.Series([1.5, 2.0, 3, 4, 5, 60, 7, 8], dtype=pl.Float32),
        "at": pl.Series(
            dt.datetime(2024, 3, 30 + i % 2, 3 * i + 1) for i in range(8)
        ).dt.replace_time_zone("Europe/Paris"),
        "g": ["a", "a", "a", None, None, None, "é", "é"],
        "e": pl.Series(["u", "v"] * 4, dtype=pl.Enum(["v", "u"])),
    }
)
x, n, f, at, g, e = map(pl.col, TRAIN.columns)

EXPRS = {
    "minmax": pl.col("x", "n", "at").scale.minmax(0.1, 0.7, clip=True),
    "zscore": pl.col("x", "n").scale.zscore().over("g", "e"),
    "center": n.scale.center(),
    "maxabs": f.scale.maxabs(),
    "robust": pl.col("x", "n").scale.robust().over("g"),
    "winsorize": x.scale.winsorize(),
    "impute": [x.scale.impute(), n.scale.impute("median"), f.scale.impute(0)],
    "bin": [
        x.scale.bin([0, float("inf")]),
        at.scale.bin([dt.datetime(2024, 3, 31, tzinfo=dt.UTC)], labels=["before", "after"]),
        n.scale.bin(3, method="kmeans"),
        f.scale.bin(2, method="quantile", closed="right").over("e"),
        x.scale.bin(4).alias("even"),
    ],
    "log": x.scale.log(10, offset=1),
    "log1p": x.scale.log1p(),
    "symlog": x.scale.symlog(),
    "exp": x.scale.exp(),
    "expm1": x.scale.expm1(),
    "logit": x.scale.logit(strict=False),
    "boxcox": f.scale.boxcox(),
    "yeojohnson": [x.scale.yeojohnson().over("e"), f.scale.yeojohnson(0.5, standardize=False)],
    "quantile": pl.col("x", "at").scale.quantile(output="normal"),
    "onehot": [g.scale.onehot(["a", "é"]), e.scale.onehot(drop_first=True)],
    "poly": f.scale.poly(3),
    "polynomial": ps.polynomial(["x", "f"]),
    "interact": ps.interact(x.scale.zscore(), ["f"]),
    "normalize_rows": ps.normalize_rows(["x", "f"], "l1"),
    "cyclic": [at.scale.cyclic("week"), n.scale.cyclic(24)],
    "time_of_day": at.scale.time_of_day(dt.timedelta(hours=3)),
}

# Format 2 added these, and they read more columns.
WIDE = TRAIN.with_columns(
    w=pl.Series([1.0, 2, 0.5, 3, 0, 1, 4, 2]),
    y=pl.Series([0, 1, 1, 0, 1, 1, 0, 1]),
    fold=pl.Series(range(8)),
    v=pl.Series([[i, i * i] if i != 2 else None for i in range(8)], dtype=pl.Array(pl.Float64, 2)),
    s=pl.struct(a=f, b=g),
)
w, v, s = map(pl.col, "wvs")
ADDED = {
    "expression": [
        (x / 2).fill_null(0).scale.minmax(),
        pl.when(g.is_in(["a", "z"])).then(f.round(1)).otherwise(-1).alias("chosen"),
        s.struct.field("a").scale.center(),
    ],
    "cast": f.cast(pl.Int32).scale.maxabs(),
    "lump": g.scale.lump(keep=1),
    "ordinal": [g.scale.ordinal(), e.scale.ordinal(["u", "v"])],
    "frequency": g.scale.frequency().over("e"),
    "impute_mode": pl.col("g", "n").scale.impute("mode"),
    "woe": g.scale.woe("y"),
    "target_encode": g.scale.target_encode("y", fold="fold", smoothing=2, weights="w"),
    "spline": x.scale.spline(3, degree=2),
    "array": v.scale.zscore(),
    "weights": [
        x.scale.zscore(weights="w").over("e"),
        f.scale.robust(weights=w * 2),
        n.scale.quantile(4, weights="w"),
    ],
    "uncentered": [x.scale.zscore(center=False), f.scale.robust(center=False)],
    "target_bins": f.scale.bin(3, method="target", target="y", monotone=True),
    "intervals": f.scale.bin(3, method="quantile", labels="intervals"),
    "shared": ps.shared(pl.col("x", "w").scale.minmax()),
    "dropping": x.scale.maxabs(),
}
CONVERTED = ["from_sklearn", "from_sklearn_strict"]
NAMES = [*EXPRS, *ADDED, "lump_onehot", *CONVERTED]


def estimator(name):
    # Imported here, as only these fits need scikit-learn.
    from sklearn import compose, preprocessing

    if name == "from_sklearn_strict":
        function = partial(
            preprocessing.FunctionTransformer, check_inverse=False, feature_names_out="one-to-one"
        )
        return compose.make_column_transformer(
            (preprocessing.OrdinalEncoder(), ["fold"]),
            (function(np.log, np.exp), ["f"]),
            (function(np.log1p, np.expm1), ["w"]),
            (preprocessing.PowerTransformer("box-cox"), ["f"]),
        ).fit(WIDE.select(pl.col("fold", "w", "f").cast(pl.Float64)))
    return compose.make_column_transformer(
        (preprocessing.PowerTransformer(), ["fold"]),
        (preprocessing.QuantileTransformer(n_quantiles=4), ["w"]),
        (preprocessing.SplineTransformer(n_knots=3, degree=2), ["fold"]),
    ).fit(WIDE.select(pl.col("fold", "w").cast(pl.Float64)))


def fit(name):
    if name in CONVERTED:
        return ps.from_sklearn(estimator(name))
    if name == "lump_onehot":
        return ps.fit(TRAIN, g.scale.lump(min_count=1).scale.onehot())
    if name in ADDED:
        return ps.fit(WIDE, ADDED[name], remainder="drop" if name == "dropping" else "keep")
    exprs = [g.scale.onehot(), EXPRS[name][1]] if name == "onehot" else EXPRS[name]
    return ps.fit(TRAIN, exprs, unseen="global" if name == "robust" else "raise")


if __name__ == "__main__":
    folder = Path(__file__).parent / "saved" / f"v{VERSION}"
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        if not (path := folder / f"{name}.json").exists():
            fit(name).save(path)
