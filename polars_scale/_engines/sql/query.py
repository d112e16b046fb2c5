"""The whole statement, from the formulas of the output columns."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from polars_scale._engines.sql.calls import Translator
from polars_scale._engines.sql.definitions import lowered
from polars_scale._engines.sql.dialects import DUCKDB, POSTGRES, SQLITE, Dialect, UnsupportedError
from polars_scale._engines.sql.fragments import LONGEST_RUN, Writer
from polars_scale._engines.sql.stages import Stage, Stages
from polars_scale._engines.sql.tables import Tables
from polars_scale._formula.nodes import Input, Node, in_order

# DuckDB refuses a statement that is nested 1,000 deep.
_MOST_STAGES = 900
# PostgreSQL's time to plan a chain grows with its cube, unless some links are materialised.
_LONGEST_CHAIN = 32


class Star(NamedTuple):
    """Asks for the outputs among all the table's columns, whatever those are.

    SQLite cannot do that, and PostgreSQL only for outputs that replace no column.
    """

    made_up: Collection[str]
    """The outputs that must not replace a column."""


def select(
    outputs: Mapping[str, Node], table: Sequence[str], dialect: Dialect, star: Star | None = None
) -> str:
    """Return one SELECT of the outputs, from the table whose name has these parts."""
    prefix = "_ps_"
    while any(name.lower().startswith(prefix) for name in (table[-1], *outputs)):
        prefix += "_"
    writer = Writer(dialect)
    tables = Tables(writer, prefix)
    translator = Translator(writer, tables)
    formulas = lowered(list(outputs.values()))
    nodes, added, results = in_order(formulas), set[Node](), []
    try:
        # The nodes come in the order of the outputs, so an error names the first that needs it.
        for name, formula in zip(outputs, formulas, strict=True):
            subject = f"column {name!r}"
            dialect.identifier(name)
            while formula not in added:
                added.add(node := next(nodes))
                translator.add(node)
            results.append(translator.output(formula))
        subject = "this fit"
        inputs = {str(node.key) for node in added if isinstance(node, Input)}
        _check_distinct(inputs, dialect)
        definitions = tables.definitions()
        layout = Stages(results, list(writer.checks), prefix)
        statement = Statement(dialect, prefix, definitions, layout)
        source = _table_name(table, dialect)
        if star and dialect is DUCKDB and (new := [name for name in outputs if name not in inputs]):
            source = _without(source, new, star.made_up)
        return statement.text(source, list(outputs), inputs if star else None)
    except UnsupportedError as error:
        raise ValueError(
            f"{subject} needs {error.what}, which to_sql cannot write for {dialect.name}; "
            f"{error.remedy}"
        ) from None


def _table_name(table: Sequence[str], dialect: Dialect) -> str:
    parts = zip(("this", "db", "catalog"), map(dialect.identifier, table[::-1]), strict=False)
    return exp.Table(**dict(parts)).sql(dialect.name)


def _without(source: str, outputs: Collection[str], made_up: Collection[str]) -> str:
    """Leave out the columns that outputs replace, should the table have any."""
    kept = f"name NOT IN ({', '.join(map(DUCKDB.text, outputs))})"
    if made_up:
        is_taken = f"name IN ({', '.join(map(DUCKDB.text, made_up))})"
        message = "'the fit makes a column ' || name || ', and the table has one; rename that'"
        kept = f"IF({is_taken}, CAST({message} AS BOOLEAN), {kept})"
    return f"(SELECT COLUMNS(lambda name: {kept}) FROM {source})"


def _check_distinct(inputs: Collection[str], dialect: Dialect) -> None:
    """Refuse names that DuckDB and SQLite would both find in one column."""
    seen: dict[bytes, str] = {}
    for name in sorted(inputs) if dialect is not POSTGRES else ():
        if (other := seen.setdefault(name.encode().lower(), name)) != name:
            what = f"the columns {other!r} and {name!r}"
            raise UnsupportedError(what, "their names differ only in case, so rename one")


class Statement:
    """Puts tables and stages together as common table expressions."""

    def __init__(
        self, dialect: Dialect, prefix: str, tables: dict[str, str], layout: Stages
    ) -> None:
        self._dialect, self._prefix, self._layout = dialect, prefix, layout
        if len(layout.stages) > _MOST_STAGES:
            remedy = f"the limit is {_MOST_STAGES}, so use fewer steps"
            raise UnsupportedError(f"{len(layout.stages):,} nested queries", remedy)
        joined = {table for stage in layout.stages for table, _, _ in stage.joins}
        hint = dialect.table_hint
        self._tables = [f"{t} AS {hint}(\n  {rows}\n)" for t, rows in tables.items() if t in joined]
        # Only SQLite's joins are sure to keep the rows in the order in which they were read.
        self._row = f"{prefix}row" if joined and dialect is not SQLITE else None

    def text(self, source: str, names: list[str], inputs: Collection[str] | None) -> str:
        """Write the statement. Given the `inputs`, it keeps all the table's other columns."""
        dialect, layout, parts, row = self._dialect, self._layout, list(self._tables), self._row
        origin, whole = f"{source} AS {layout.source}", f"{self._prefix}whole"
        star = [] if inputs is None else [f"{layout.source}.*"]
        for number, stage in enumerate(layout.stages[:-1]):
            columns = {row: row if number else "ROW_NUMBER() OVER ()"} if row else {}
            columns |= stage.columns
            if inputs is not None and dialect is POSTGRES:
                # It has no EXCLUDE, so the table's row travels as one value.
                columns[whole], star = whole if number else layout.source, []
            named = [text if text == to else f"{text} AS {to}" for to, text in columns.items()]
            selected = [*star, *named] or ["1"]
            query = self._select(selected, origin, stage)
            if dialect is SQLITE and layout.stages[number + 1].joins:
                # SQLite 3.40 expects fewer rows of each stage, and builds no index for one row.
                nulls = ", ".join(["NULL"] * len(selected))
                query += f"\n  UNION ALL SELECT {nulls} FROM {source} WHERE 0"
            origin = f"{self._prefix}stage{number}"
            is_stored = dialect is POSTGRES and not (number + 1) % _LONGEST_CHAIN
            hint = "MATERIALIZED " if is_stored else ""
            parts.append(f"{origin} AS {hint}(\n  {query}{dialect.fence}\n)")
            if whole in columns:
                star = [f"({whole}).*"]
            elif star:
                star = [f"{origin}.* EXCLUDE ({', '.join(columns)})" if columns else f"{origin}.*"]
        results = {
            name: f"{text} AS {dialect.quoted(name)}"
            for name, text in zip(names, layout.results, strict=True)
        }
        if replacing := [results.pop(name) for name in names if name in (inputs or ())]:
            star[0] += " REPLACE (\n      " + ",\n      ".join(replacing) + "\n    )"
        query = self._select([*star, *results.values()], origin, layout.stages[-1])
        query += f"\n  ORDER BY {row}" if row else ""
        return "WITH " + ",\n".join(parts) + f"\n{query}" if parts else query

    def _select(self, columns: list[str], origin: str, stage: Stage) -> str:
        limit = self._dialect.most_columns
        if limit and len(columns) > limit:
            remedy = f"the limit is {limit:,}, so split the fit"
            raise UnsupportedError(f"{len(columns):,} columns at once", remedy)
        lines = ["SELECT\n    " + ",\n    ".join(columns), f"FROM {origin}"]
        lines += [f"LEFT JOIN {table} AS {alias} ON {on}" for table, alias, on in stage.joins]
        if checks := stage.checks:
            runs = [checks[i : i + LONGEST_RUN] for i in range(0, len(checks), LONGEST_RUN)]
            total = " + ".join("(" + "\n    + ".join(run) + ")" for run in runs)
            # In a filter, a check runs even if nothing reads the column that it is for.
            # This form keeps PostgreSQL from expecting few rows, and so from nested loops.
            lines.append(f"WHERE {total} IS NOT NULL")
        return "\n  ".join(lines)
