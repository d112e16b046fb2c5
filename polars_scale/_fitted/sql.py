"""`Fitted.to_sql`: which columns the query gives, and from which dtypes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.extras import require_extra
from polars_scale._formula.nodes import Input
from polars_scale._plan.formulas import Formulas
from polars_scale._plan.graph import inputs_behind, steps_behind
from polars_scale._plan.schema import check_inputs, check_overwrites, namer_of

if TYPE_CHECKING:
    from polars_scale._fitted.fitted import Fitted


def to_sql(
    fitted: Fitted,
    table: str | Sequence[str],
    dialect: str,
    schema: Mapping[str, pl.DataType] | None,
) -> str:
    require_extra("sqlglot", "sql", "to_sql")
    from polars_scale._engines.sql.dialects import DIALECTS
    from polars_scale._engines.sql.query import Star, select

    arguments.choice("dialect", dialect, DIALECTS)
    parts = _name_parts(table)
    if not isinstance(schema, Mapping | None):
        raise TypeError(f"`schema` must map the table's columns to dtypes, got {schema!r}")
    if schema is None:
        _check_no_fold(fitted)
    dtypes = pl.Schema(fitted._inputs if schema is None else schema)
    check_inputs(fitted._inputs, dtypes)
    formulas = Formulas(dtypes, fitted._unseen)
    outputs = {name: formulas.of(column) for name, column in fitted._outputs.items()}
    if fitted._remainder == "drop":
        return select(outputs, parts, DIALECTS[dialect])
    if schema is not None:
        check_overwrites(fitted._outputs, dtypes.__contains__)
    names = list(schema or fitted._columns or dtypes)
    # PostgreSQL's * cannot leave a column out, and SQLite's cannot pass through a subquery of ours.
    only_adds = outputs.keys().isdisjoint(names)
    if schema is None and (dialect == "duckdb" or (dialect == "postgres" and only_adds)):
        made_up = [name for name, column in fitted._outputs.items() if namer_of(name, column)]
        return select(outputs, parts, DIALECTS[dialect], Star(made_up))
    kept = {name: Input(name, dtypes.get(name, pl.Null())) for name in names}
    return select({**kept, **outputs}, parts, DIALECTS[dialect])


def _check_no_fold(fitted: Fitted) -> None:
    """Refuse to guess whether the table has a fold, without which a row would see its target."""
    steps = steps_behind(fitted._outputs.values())
    folds = inputs_behind(step.guides["fold"] for step in steps if "fold" in step.guides)
    if unknown := sorted(folds.keys() - fitted._inputs.keys()):
        raise ValueError(
            f"target_encode reads its fold from {unknown} if the table has that, so pass the "
            "table's columns as `schema`: with the fold for training rows, without it for new ones"
        )


def _name_parts(table: str | Sequence[str]) -> Sequence[str]:
    parts = table.split(".") if isinstance(table, str) else table
    message = (
        "`table` must be a name such as 'flights' or 'sales.flights', or a tuple of up to "
        f"3 parts, got {table!r}"
    )
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise TypeError(message)
    if not (0 < len(parts) <= 3 and all(parts)):
        raise ValueError(message)
    return parts
