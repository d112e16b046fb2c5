"""Each transform, beside the same job in its peers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from polars_ds.pipeline import transforms as pds
from scipy import special
from sklearn import preprocessing as sk
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import polars_scale as ps


@dataclass(frozen=True)
class Case:
    ours: Callable[[Any], pl.Expr]
    """Takes a selection of all the columns."""
    sklearn: Callable[[], Any] | None = None
    by_hand: Callable[[pl.Expr], Any] | None = None
    """The unguarded Polars expression, for one column."""
    numpy: Callable[[Any], Any] | None = None
    polars_ds: Callable[[pl.DataFrame], Any] | None = None
    """Fits, and returns expressions."""
    tolerance: float = 1e-5
    """The mean absolute difference allowed, for a peer that approximates."""
    prepare: Callable[[pl.Expr], pl.Expr] | None = None


def _bins(strategy: str) -> Callable[[], Any]:
    return lambda: sk.KBinsDiscretizer(
        10, encode="ordinal", strategy=strategy, subsample=None, quantile_method="linear"
    )


def _function(function: Callable[[Any], Any], inverse: Any = None) -> Callable[[], Any]:
    return lambda: sk.FunctionTransformer(function, inverse, check_inverse=False)


def _below_one(x: pl.Expr) -> pl.Expr:
    return x / (x + 1)


def _z(x: pl.Expr) -> pl.Expr:
    return (x - x.mean()) / x.std(ddof=0)


def _unit(x: pl.Expr) -> pl.Expr:
    return (x - x.min()) / (x.max() - x.min())


def _quantile(x: pl.Expr, level: float) -> pl.Expr:
    return x.quantile(level, "linear")


def _waves(x: pl.Expr) -> list[pl.Expr]:
    angle = x * (math.tau / 24)
    return [angle.sin().name.suffix("_sin"), angle.cos().name.suffix("_cos")]


def _scale(method: Any) -> Callable[[pl.DataFrame], Any]:
    return lambda frame: pds.scale(frame, frame.columns, method)


CASES = {
    "minmax": Case(
        lambda x: x.scale.minmax(),
        sk.MinMaxScaler,
        _unit,
        lambda a: (a - (low := a.min(0))) / (a.max(0) - low),
        _scale("min_max"),
    ),
    "zscore": Case(
        lambda x: x.scale.zscore(ddof=0),
        sk.StandardScaler,
        _z,
        lambda a: (a - a.mean(0)) / a.std(0),
        _scale("standard"),
    ),
    "center": Case(
        lambda x: x.scale.center(),
        lambda: sk.StandardScaler(with_std=False),
        lambda x: x - x.mean(),
    ),
    "maxabs": Case(
        lambda x: x.scale.maxabs(),
        sk.MaxAbsScaler,
        lambda x: x / x.abs().max(),
        polars_ds=_scale("abs_max"),
    ),
    "robust": Case(
        lambda x: x.scale.robust(),
        sk.RobustScaler,
        lambda x: (x - x.median()) / (_quantile(x, 0.75) - _quantile(x, 0.25)),
    ),
    "winsorize": Case(
        lambda x: x.scale.winsorize(),
        by_hand=lambda x: x.clip(_quantile(x, 0.01), _quantile(x, 0.99)),
        numpy=lambda a: a.clip(*np.quantile(a, [0.01, 0.99], axis=0)),
    ),
    "impute": Case(lambda x: x.scale.impute(), SimpleImputer, lambda x: x.fill_null(x.mean())),
    "bin uniform": Case(
        lambda x: x.scale.bin(10),
        _bins("uniform"),
        lambda x: x.bin_intervals(10, labels=False),
        tolerance=1e-3,
    ),
    "bin quantile": Case(
        lambda x: x.scale.bin(10, method="quantile"),
        _bins("quantile"),
        lambda x: x.bin_quantiles(10, labels=False),
        tolerance=1e-2,
    ),
    # scikit-learn stops short of the best split, so its bins differ.
    "bin kmeans": Case(lambda x: x.scale.bin(10, method="kmeans"), _bins("kmeans"), tolerance=2),
    "log": Case(lambda x: x.scale.log(), _function(np.log, np.exp), lambda x: x.log(), np.log),
    "log2": Case(lambda x: x.scale.log2(), _function(np.log2), lambda x: x.log(2)),
    "log10": Case(lambda x: x.scale.log10(), _function(np.log10), lambda x: x.log10()),
    "log1p": Case(
        lambda x: x.scale.log1p(), _function(np.log1p, np.expm1), lambda x: x.log1p(), np.log1p
    ),
    "symlog": Case(
        lambda x: x.scale.symlog(),
        _function(lambda a: np.sign(a) * np.log1p(abs(a))),
        lambda x: x.sign() * x.abs().log1p(),
    ),
    "exp": Case(
        lambda x: x.scale.exp(), _function(np.exp, np.log), lambda x: x.exp(), prepare=_below_one
    ),
    "expm1": Case(
        lambda x: x.scale.expm1(),
        _function(np.expm1, np.log1p),
        lambda x: x.exp() - 1,
        prepare=_below_one,
    ),
    "logit": Case(
        lambda x: x.scale.logit(),
        _function(special.logit),
        lambda x: (x / (1 - x)).log(),
        prepare=_below_one,
    ),
    "boxcox": Case(lambda x: x.scale.boxcox(ddof=0), lambda: sk.PowerTransformer("box-cox")),
    "yeojohnson": Case(lambda x: x.scale.yeojohnson(ddof=0), sk.PowerTransformer),
    # scikit-learn's default takes its quantiles from 10,000 rows, which is its fastest.
    "quantile": Case(lambda x: x.scale.quantile(), sk.QuantileTransformer, tolerance=0.01),
    "quantile normal": Case(
        lambda x: x.scale.quantile(output="normal"),
        lambda: sk.QuantileTransformer(output_distribution="normal"),
        tolerance=0.03,
    ),
    "onehot": Case(
        lambda x: x.scale.onehot(range(5)),
        lambda: sk.OneHotEncoder(categories=[range(5)] * 8, sparse_output=False, dtype=np.uint8),
        lambda x: [(x == i).cast(pl.UInt8).name.suffix(f"_{i}") for i in range(5)],
        prepare=lambda x: (x * 100).cast(pl.Int64) % 5,
    ),
    "poly": Case(
        lambda x: x.scale.poly(2), _function(np.square), lambda x: (x * x).name.suffix("^2")
    ),
    "polynomial": Case(ps.polynomial, lambda: sk.PolynomialFeatures(include_bias=False, order="F")),
    "interact": Case(lambda x: ps.interact(x, "x0"), _function(lambda a: a * a[:, :1])),
    "normalize_rows": Case(
        ps.normalize_rows, sk.Normalizer, lambda x: x / pl.sum_horizontal(pl.all() ** 2).sqrt()
    ),
    "cyclic": Case(lambda x: x.scale.cyclic(24), by_hand=_waves),
    "time_of_day": Case(
        lambda x: x.scale.time_of_day(),
        by_hand=lambda x: x.dt.hour(),
        prepare=lambda x: (x * 1e12).cast(pl.Int64).cast(pl.Datetime),
    ),
    "log1p, zscore, minmax": Case(
        lambda x: x.scale.log1p().scale.zscore().scale.minmax(),
        lambda: make_pipeline(
            sk.FunctionTransformer(np.log1p),
            sk.StandardScaler(copy=False),
            sk.MinMaxScaler(copy=False),
        ),
        lambda x: _unit(_z(x.log1p())),
    ),
}
