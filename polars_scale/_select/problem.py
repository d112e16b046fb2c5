"""The target and features of a selection, checked before any row is read."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from numbers import Integral

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._plan.graph import Column
from polars_scale._plan.recipe import as_exprs
from polars_scale._plan.schema import expand, raise_problems
from polars_scale._scan.parts import Data, Parts
from polars_scale._scan.passes import Reader
from polars_scale._scan.tasks import ask
from polars_scale._statistics.comoments import TargetKind
from polars_scale._statistics.counts import FEW_VALUES, ValueCounts

type Features = str | pl.Expr | Iterable[str | pl.Expr] | None

# With fewer rows than this for each of its values, an integer target is a quantity.
_ROWS_PER_CLASS = 10


def are_classes(values: int, rows: int) -> bool:
    """Tell whether an integer target with so many distinct values and rows is classes."""
    return values <= FEW_VALUES and rows >= _ROWS_PER_CLASS * values


class Problem:
    """The columns to choose among, the one to explain, and the reader of their rows."""

    def __init__(
        self,
        frame: Data,
        target: str,
        features: Features,
        executor: Executor | None,
        *,
        progress: bool,
        takes_text: bool = False,
    ) -> None:
        if not isinstance(target, str):
            raise TypeError(f"`target` must be the name of a column, got {type(target).__name__}")
        parts = Parts(frame, executor)
        self.reader, self.progress = Reader(parts, progress=progress), progress
        schema = parts.schema
        if target not in schema:
            raise pl.exceptions.ColumnNotFoundError(
                f"the target {target!r} is not among the columns {schema.names()[:20]}"
            )
        if not dtypes.is_label(schema[target]):
            raise TypeError(
                f"the target {target!r} is {schema[target]}; it must be numbers or classes"
            )

        def suits(dtype: pl.DataType) -> bool:
            return dtypes.is_number(dtype) or (takes_text and dtypes.is_text(dtype))

        if features is None:
            names = [name for name, dtype in schema.items() if name != target and suits(dtype)]
        else:
            names = _selected(features, schema)
        if target in names:
            raise ValueError(f"the target {target!r} is among the features; leave it out")
        if not names:
            raise ValueError(
                f"there is no feature to score among the columns {schema.names()[:20]}"
            )
        raise_problems(
            [name for name in names if name not in schema],
            [
                f"feature {name!r} is {schema[name]}; use .scale.onehot(), or leave it out"
                for name in names
                if name in schema and not (suits(schema[name]) or schema[name].is_temporal())
            ],
        )
        self.names = sorted(names, key={name: i for i, name in enumerate(schema)}.__getitem__)
        self.target, *self.features = (Column(n, schema[n], n) for n in [target, *self.names])

    @property
    def target_kind(self) -> TargetKind:
        dtype = self.target.dtype
        if dtypes.is_text(dtype) or isinstance(dtype, pl.Boolean):
            return "classes"
        return "integers" if dtype.is_integer() else "quantity"

    def has_classes(self) -> bool:
        """Tell whether the target is classes. For integers that takes a read of the column."""
        if self.target_kind != "integers":
            return self.target_kind == "classes"
        counts = self.reader.run(ask(ValueCounts(FEW_VALUES), [self.target]))
        return counts is not None and are_classes(counts.height, int(counts["count"].sum()))

    def checked_keep(self, keep: float) -> int:
        """Return how many features to keep, given that or their share."""
        if isinstance(keep, Integral):
            return arguments.integer("keep", keep, 1, len(self.names))
        share = arguments.number("keep", keep)
        if not 0 < share <= 1:
            raise ValueError(
                f"`keep` must be an integer, or a share above 0 and at most 1, got {keep!r}"
            )
        # Without the rounding, 0.29 of 100 features would be 28.
        return max(math.floor(round(share * len(self.names), 9)), 1)

    def require_variety(self, varies: object) -> None:
        if not varies:
            raise ValueError(
                f"the target {self.target.name!r} is constant or missing throughout, "
                "so no feature can explain it"
            )


def _selected(features: Features, schema: pl.Schema) -> list[str]:
    blank, names = schema.to_frame().lazy, {}
    for expr in as_exprs([features]):
        if not expr.meta.is_column_selection():
            raise TypeError(f"`features` must be column names or selectors, got {expr}")
        names.update(dict(expand(expr, blank)))
    return list(names)
