"""Tables of statistics and categories, and the ways of finding a row's entry in them."""

from collections.abc import Hashable, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import INT64, UINT32
from polars_scale._engines.sql.dialects import SQLITE, UnsupportedError
from polars_scale._engines.sql.fragments import Fragment, Join, Joined, Size, Writer, choice
from polars_scale._engines.sql.rows import constants, rows_of
from polars_scale._formula.nodes import Match

# Up to this many entries, a CASE is shorter to read than a join, and quicker.
_FEW = 12
# SQLite needs two of its 2,000 columns for each column of floats.
_WIDEST = 900


class Tables:
    """Writes look-ups and matches, and keeps the tables that they join."""

    def __init__(self, writer: Writer, prefix: str) -> None:
        self._writer, self._dialect, self._prefix = writer, writer.dialect, prefix
        self._tables: dict[Hashable, tuple[str, list[pl.Series]]] = {}
        self._joins: dict[Fragment, Join] = {}
        """The latest join for each index."""
        self._looked_up: dict[Join, list[pl.Series]] = {}
        self._columns: dict[Hashable, Fragment] = {}

    def _table(self, columns: list[pl.Series]) -> str:
        """Name a table, by the name of an equal one if there is such."""
        name = f"{self._prefix}table{len(self._tables)}"
        return self._tables.setdefault(tuple(map(_fingerprint, columns)), (name, columns))[0]

    def _operands(self, values: pl.Series) -> list[str]:
        """Write constants for a template, in which a brace would mean an operand."""
        texts = constants(values, self._dialect)
        return [text.replace("{", "{{").replace("}", "}}") for text in texts]

    def entry(self, table: pl.Series, index: Fragment) -> Fragment:
        """Look up by position. All the tables that an index reads become one, in one join."""
        dtype = table.dtype
        size = Size.of(table) if dtype.is_numeric() else Size.of_dtype(dtype)
        if table.is_empty():
            return self._writer.constant(None, dtype)
        if len(table) <= _FEW:
            cases = "".join(f"WHEN {i} THEN {v} " for i, v in enumerate(self._operands(table)))
            return self._writer.write(f"CASE {{0}} {cases}END", index, dtype=dtype, size=size)
        if (key := (index, _fingerprint(table))) not in self._columns:
            join = self._joins.get(index)
            if join is None or len(self._looked_up[join]) == _WIDEST:
                condition = f"{{j}}.v0 = {self._key('{0}')}"
                join = self._joins[index] = Join(condition, (index,), INT64, Size())
            (columns := self._looked_up.setdefault(join, [])).append(table)
            self._columns[key] = Joined(f"v{len(columns)}", (join,), dtype, size)
        return self._columns[key]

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
            if len(stand_in := column.drop_nulls().sort().head(1)):
                filled = f"COALESCE({slot}, {self._operands(stand_in)[0]})"
                compared.append((filled, column.fill_null(stand_in)))
        condition = " AND ".join(
            f"{{j}}.v{i} = {self._key(key)}" for i, (key, _) in enumerate(compared, 1)
        )
        join = Join(condition, tuple(keys), INT64, Size())
        join.table = self._table([column for _, column in compared])
        found = Joined("v0", (join,), INT64, size)
        return self._columns.setdefault((join.table, condition, *keys), found)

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
        return self._writer.coalesce(position, missed)

    def definitions(self) -> dict[str, str]:
        """Return the query that gives each table's rows. No look-up may be written later."""
        for join, columns in self._looked_up.items():
            join.table = self._table(columns)
        return {name: rows_of(columns, self._dialect) for name, columns in self._tables.values()}


def _fingerprint(column: pl.Series) -> Hashable:
    return column.dtype, column.hash().to_numpy().tobytes()
