"""The fits behind tests/saved/. A released file is never rewritten: it must keep loading."""

import datetime as dt

import polars as pl
from ways import NAN

import polars_scale as ps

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


def fit(name):
    exprs = [g.scale.onehot(), EXPRS[name][1]] if name == "onehot" else EXPRS[name]
    return ps.fit(TRAIN, exprs, unseen="global" if name == "robust" else "raise")
