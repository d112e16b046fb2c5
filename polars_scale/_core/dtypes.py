"""Which dtypes a transform takes, and how it computes with them."""

import polars as pl

BOOLEAN, STRING = pl.Boolean(), pl.String()
FLOAT32, FLOAT64 = pl.Float32(), pl.Float64()
UINT8, UINT32, UINT64 = pl.UInt8(), pl.UInt32(), pl.UInt64()
INT64, INT128 = pl.Int64(), pl.Int128()

NANOSECONDS_PER_DAY = 86_400 * 10**9
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}

# Sets of classes, as the tests below run for every node and every column of a wide frame.
_FLOATS: dict[type[pl.DataType], float] = {
    pl.Float16: 2.0**-10,
    pl.Float32: 2.0**-23,
    pl.Float64: 2.0**-52,
}
_TEMPORAL = {pl.Date, pl.Datetime, pl.Duration, pl.Time}
_WHOLE = {pl.Int64, pl.UInt64, *_TEMPORAL}
_SHORT = {pl.Float32, pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32}
_EPSILONS: dict[type[pl.DataType], float] = {**_FLOATS, pl.Decimal: 2.0**-52}
_SHARED: dict[type[pl.DataType], pl.DataType] = {
    type(dtype): dtype for dtype in (FLOAT32, FLOAT64, INT64)
}


def schema_of(frame: pl.DataFrame) -> dict[str, pl.DataType]:
    """Return the schema with one object for each plain dtype, as `==` on dtypes is slow."""
    shared = dict(_SHARED)
    return {
        name: dtype if vars(dtype) else shared.setdefault(type(dtype), dtype)
        for name, dtype in zip(frame.columns, frame.dtypes, strict=True)
    }


def is_number(dtype: pl.DataType) -> bool:
    # A column built from None alone has the Null dtype: a number that is missing.
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null)


def is_float(dtype: pl.DataType) -> bool:
    return type(dtype) in _FLOATS


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Enum | pl.Categorical)


def is_temporal(dtype: pl.DataType) -> bool:
    return type(dtype) in _TEMPORAL


def is_vector(dtype: pl.DataType) -> bool:
    """Tell whether each value is an Array of numbers."""
    return isinstance(dtype, pl.Array) and dtype.size > 0 and is_number(item_dtype(dtype))


def width(dtype: pl.DataType) -> int:
    """Return how many items an Array has, or 0 for another dtype."""
    return dtype.size if isinstance(dtype, pl.Array) else 0


def item_dtype(dtype: pl.DataType) -> pl.DataType:
    """Return the dtype of an Array's items, or any other dtype itself."""
    inner = dtype.inner if isinstance(dtype, pl.Array) else dtype
    return inner() if isinstance(inner, type) else inner


def is_whole(dtype: pl.DataType) -> bool:
    """Tell whether values are 64-bit integers, whose digits Float64 cannot hold."""
    return type(dtype) in _WHOLE


def is_narrow_float(dtype: pl.DataType) -> bool:
    return type(dtype) is pl.Float32 or type(dtype) is pl.Float16


def is_short(dtype: pl.DataType) -> bool:
    """Tell whether values take fewer bytes than Float64, which holds them all exactly."""
    return type(dtype) in _SHORT


def epsilon(dtype: pl.DataType) -> float:
    """Return the gap from 1 to the next value that we compute with, or 0 for integers."""
    return _EPSILONS.get(type(dtype), 0.0)


def working_dtype(dtype: pl.DataType) -> pl.DataType:
    """Return the dtype in which values are ordered and subtracted."""
    if type(dtype) is pl.UInt64:
        return dtype
    return INT64 if is_whole(dtype) else FLOAT64


def numpy_name(dtype: pl.DataType) -> str:
    """Return NumPy's name for a Boolean, integer or float dtype."""
    return "bool" if type(dtype) is pl.Boolean else type(dtype).__name__.lower()


def bits(dtype: pl.DataType) -> int:
    """Return the width of an integer dtype."""
    return int(type(dtype).__name__.partition("Int")[2])


def integer_range(dtype: pl.DataType) -> tuple[int, int]:
    """Return the least and greatest value of an integer dtype, or of ticks as Int64."""
    dtype = INT64 if is_temporal(dtype) else dtype
    size = 1 << bits(dtype)
    return (-size // 2, size // 2 - 1) if dtype.is_signed_integer() else (0, size - 1)


def as_ticks(values: pl.Series) -> pl.Series:
    """Return times as counts of their unit, and other values as they are."""
    return values.to_physical() if is_temporal(values.dtype) else values


def float_output(*dtypes: pl.DataType) -> pl.DataType:
    return FLOAT32 if all(map(is_narrow_float, dtypes)) else FLOAT64


def tick(dtype: pl.DataType) -> int:
    """Return the nanoseconds in one physical unit of a temporal dtype."""
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return _NANOSECONDS[dtype.time_unit]
    return NANOSECONDS_PER_DAY if isinstance(dtype, pl.Date) else 1


def family(dtype: pl.DataType) -> str:
    """Name the set of dtypes whose values can be compared with this one's."""
    if is_number(dtype):
        return "number"
    if is_text(dtype):
        return "text"
    if isinstance(dtype, pl.Array):
        return f"{dtype.size} of {family(item_dtype(dtype))}"
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "instant"
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "wall time"
    return str(dtype.base_type())


def is_label(dtype: pl.DataType) -> bool:
    """Tell whether values can be group keys or categories."""
    return is_number(dtype) or is_text(dtype) or dtype.is_temporal()
