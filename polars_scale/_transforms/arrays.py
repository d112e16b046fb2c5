"""Taking an Array apart into a column for each position, and putting it together again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._formula.functions import null
from polars_scale._formula.nodes import Call, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Role
from polars_scale._transforms.base import Transform, saved_as


@saved_as("item")
@dataclass(frozen=True)
class Item(Transform[Record, Record]):
    """One position of an Array of numbers."""

    is_continuous = is_inner = True

    position: int

    def __post_init__(self) -> None:
        self._settle(position=arguments.integer("position", self.position, 0))

    def check(self, field: Field) -> None:
        if not dtypes.is_vector(field.dtype) or self.position >= dtypes.width(field.dtype):
            raise self.wrong_dtype(field, f"an Array of over {self.position} numbers", "cast it")

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        (array,) = inputs
        return [Field(f"{array.name}[{self.position}]", dtypes.item_dtype(array.dtype))]

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        return [item(xs[0].raw, self.position)]


@saved_as("array")
@dataclass(frozen=True)
class Pack(Transform[Record, Record]):
    """An Array of all its inputs but the last, which is the Array that they came from."""

    reads_across = is_continuous = True

    def check(self, field: Field) -> None:
        if not dtypes.is_float(field.dtype) and not dtypes.is_vector(field.dtype):
            raise self.wrong_dtype(field, "floats", "cast it")

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        *items, array = inputs
        if len(items) != dtypes.width(array.dtype) or len({each.dtype for each in items}) != 1:
            raise ValueError(f"it needs one float for each position of column {array.name!r}")
        return [Field(array.name, pl.Array(items[0].dtype, len(items)))]

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        return [packed([x.raw for x in xs[:-1]], xs[-1].raw)]

    def spelt(self, inputs: Sequence[str], guides: Mapping[Role, str]) -> str:
        return inputs[0]


def item(array: Node, position: int) -> Node:
    return Call("item", (array,), dtypes.item_dtype(array.dtype), position)


def packed(items: Sequence[Node], original: Node) -> Node:
    """Return an Array of the items, which is null where the original is."""
    dtype = pl.Array(items[0].dtype, len(items))
    whole = Call("array", tuple(items), dtype)
    return Call("where", (original.test("is_null"), null(dtype), whole), dtype)
