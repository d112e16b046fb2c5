"""The imputer and the encoders, which take columns of any kind."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Integers
from polars_scale._core.dtypes import FLOAT64, UINT32
from polars_scale._from_sklearn.builder import (
    Builder,
    Feature,
    X,
    check_exact,
    check_precision,
    is_missing,
    refusal,
)
from polars_scale._from_sklearn.steps import StrictEncoder
from polars_scale._plan.graph import Column
from polars_scale._transforms.encode import OneHot, Ordinal
from polars_scale._transforms.repair import Impute


def _is_gap(value: object) -> bool:
    # pandas' NA has no truth value, even when compared with itself.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def imputer(b: Builder, estimator: BaseEstimator, features: Sequence[Feature]) -> Iterator[Feature]:
    marker, flags = _plain(estimator.missing_values), []
    flagged = set(estimator.indicator_.features_.tolist()) if estimator.add_indicator else set()
    for i, (feature, fill) in enumerate(zip(features, estimator.statistics_, strict=True)):
        is_empty = _is_gap(fill)
        if is_empty and (fill is None or estimator.keep_empty_features):
            what = f"which fills column {feature.name!r} with {fill}"
            raise refusal(estimator, what, "fit it with missing_values=None, or a fill_value")
        if is_empty and i not in flagged:
            continue
        if not is_empty:
            kind = getattr(estimator, "_fill_dtype", estimator.statistics_.dtype)
            fill = _plain(np.array([fill]).astype(kind)[0])
        dtype = FLOAT64 if isinstance(fill, int | float) else pl.Series([fill]).dtype
        if is_empty:
            dtype = b.typed(feature.column, FLOAT64).dtype
        column = b.entered(estimator, feature, dtype)
        gap, has_marker = is_missing(column), not _is_gap(marker)
        if has_marker:
            check_exact(estimator, feature)
            is_alike = dtypes.family(pl.Series([marker]).dtype) == dtypes.family(dtype)
            gap = X.eq_missing(pl.lit(marker)) if is_alike else pl.lit(False)
        if i in flagged:
            flag = b.computed(gap.cast(dtypes.UINT8), column)
            flags.append(Feature(flag, None, feature.is_sparse, is_filled=True))
        if is_empty:
            continue
        if isinstance(fill, int | float) and np.isfinite(fill) and not has_marker:
            column = b.one(Impute(float(fill)), column)
        else:
            column = b.computed(pl.when(gap).then(pl.lit(fill)).otherwise(X), column)
        yield feature.became(column)._replace(is_filled=feature.is_filled or not has_marker)
    yield from flags


class _Codes:
    """One column of an encoder, as positions among the categories that are not missing."""

    def __init__(self, b: Builder, encoder: BaseEstimator, feature: Feature, index: int) -> None:
        check_exact(encoder, feature)
        self._builder, self._categories = b, encoder.categories_[index]
        self._is_gap = np.array([_is_gap(category) for category in self._categories], bool)
        rare = encoder.infrequent_categories_[index] if encoder._infrequent_enabled else None
        self.is_rare = np.zeros(len(self._categories), bool)
        if rare is not None:
            self.is_rare[encoder._infrequent_indices[index]] = True
        where = f"on column {feature.name!r}"
        if self._is_gap.sum() > 1:
            what = f"{where}, which has both None and NaN as categories"
            raise refusal(encoder, what, "make them one, and fit again")
        if feature.is_filled and any(category is None for category in self._categories):
            what = f"{where}, whose None the imputer before it did not take as missing"
            raise refusal(encoder, what, "fit again with SimpleImputer(missing_values=None)")
        labels = self._labels(encoder, where)
        dtype = labels.dtype
        if dtype.is_float():
            check_precision(encoder, feature, labels.to_numpy())
            dtype = FLOAT64
        if labels.is_empty():
            dtype = b.typed(feature.column, FLOAT64).dtype
        self._values = b.entered(encoder, feature, dtype)
        is_long = dtype.is_integer() and (labels.cast(FLOAT64).abs() >= 2**53).any()
        if is_long and self._values.dtype.is_float():
            what = f"{where}, whose integers an earlier step rounds to Float64"
            raise refusal(encoder, what, "cast them to text, and fit again")
        is_strict = getattr(encoder, "handle_unknown", None) == "error"
        kind = StrictEncoder if is_strict else Ordinal
        self._ordinal = kind(labels.to_list(), is_strict) if len(labels) else None

    def _labels(self, encoder: BaseEstimator, where: str) -> pl.Series:
        present = self._categories[~self._is_gap]
        if present.dtype.kind not in "mM":
            present = [_plain(category) for category in present]
            if len({float if type(c) is int else type(c) for c in present}) > 1:
                what = f"{where}, whose categories are of several types"
                raise refusal(encoder, what, "cast them to one, and fit again")
        labels = pl.Series(present, strict=False)
        is_fine = labels.dtype.is_temporal() and not pl.Series(labels.to_list()).equals(labels)
        if is_fine or not dtypes.is_label(labels.dtype):
            what = f"{where}, whose categories are {labels.dtype}"
            raise refusal(encoder, what, "cast them to text, and fit again")
        return labels

    def grouped(self, left_out: Array | None = None) -> Integers:
        """Number the categories in order, with one last number for all the rare ones."""
        is_own = ~self.is_rare if left_out is None else ~self.is_rare & ~left_out
        return np.where(is_own, np.cumsum(is_own) - 1, is_own.sum())

    def mapped(self, table: Array, unknown: float | None, dtype: pl.DataType) -> Column:
        """Give each category its entry of `table`, and all other values `unknown`."""
        b, values, entries = self._builder, self._values, table[~self._is_gap]
        missing = table[self._is_gap].item() if self._is_gap.any() else unknown
        columns, found = [values], pl.lit(unknown, dtype)
        if self._ordinal is not None:
            columns.append(b.one(self._ordinal, values))
            positions = np.arange(len(entries), dtype=np.uint32)
            if np.array_equal(entries, positions):
                if all(_is_gap(value) for value in (missing, unknown)):
                    return columns[1]
                found = pl.col("1").cast(dtype).fill_null(found)
            else:
                old, new = pl.Series(positions), pl.Series(entries).cast(dtype)
                found = pl.col("1").replace_strict(old, new, default=found, return_dtype=dtype)
        result = pl.when(is_missing(values)).then(pl.lit(missing, dtype)).otherwise(found)
        return b.computed(result, *columns)


def onehot(b: Builder, encoder: BaseEstimator, features: Sequence[Feature]) -> Iterator[Feature]:
    for i, feature in enumerate(features):
        codes = _Codes(b, encoder, feature, i)
        table = codes.grouped()
        count = int(table.max()) + 1
        # A code past the last one gives a row of zeros.
        unknown = None if encoder.handle_unknown == "error" else count
        if encoder.handle_unknown in ("infrequent_if_exist", "warn") and codes.is_rare.any():
            unknown = count - 1
        drop = None if encoder.drop_idx_ is None else encoder.drop_idx_[i]
        code = codes.mapped(table, unknown, UINT32)
        for number, column in enumerate(b.step(OneHot(range(count), False, False), [code])):
            if drop is None or number != table[drop]:
                yield Feature(column, is_sparse=encoder.sparse_output)


def ordinal(b: Builder, encoder: BaseEstimator, features: Sequence[Feature]) -> Iterator[Feature]:
    unknown = None if encoder.handle_unknown == "error" else float(encoder.unknown_value)
    for i, feature in enumerate(features):
        codes = _Codes(b, encoder, feature, i)
        # To this encoder None is an ordinary category, and only NaN is missing.
        is_nan = np.arange(len(encoder.categories_[i])) == encoder._missing_indices.get(i, -1)
        table = codes.grouped(is_nan).astype(encoder.dtype).astype(float)
        table[is_nan] = encoder.encoded_missing_value
        yield Feature(codes.mapped(table, unknown, FLOAT64))


def target(b: Builder, encoder: BaseEstimator, features: Sequence[Feature]) -> Iterator[Feature]:
    means = np.atleast_1d(encoder.target_mean_).tolist()
    for i, feature in enumerate(features):
        codes = _Codes(b, encoder, feature, i)
        for table, mean in zip(encoder.encodings_[i * len(means) :], means, strict=False):
            yield Feature(codes.mapped(np.asarray(table), mean, FLOAT64))
