"""The rows of a table of ours, in the form that each database reads in linear time.

Its column v0 numbers the rows from 0. The given columns are v1, v2 and so on, and null pads
the shorter ones.
"""

from collections.abc import Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.sql.dialects import DUCKDB, POSTGRES, Dialect, binary_parts

# SQLite's estimate of a longer VALUES overflows, and it then scans the table for every row.
_LONGEST_VALUES = 25_000


def constants(values: pl.Series, dialect: Dialect) -> list[str]:
    return [dialect.constant(value, values.dtype) for value in dtypes.as_ticks(values).to_list()]


def rows_of(columns: Sequence[pl.Series], dialect: Dialect) -> str:
    height = max(map(len, columns))
    padded = [pl.concat([column, column.clear(height - len(column))]) for column in columns]
    padded.insert(0, pl.int_range(height, eager=True))
    if dialect is DUCKDB:
        return _as_lists(padded)
    return _as_values(padded) if dialect is POSTGRES else _in_binary(padded, dialect)


def _as_lists(columns: list[pl.Series]) -> str:
    """Write each column as one list. DuckDB takes 25 µs to plan each row of a VALUES."""
    selected = [f"UNNEST(RANGE({len(columns[0])})) AS v0"]
    for number, column in enumerate(columns[1:], 1):
        if dtypes.is_text(column.dtype):
            items = f"[{', '.join(constants(column, DUCKDB))}]"
        else:
            texts = (
                "NULL" if value is None else repr(value)
                for value in dtypes.as_ticks(column).to_list()
            )
            items = f"'[{', '.join(texts)}]'::{DUCKDB.working_type(column.dtype)}[]"
        selected.append(f"UNNEST({items}) AS v{number}")
    return "SELECT\n    " + ",\n    ".join(selected)


def _as_values(columns: list[pl.Series]) -> str:
    names = ", ".join(f"v{number}" for number in range(len(columns)))
    rows = _rows([constants(column, POSTGRES) for column in columns])
    return f"SELECT * FROM {_values(rows)} AS v({names})"


def _in_binary(columns: list[pl.Series], dialect: Dialect) -> str:
    """Write a float as two integers. SQLite takes quadratic time over expressions in a VALUES."""
    cells: list[Sequence[object]] = []
    selected = []
    for number, column in enumerate(columns):
        value = f"column{len(cells) + 1}"
        if dtypes.is_float(column.dtype):
            floats = column.fill_nan(None).to_list()
            parts = [("NULL", 0) if x is None else binary_parts(x) for x in floats]
            cells += zip(*parts, strict=True)
            value += f" * POWER(2, column{len(cells)})"
        else:
            texts = zip(constants(column, dialect), column.is_null(), strict=True)
            cells.append(["NULL" if is_null else text for text, is_null in texts])
        selected.append(f"{value} AS v{number}")
    rows = _rows(cells)
    runs = [
        f"SELECT {', '.join(selected)} FROM {_values(rows[start : start + _LONGEST_VALUES])}"
        for start in range(0, len(rows), _LONGEST_VALUES)
    ]
    # The limit tells the planner how many rows there are.
    return " UNION ALL ".join(runs) + f" LIMIT {len(rows)}"


def _rows(cells: Sequence[Sequence[object]]) -> list[str]:
    return [f"({', '.join(map(str, row))})" for row in zip(*cells, strict=True)]


def _values(rows: list[str]) -> str:
    return "(VALUES\n    " + ",\n    ".join(rows) + "\n  )"
