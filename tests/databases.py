"""Real databases to run queries on, with frames going in and rows coming out."""

import math
import os
import sqlite3

import duckdb
import polars as pl
import psycopg
import pytest

SERVER = "POLARS_SCALE_POSTGRES"
"""The environment variable that holds the URL of a PostgreSQL server."""


class Database:
    """A connection, on which tables are temporary."""

    def rows(self, query):
        """Return the names of a query's columns, and its rows."""
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()

    def held(self, frame):
        """Return a frame with only such values as this database can store."""
        return frame

    def plain(self, series):
        """Return a column's values as this database's driver gives them."""
        return series.to_list()


class DuckDB(Database):
    dialect, error = "duckdb", duckdb.Error

    def __init__(self):
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})

    def load(self, frame, table="t"):
        self.connection.register("frame", frame.to_arrow())
        name = _quoted(table)
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT * FROM frame")

    def rows(self, query):
        result = self.connection.sql(query)
        # Polars cannot import an interval, and `fetchall` needs pytz for an instant.
        has_interval = "INTERVAL" in map(str, result.types)
        return result.columns, result.fetchall() if has_interval else result.pl().rows()


class Postgres(Database):
    dialect, error = "postgres", psycopg.Error

    def __init__(self):
        self.connection = psycopg.connect(os.environ[SERVER], autocommit=True)

    def _type(self, dtype):
        if isinstance(dtype, pl.Array):
            return f"{self._type(dtype.inner)}[]"
        if isinstance(dtype, pl.Datetime):
            return "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
        if dtype.is_integer():
            return "NUMERIC" if dtype == pl.UInt64 else "BIGINT"
        names = {pl.Float64: "FLOAT8", pl.Float32: "REAL", pl.Duration: "INTERVAL"}
        names |= {pl.Boolean: "BOOLEAN", pl.Date: "DATE", pl.Time: "TIME", pl.Decimal: "NUMERIC"}
        return names.get(dtype.base_type(), "TEXT")

    def load(self, frame, table="t"):
        names = ", ".join(map(_quoted, frame.columns))
        columns = ", ".join(f"{_quoted(c)} {self._type(t)}" for c, t in frame.schema.items())
        # A view keeps the order. A table would put a short row in any page that has room.
        self.connection.execute(
            "DROP TABLE IF EXISTS pg_temp.stored CASCADE;"
            f"CREATE TEMP TABLE stored (place SERIAL, {columns});"
            f"CREATE TEMP VIEW {_quoted(table)} AS SELECT {names} FROM stored ORDER BY place"
        )
        with self.connection.cursor().copy(f"COPY stored ({names}) FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)

    def rows(self, query):
        # As text, a REAL would come back as the Float64 nearest to its shortest digits.
        cursor = self.connection.execute(query, binary=True)
        return [column.name for column in cursor.description], cursor.fetchall()


class SQLite(Database):
    dialect, error = "sqlite", sqlite3.Error

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def held(self, frame):
        return frame.fill_nan(None)

    def plain(self, series):
        if isinstance(series.dtype, pl.Datetime):
            digits = {"ms": 3, "us": 6, "ns": 9}[series.dtype.time_unit]
            zone = "%:z" if series.dtype.time_zone else ""
            series = series.dt.convert_time_zone("UTC") if zone else series
            series = series.dt.to_string(f"%Y-%m-%d %H:%M:%S%.{digits}f{zone}")
        elif series.dtype.is_temporal():
            series = series.dt.to_string("%H:%M:%S%.9f" if series.dtype == pl.Time else "%F")
        elif series.dtype.is_float() or series.dtype.is_decimal():
            series = series.cast(pl.Float64).fill_nan(None)
        return series.to_list()

    def load(self, frame, table="t"):
        name, marks = _quoted(table), ", ".join("?" * frame.width)
        self.connection.execute(f"DROP TABLE IF EXISTS {name}")
        self.connection.execute(f"CREATE TABLE {name} ({', '.join(map(_quoted, frame.columns))})")
        rows = zip(*map(self.plain, frame), strict=True)
        self.connection.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)


_NO_SERVER = pytest.mark.skip(f"PostgreSQL is not tested: set {SERVER} to the URL of a server")
DATABASES = [
    pytest.param(DuckDB, id="duckdb"),
    pytest.param(Postgres, id="postgres", marks=[] if os.environ.get(SERVER) else _NO_SERVER),
    pytest.param(SQLite, id="sqlite"),
]


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def assert_gives(database, query, expected, tolerance=0.0):
    """Check a query's names and values, in order. By default floats must be equal."""
    names, rows = database.rows(query)
    assert names == expected.columns
    assert len(rows) == expected.height
    wrong = {}
    for position, column in enumerate(expected):
        for number, (row, wanted) in enumerate(zip(rows, database.plain(column), strict=True)):
            if not _is_same(row[position], wanted, tolerance):
                wrong.setdefault(column.name, f"row {number}: {row[position]!r}, not {wanted!r}")
    assert not wrong, str(wrong)


def _is_same(found, wanted, tolerance):
    if isinstance(found, float) and isinstance(wanted, float):
        is_close = math.isclose(found, wanted, rel_tol=tolerance, abs_tol=tolerance)
        return is_close or (math.isnan(found) and math.isnan(wanted))
    return found == wanted
