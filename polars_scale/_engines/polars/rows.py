"""`normalize_rows` inline, where every output must mention all the columns.

The full formula names its parts, which keeps Polars from sharing them among the outputs. So
ordinary rows divide by a bare norm, and the few others run the formula on the row as a list.
"""

import math
from collections.abc import Sequence

import polars as pl

from polars_scale._core.dtypes import FLOAT64
from polars_scale._engines.polars.expressions import Translator
from polars_scale._engines.polars.inline import list_body
from polars_scale._engines.polars.scopes import FlatScope
from polars_scale._formula.aggregates import Aggregate
from polars_scale._formula.functions import maximum
from polars_scale._formula.nodes import Call, Input, Known, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import NOTHING
from polars_scale._formula.rewrite import rewritten
from polars_scale._transforms.products import NormalizeRows

# Between this and its reciprocal, no square in a norm has overflowed or vanished.
_LEAST_NORM = 1e-140
_MOST_COLUMNS = 800
_ITEM = Operand(Field("", FLOAT64), Input(0, FLOAT64))


def normalized_rows(transform: NormalizeRows, values: Sequence[pl.Expr]) -> list[pl.Expr]:
    """Return each of these Float64 columns divided by the norm of its row."""
    if len(values) > _MOST_COLUMNS:
        raise ValueError(
            f"normalize_rows as expressions takes {_MOST_COLUMNS:,} columns, got {len(values):,}, "
            "as each output mentions them all; use ps.fit_transform, or put them in an Array"
        )
    nodes: list[Node] = [Input(i, FLOAT64) for i in range(len(values))]
    translator = Translator(FlatScope(), dict(enumerate(values)), elementwise=True)
    (norm,) = translator.translate([transform._norm(nodes)])
    is_extreme, divisor = _is_extreme(norm), norm.clip(_LEAST_NORM)
    careful = pl.concat_list(values).list.eval(_along_a_row(transform))
    return [
        pl.when(is_extreme & (value != 0))
        .then(careful.list.get(i, null_on_oob=True))
        .otherwise(value / divisor)
        for i, value in enumerate(values)
    ]


def normalized_arrays(transform: NormalizeRows, width: int, arrays: pl.Expr) -> pl.Expr:
    """Return each Array divided by its norm, as Float64."""
    wide = arrays.cast(pl.Array(pl.Float64, width))
    bare = _as_aggregates(transform._norm([_ITEM.raw]))
    norm = wide.arr.agg(pl.when(~pl.element().has_nulls()).then(bare).first())
    careful = wide.arr.eval(_along_a_row(transform), as_list=True).list.to_array(width)
    return pl.when(_is_extreme(norm)).then(careful).otherwise(wide / norm)


def _is_extreme(norm: pl.Expr) -> pl.Expr:
    # A missing norm is not between, and spreads to the whole row as it should.
    return norm.log().abs().is_between(-math.log(_LEAST_NORM), math.inf)


def _along_a_row(transform: NormalizeRows) -> pl.Expr:
    return _as_aggregates(*transform.compute([_ITEM], NOTHING))


def _as_aggregates(formula: Node) -> pl.Expr:
    """Return a formula of one column, with what it takes across columns as aggregates."""

    def along(node: Node) -> Node:
        if not isinstance(node, Call) or node.operation not in ("sum", "maximum"):
            return node
        (values,) = (arg for arg in node.args if not isinstance(arg, Known))
        if node.operation == "sum":
            return Aggregate("sum", values)
        return maximum(Aggregate("max", values), *node.args[1:])

    return list_body(rewritten([formula], along)[0], {0: pl.element()})
