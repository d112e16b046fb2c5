"""Between a table's columns and the values that we compute with.

Those are 64-bit numbers, Booleans and text. A temporal value is its count of ticks.
"""

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import INT64, STRING
from polars_scale._engines.sql.dialects import DUCKDB, POSTGRES, SQLITE, UnsupportedError
from polars_scale._engines.sql.fragments import Fragment, Writer
from polars_scale._engines.sql.integers import Integers

_MICROSECOND = 1_000


class Columns:
    """Reads input columns and writes output columns."""

    def __init__(self, writer: Writer, integers: Integers) -> None:
        self._writer, self._integers, self._dialect = writer, integers, writer.dialect

    def _check_held(self, dtype: pl.DataType) -> None:
        if self._dialect is SQLITE and (dtype.is_nested() or isinstance(dtype, pl.Duration)):
            raise UnsupportedError(
                f"a column of {dtype}", "SQLite has no such type, so use numbers"
            )

    def read(self, column: Fragment, dtype: pl.DataType, name: str) -> Fragment:
        """Convert a column, and fail on a value that the conversion would change."""
        self._check_held(dtype)
        writer, dialect = self._writer, self._dialect
        if dtype.is_nested() or isinstance(dtype, pl.Null):
            return column
        if dtypes.is_text(dtype):
            template = f"(CAST({{0}} AS TEXT) COLLATE {dialect.by_code_point})"
            return writer.write(template, column, dtype=dtype)
        bad: Fragment | None = None
        if dtypes.is_temporal(dtype):
            value, bad = self._ticks(column, dtype)
        else:
            value = writer.write(
                f"CAST({{0}} AS {dialect.working_type(dtype)})", column, dtype=dtype
            )
            if dtype.is_integer():
                bad = writer.test("({0} <> {1})", column, value)
            elif dialect is SQLITE:
                # It would read any text as 0.
                changed = (
                    "{0} NOT IN (0, 1)"
                    if isinstance(dtype, pl.Boolean)
                    else "{0} <> CAST({0} AS NUMERIC)"
                )
                bad = writer.test(f"({changed})", column)
        if bad is not None:
            before = f"column {name!r} has values that are not {dtype}, such as "
            writer.require(bad, before, column, "; give to_sql the table's schema")
        return value

    def _ticks(self, column: Fragment, dtype: pl.DataType) -> tuple[Fragment, Fragment | None]:
        writer, tick = self._writer, dtypes.tick(dtype)
        digits = 9 if tick < _MICROSECOND else 6
        tests = []
        if self._dialect is DUCKDB:
            count = writer.write(
                f"EPOCH_{'NS' if digits == 9 else 'US'}({{0}})", column, dtype=INT64
            )
        elif self._dialect is POSTGRES:
            template = f"CAST(EXTRACT(EPOCH FROM {{0}}) * {10**digits} AS BIGINT)"
            count = writer.write(template, column, dtype=INT64)
        else:
            count = self._parsed(column, dtype, digits)
            tests.append(writer.test("({0} IS NOT NULL AND {1} IS NULL)", column, count))
        if tick > _MICROSECOND:
            step = tick // _MICROSECOND
            tests.append(writer.test(f"({{0}} % {step} <> 0)", count))
            divided = f"({{0}} {'//' if self._dialect is DUCKDB else '/'} {step})"
            size = count.size._replace(most=count.size.most / step)
            count = writer.write(divided, count, dtype=INT64, size=size)
        return count, writer.folded("({})", " OR ", tests) if tests else None

    def _parsed(self, text: Fragment, dtype: pl.DataType, digits: int) -> Fragment:
        """Read ISO 8601 text. SQLite's own functions would round it to milliseconds."""
        write = self._writer.write
        if isinstance(dtype, pl.Time):
            text = write("('1970-01-01 ' || {0})", text, dtype=STRING)
        after = write(
            "CASE WHEN SUBSTR({0}, 20, 1) = '.' THEN SUBSTR({0}, 21) ELSE '' END",
            text,
            dtype=STRING,
        )
        zone = write("LTRIM({0}, '0123456789')", after, dtype=STRING)
        seconds = "UNIXEPOCH(CASE WHEN {1} = '' THEN {0} ELSE SUBSTR({0}, 1, 19) || {2} END)"
        fraction = (
            f"SUBSTR(SUBSTR({{1}}, 1, LENGTH({{1}}) - LENGTH({{2}})) || '000000000', 1, {digits})"
        )
        # A bare number would be taken for a Julian day.
        template = f"CASE WHEN {{0}} GLOB '????-*' THEN {seconds} * {10**digits} + {fraction} END"
        return write(template, text, after, zone, dtype=INT64)

    def written(self, value: Fragment, dtype: pl.DataType) -> Fragment:
        """Give values the database's type for their dtype."""
        self._check_held(dtype)
        dialect = self._dialect
        if dtypes.is_temporal(dtype):
            return self._temporal(value, dtype)
        if dtype.is_decimal() or isinstance(dtype, pl.Struct | pl.List):
            raise UnsupportedError(f"a result of {dtype}", "make it Float64 or String")
        if dialect is SQLITE or isinstance(dtype, pl.Null | pl.Float64):
            return value
        item = dtypes.item_dtype(dtype)
        name = dialect.integers.get(type(item), dialect.working_type(item))
        name = "REAL" if dtypes.is_narrow_float(item) else name
        brackets = "[]" if isinstance(dtype, pl.Array) else ""
        return self._writer.write(f"CAST({{0}} AS {name}{brackets})", value, dtype=dtype)

    def _temporal(self, ticks: Fragment, dtype: pl.DataType) -> Fragment:
        writer, tick = self._writer, dtypes.tick(dtype)
        is_instant = dtypes.family(dtype) == "instant"
        if self._dialect is SQLITE:
            return self._iso_text(ticks, dtype)
        if isinstance(dtype, pl.Date):
            return writer.write("(DATE '1970-01-01' + CAST({0} AS INTEGER))", ticks, dtype=dtype)
        if self._dialect is DUCKDB and dtype == pl.Datetime("ns"):
            return writer.write("MAKE_TIMESTAMP_NS({0})", ticks, dtype=dtype)
        if tick < _MICROSECOND:
            message = f"a {dtype} result is finer than the database's microseconds; round it"
            writer.require(writer.test("({0} % 1000 <> 0)", ticks), message)
            count = self._integers.floor_divide(ticks, writer.constant(_MICROSECOND, INT64), INT64)
        else:
            count = writer.write(
                f"(CAST({{0}} AS BIGINT) * {tick // _MICROSECOND})", ticks, dtype=INT64
            )
        template = "CAST({0} || ' microseconds' AS INTERVAL)"
        if self._dialect is DUCKDB:
            template = "TO_MICROSECONDS({0})"
        if isinstance(dtype, pl.Time):
            template = f"(TIME '00:00:00' + {template})"
        elif isinstance(dtype, pl.Datetime):
            template = f"(TIMESTAMP '1970-01-01' + {template})"
            template = f"({template} AT TIME ZONE 'UTC')" if is_instant else template
        return writer.write(template, count, dtype=dtype)

    def _iso_text(self, ticks: Fragment, dtype: pl.DataType) -> Fragment:
        writer = self._writer
        if isinstance(dtype, pl.Date):
            return writer.write("DATE({0} * 86400, 'unixepoch')", ticks, dtype=dtype)
        per_second = 10**9 // dtypes.tick(dtype)
        seconds = self._integers.floor_divide(ticks, writer.constant(per_second, INT64), INT64)
        function = "TIME" if isinstance(dtype, pl.Time) else "DATETIME"
        zone = "+00:00" if dtypes.family(dtype) == "instant" else ""
        pattern = f"'%s.%0{len(str(per_second)) - 1}d{zone}'"
        text = f"PRINTF({pattern}, {function}({{1}}, 'unixepoch'), {{0}} - {{1}} * {per_second})"
        return writer.write(
            f"CASE WHEN {{0}} IS NOT NULL THEN {text} END", ticks, seconds, dtype=dtype
        )
