"""A few stages of temporary columns, and then the expressions that read them."""

from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from polars_scale._core.engine import collect
from polars_scale._core.scope import StageScope

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True)
class Query:
    scope: StageScope = field(default_factory=StageScope)
    exprs: list[pl.Expr] = field(default_factory=list)
    _attached: list[pl.Series] = field(default_factory=list)

    def attach(self, series: pl.Series) -> pl.Expr:
        """Add a finished column, which ties the query to the frame that it came from."""
        self._attached.append(series.alias(f"__polars_scale_kept_{len(self._attached)}"))
        return pl.col(self._attached[-1].name)

    def with_columns(self, frame: Frame) -> Frame:
        result = self._prepared(frame).with_columns(self.exprs)
        if temporary := self.scope.names + [series.name for series in self._attached]:
            result = result.drop(temporary)
        return collect(result, frame.height) if isinstance(frame, pl.DataFrame) else result

    def select(self, frame: pl.DataFrame | pl.LazyFrame) -> pl.LazyFrame:
        return self._prepared(frame).select(self.exprs)

    def select_in_memory(self, frame: pl.DataFrame) -> pl.DataFrame:
        # Without stages these are plain columns, which the streaming engine would split up.
        return collect(self.select(frame), frame.height if self.scope.stages else 0)

    def _prepared(self, frame: pl.DataFrame | pl.LazyFrame) -> pl.LazyFrame:
        result = (frame.with_columns(self._attached) if self._attached else frame).lazy()
        for stage in self.scope.stages:
            result = result.with_columns(stage)
        return result
