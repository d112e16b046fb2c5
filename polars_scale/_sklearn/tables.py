"""Frames of Polars and pandas, and arrays, on their way into a fit and out again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from polars_scale._core.arrays import Array
from polars_scale._engines.polars.unstable import frame_of, series_of
from polars_scale._scan.passes import columns_of

if TYPE_CHECKING:
    import pandas as pd

type Input = pl.DataFrame | pl.LazyFrame | pd.DataFrame | ArrayLike
type Output = pl.DataFrame | pd.DataFrame | NDArray[np.generic]
type Kind = Literal["polars", "pandas", "numpy"]

_FLOATS = {pl.Float32, pl.Float64}
_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}


@dataclass(frozen=True)
class Table:
    """What scikit-learn calls `X`. Columns of pandas are converted only when they are read."""

    data: pl.DataFrame | pl.LazyFrame | pd.DataFrame
    kind: Kind
    names: list[str]
    """The name of each column of `data`, whatever it is called there."""
    has_names: bool
    """Whether the names are the user's, rather than `x0`, `x1` and so on."""

    @classmethod
    def of(cls, given: Input) -> Table:
        if isinstance(given, pl.DataFrame):
            return cls(given, "polars", given.columns, has_names=True)
        if isinstance(given, pl.LazyFrame):
            return cls(given, "polars", given.collect_schema().names(), has_names=True)
        if hasattr(given, "iloc") and hasattr(given, "columns"):
            labels = list(given.columns)
            if not any(isinstance(label, str) for label in labels):
                return cls(given, "pandas", _numbered(len(labels)), has_names=False)
            if len({label for label in labels if isinstance(label, str)}) < len(labels):
                raise ValueError(
                    f"the columns of `X` need different names, all text, got {labels[:20]}"
                )
            return cls(given, "pandas", labels, has_names=True)
        frame = _from_array(given)
        return cls(frame, "numpy", frame.columns, has_names=False)

    def renamed(self, names: list[str]) -> Table:
        return replace(self, names=names)

    def read(self, names: Iterable[str]) -> pl.DataFrame | pl.LazyFrame:
        """Return these columns in Polars."""
        places = {name: i for i, name in enumerate(self.names)}
        data = self.data
        if isinstance(data, pl.LazyFrame):
            return data.select(pl.nth(places[name]).alias(name) for name in names)
        names = list(names)
        if isinstance(data, pl.DataFrame):
            if names == self.names == data.columns:
                return data
            return frame_of([data.to_series(places[name]).alias(name) for name in names])
        return _read_pandas(data, {name: places[name] for name in names})

    def collect(self, names: Iterable[str]) -> pl.DataFrame:
        frame = self.read(names)
        return frame.collect() if isinstance(frame, pl.LazyFrame) else frame

    def collected(self) -> Table:
        """Run a lazy frame, so that reading it twice gives the same rows."""
        data = self.data
        return replace(self, data=data.collect()) if isinstance(data, pl.LazyFrame) else self

    def with_columns(
        self, written: dict[str, pl.Series], names: Sequence[str], kind: Kind
    ) -> Output:
        """Return the columns `names`: those that are `written`, and the rest as they were given."""
        if kind == self.kind == "pandas":
            return self._in_pandas(written, names)
        columns = columns_of(self.collect(name for name in names if name not in written)) | written
        if kind == "pandas":
            return self._in_pandas(columns, names)
        frame = frame_of([columns[name] for name in names])
        return frame if kind == "polars" else _to_array(frame)

    def _in_pandas(self, written: dict[str, pl.Series], names: Sequence[str]) -> pd.DataFrame:
        import pandas as pd

        # pandas is slow for each column, so the numbers of one dtype go as one block.
        blocks: dict[type[pl.DataType], list[pl.Series]] = {}
        others = {}
        for column in (written[name] for name in names if name in written):
            kind = type(column.dtype)
            if kind in _FLOATS or (kind in _INTEGERS and not column.has_nulls()):
                blocks.setdefault(kind, []).append(column)
            else:
                others[column.name] = _to_pandas(column)
        pieces = [pd.DataFrame(others)] if others else []
        for frame in map(frame_of, blocks.values()):
            values = frame.to_numpy(writable=True)
            pieces.append(pd.DataFrame(values, columns=frame.columns, copy=False))
        if not isinstance(self.data, pd.DataFrame):
            return pd.concat(pieces, axis=1)[list(names)]
        # Columns are lined up by their index, and the user's may have repeats.
        given = self.data.reset_index(drop=True).set_axis(self.names, axis=1)
        pieces.append(given[[name for name in names if name not in written]])
        return pd.concat(pieces, axis=1)[list(names)].set_axis(self.data.index)


def column_of(values: ArrayLike, argument: str, height: int) -> pl.Series:
    """Convert one value for each row, such as `y`."""
    if isinstance(values, pl.Series):
        values = values.to_frame()
    elif hasattr(values, "to_frame"):
        values = values.to_frame("values")
    elif not hasattr(values, "columns") and np.asarray(values).ndim < 2:
        values = np.asarray(values).reshape(-1, 1)
    table = Table.of(values)
    frame = table.collect(table.names)
    if frame.shape != (height, 1):
        raise ValueError(
            f"`{argument}` must have one value for each of the {height:,} rows of `X`, "
            f"got the shape {frame.shape}"
        )
    return frame.to_series()


def _numbered(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def _from_array(given: Input) -> pl.DataFrame:
    array = check_array(given, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind == "U":
        # NumPy makes text of the numbers in a list that has both.
        array = np.asarray(given, dtype=object)
    names = _numbered(array.shape[1])
    if array.dtype == object:
        return pl.DataFrame(dict(zip(names, map(_from_values, array.T), strict=True)))
    return frame_of(list(map(series_of, names, _transposed(array), strict=True)))


def _transposed(table: Array) -> Array:
    """Copy each column into a row, so that a later change by the user cannot show in a result."""
    return np.array(table.T, table.dtype.newbyteorder("="), order="C")


def _from_values(values: NDArray[np.object_] | pd.Series) -> pl.Series:
    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except pa.ArrowException, OverflowError:
        # The values share no dtype. They can pass through, and any step refuses them by name.
        return pl.Series(list(values), dtype=pl.Object)


def _read_pandas(data: pd.DataFrame, places: dict[str, int]) -> pl.DataFrame:
    """Convert the columns at these places, and those of one NumPy dtype as one block."""
    dtypes, columns = list(data.dtypes), {}
    blocks: dict[object, list[str]] = {}
    for name, place in places.items():
        if isinstance(dtype := dtypes[place], np.dtype) and dtype.kind in "biuf":
            blocks.setdefault(dtype, []).append(name)
        else:
            columns[name] = _from_pandas(data.iloc[:, place]).alias(name)
    for names in blocks.values():
        block = _transposed(data.iloc[:, [places[name] for name in names]].to_numpy())
        have_nan = np.asarray(np.isnan(block).any(axis=1))
        for name, values, has_nan in zip(names, block, have_nan, strict=True):
            columns[name] = (
                pl.Series(name, values, nan_to_null=True) if has_nan else series_of(name, values)
            )
    return frame_of([columns[name] for name in places])


def _from_pandas(column: pd.Series) -> pl.Series:
    return _from_values(column.sparse.to_dense() if hasattr(column, "sparse") else column)


def _to_pandas(column: pl.Series) -> pd.Series:
    if column.dtype in (pl.Int64, pl.UInt64) and column.has_nulls():
        # By default these become floats, which lose digits.
        return column.to_pandas(use_pyarrow_extension_array=True).astype(str(column.dtype))
    return column.to_pandas()


def _to_array(frame: pl.DataFrame) -> NDArray[np.generic]:
    if all(dtype.is_numeric() for dtype in frame.dtypes) or len(set(frame.dtypes)) == 1:
        return frame.to_numpy(writable=True)
    return np.column_stack([np.fromiter(column, object, frame.height) for column in frame])
