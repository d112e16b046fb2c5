"""Tables of statistics and categories, and the ways of finding a row's entry in them."""

from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import INT64, UINT32
from polars_scale._engines.sql.dialects import POSTGRES, SQLITE, UnsupportedError, binary_parts
from polars_scale._engines.sql.fragments import Fragment, Join, Joined, Size, Writer, choice
from polars_scale._formula.nodes import Match, Rank

# Up to this many entries, a CASE is shorter to read than a join, and quicker.
_FEW = 12
_BRANCHES = 8


class Tables:
    """Writes look-ups, matches and ranks, and keeps the tables that they join."""

    def __init__(self, writer: Writer, prefix: str) -> None:
        self._writer, self._dialect, self._prefix = writer, writer.dialect, prefix
        self._columns: dict[str, list[pl.Series]] = {}
        """The columns of each table, after its row numbers."""
        self._entries: dict[Fragment, list[pl.Series]] = {}
        """The columns that are looked up at each index."""
        self._joins: dict[object, Join] = {}
        self._read: dict[tuple[Join, int], Fragment] = {}

    def _table(self, columns: list[pl.Series]) -> str:
        """Name a table, by the name of an equal one if there is such."""
        for name, others in self._columns.items():
            if len(columns) == len(others) and all(map(_is_same, columns, others)):
                return name
        self._columns[name := f"{self._prefix}table{len(self._columns)}"] = columns
        return name

    def _join(self, table: str, condition: str, keys: Sequence[Fragment]) -> Join:
        key = (table, condition, *keys)
        if key not in self._joins:
            self._joins[key] = Join(condition, tuple(keys), INT64, Size())
            self._joins[key].table = table
        return self._joins[key]

    def _column(self, join: Join, number: int, dtype: pl.DataType, size: Size) -> Fragment:
        return self._read.setdefault((join, number), Joined(f"v{number}", (join,), dtype, size))

    def _constants(self, values: pl.Series) -> list[str]:
        constant, dtype = self._dialect.constant, values.dtype
        if isinstance(dtype, pl.List):
            return [self._array(items) for items in values]
        plain = values.to_physical() if dtypes.is_temporal(dtype) else values
        return [constant(value, dtype) for value in plain.to_list()]

    def _array(self, values: pl.Series) -> str:
        items = ",".join(map(repr, values.to_list()))
        return f"'{{{items}}}'::{self._dialect.working_type(values.dtype)}[]"

    def _operands(self, values: pl.Series) -> list[str]:
        """Write constants for a template, in which a brace would mean an operand."""
        return [text.replace("{", "{{").replace("}", "}}") for text in self._constants(values)]

    def entry(self, table: pl.Series, index: Fragment) -> Fragment:
        """Look up by position. All the tables that an index reads become one, in one join."""
        dtype = table.dtype
        size = Size.of(table) if dtype.is_numeric() else Size.of_dtype(dtype)
        if len(table) <= _FEW:
            cases = "".join(f"WHEN {i} THEN {v} " for i, v in enumerate(self._operands(table)))
            if not cases:
                return self._writer.constant(None, dtype)
            return self._writer.write(f"CASE {{0}} {cases}END", index, dtype=dtype, size=size)
        columns = self._entries.setdefault(index, [])
        number = next((i for i, c in enumerate(columns) if _is_same(c, table)), len(columns))
        columns[number : number + 1] = [table]
        join = self._join("", f"{{j}}.v0 = {self._key('{0}')}", [index])
        return self._column(join, number + 1, dtype, size)

    def _key(self, key: str) -> str:
        # With the affinity of a cast, SQLite would scan the table in place of indexing it.
        return f"+{key}" if self._dialect is SQLITE else key

    def position(self, table: pl.DataFrame, keys: Sequence[Fragment]) -> Fragment:
        """Return the number of the row that equals the keys, or null. Null equals null."""
        columns = [self._comparable(column) for column in table]
        if not table.height:
            return self._writer.constant(None, INT64)
        size, slots = Size(1.0, table.height), [f"{{{i}}}" for i in range(len(keys))]
        if table.height <= _FEW:
            tests = [
                [
                    f"{slot} IS NULL" if is_null else f"{slot} = {value}"
                    for value, is_null in zip(self._operands(column), column.is_null(), strict=True)
                ]
                for slot, column in zip(slots, columns, strict=True)
            ]
            cases = [(" AND ".join(row), str(i)) for i, row in enumerate(zip(*tests, strict=True))]
            return self._writer.write(choice(cases, "NULL"), *keys, dtype=INT64, size=size)
        # PostgreSQL cannot hash IS NOT DISTINCT FROM, so a null is a flag and a stand-in.
        compared: list[tuple[str, pl.Series]] = []
        for slot, column in zip(slots, columns, strict=True):
            if not column.has_nulls():
                compared.append((slot, column))
                continue
            compared.append((f"({slot} IS NULL)", column.is_null()))
            if len(stand_in := column.drop_nulls().head(1)):
                filled = f"COALESCE({slot}, {self._operands(stand_in)[0]})"
                compared.append((filled, column.fill_null(stand_in)))
        condition = " AND ".join(
            f"{{j}}.v{i} = {self._key(key)}" for i, (key, _) in enumerate(compared, 1)
        )
        join = self._join(self._table([column for _, column in compared]), condition, keys)
        return self._column(join, 0, INT64, size)

    def _comparable(self, column: pl.Series) -> pl.Series:
        if not column.dtype.is_decimal():
            return column
        floats = column.cast(dtypes.FLOAT64)
        if not floats.cast(column.dtype, strict=False).equals(column):
            raise UnsupportedError(
                f"keys of {column.dtype} that Float64 cannot hold", "cast them to String"
            )
        return floats

    def match(self, node: Match, keys: Sequence[Fragment]) -> Fragment:
        position = self.position(node.table, keys)
        rows, missed = pl.Series(node.rows[:-1]), self._writer.constant(int(node.rows[-1]), UINT32)
        if not rows.equals(pl.int_range(len(rows), eager=True)):
            position = self.entry(rows, position)
        return self._writer.folded("COALESCE({})", ", ", [position, missed])

    def rank(self, node: Rank, x: Fragment, group: Fragment | None = None) -> Fragment:
        """Count thresholds. Only PostgreSQL meets groups here, as the others bisect by joins."""
        thresholds = pl.Series(node.thresholds)
        size = Size(1.0, len(thresholds))
        if self._dialect is not POSTGRES or (group is None and len(thresholds) <= _FEW):
            template = _decision(self._operands(thresholds))
            return self._writer.write(
                f"CASE WHEN {{0}} IS NOT NULL THEN {template} END", x, dtype=UINT32, size=size
            )
        lists = pl.Series([thresholds[start:end] for start, end in pairwise(node.offsets.tolist())])
        if group is None:
            edges = self._writer.write(self._array(thresholds), dtype=lists.dtype)
        else:
            edges = self.entry(lists, group)
        x = self._writer.cast(x, thresholds.dtype)
        return self._writer.write("WIDTH_BUCKET({0}, {1})", x, edges, dtype=UINT32, size=size)

    def definitions(self) -> dict[str, str]:
        """Return the query that gives each table's rows. No look-up may be written later."""
        for join in self._joins.values():
            join.table = join.table or self._table(self._entries[join.args[0]])
        return {name: self._rows(columns) for name, columns in self._columns.items()}

    def _rows(self, columns: list[pl.Series]) -> str:
        height = max(map(len, columns))
        cells: list[Sequence[object]] = [range(height)]
        selected = ["column1 AS v0"]
        for number, column in enumerate(columns, 1):
            column = column.clone().append(column.clear(height - len(column)))
            value = f"column{len(cells) + 1}"
            if self._dialect is SQLITE and dtypes.is_float(column.dtype):
                # SQLite takes quadratic time over expressions among VALUES.
                numbers = column.fill_nan(None).to_list()
                cells += zip(
                    *(("NULL", 0) if v is None else binary_parts(v) for v in numbers), strict=True
                )
                value = f"{value} * POWER(2, column{len(cells)})"
            else:
                texts = self._constants(column.drop_nulls())[::-1]
                cells.append(["NULL" if is_null else texts.pop() for is_null in column.is_null()])
                if self._dialect is not SQLITE:
                    value = f"CAST({value} AS {self._dialect.working_type(column.dtype)})"
            selected.append(f"{value} AS v{number}")
        rows = ",\n    ".join(f"({', '.join(map(str, row))})" for row in zip(*cells, strict=True))
        names = ", ".join(f"column{i + 1}" for i in range(len(cells)))
        alias = "" if self._dialect is SQLITE else f" AS v({names})"
        return f"SELECT {', '.join(selected)} FROM (VALUES\n    {rows}\n  ){alias}"


def _is_same(one: pl.Series, other: pl.Series) -> bool:
    return one is other or (len(one) == len(other) and one.equals(other, check_dtypes=True))


def _decision(thresholds: list[str], passed: int = 0) -> str:
    """Write a shallow tree of comparisons, which gives the count of thresholds at or below."""
    if not thresholds:
        return str(passed)
    step = len(thresholds) // _BRANCHES + 1
    starts = range(0, len(thresholds) + 1, step)
    *parts, last = (_decision(thresholds[i : i + step - 1], passed + i) for i in starts)
    tests = [f"{{0}} < {threshold}" for threshold in thresholds[step - 1 :: step]]
    return choice(zip(tests, parts, strict=True), last)
