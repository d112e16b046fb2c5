"""Steps that learn nothing, on a whole Array. Planning each position would take seconds."""

from collections.abc import Callable
from functools import partial

import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.polars.free import free_expression
from polars_scale._engines.polars.rows import normalized_arrays
from polars_scale._formula.aggregates import Native
from polars_scale._formula.nodes import Input, Node
from polars_scale._plan.graph import Column, Step
from polars_scale._plan.inline import inline_formulas
from polars_scale._transforms.products import NormalizeRows


class _OfArray(Native):
    """An Array that a function makes of each row's Array."""

    __slots__ = ("function",)

    def __init__(
        self, array: Node, function: Callable[[pl.Expr], pl.Expr], items: pl.DataType
    ) -> None:
        self.args, self.function = (array,), function
        self.dtype = pl.Array(items, dtypes.width(array.dtype))

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return self.function(args[0]).cast(self.dtype)


def on_whole_array(array: Node, name: str, step: Step) -> Node:
    """Return the Array after a step that stands for those of all its positions."""
    output = step.outputs[0].dtype
    if isinstance(step.transform, NormalizeRows):
        width = dtypes.width(array.dtype)
        return _OfArray(array, partial(normalized_arrays, step.transform, width), output)
    item = Input(0, dtypes.item_dtype(array.dtype))
    on_item = Step.of(step.transform, (Column(name, item.dtype, name),))
    (formula,) = inline_formulas(on_item, [item], {})
    body = free_expression(formula, {0: pl.element()}, elementwise=True)
    return _OfArray(array, lambda values: values.arr.eval(body), output)
