"""`Series.scale`, which fits and transforms at once."""

import re

import polars as pl

from polars_scale._core.errors import DataError
from polars_scale._fitted.api import fit_transform
from polars_scale._namespace import ScaleMethods
from polars_scale._namespace.base import Guide
from polars_scale._namespace.expr import ExprScale
from polars_scale._transforms.base import AnyTransform
from polars_scale._transforms.windows import Moving


class SeriesScale(ScaleMethods[pl.Series, pl.DataFrame]):
    """`Series.scale`. Methods with several outputs return a DataFrame."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def _one(self, transform: AnyTransform, **guides: Guide) -> pl.Series:
        return self._many(transform, **guides).to_series()

    def _many(self, transform: AnyTransform, **guides: Guide) -> pl.DataFrame:
        for role, guide in guides.items():
            if isinstance(guide, str):
                raise TypeError(f"beside a Series, `{role}` must be a Series too, got {guide!r}")
        given = {
            role: guide.alias(f"{self._series.name} {role}")
            for role, guide in guides.items()
            if isinstance(guide, pl.Series)
        }
        named = {role: pl.nth(i + 1) for i, role in enumerate(given)}
        expr = ExprScale(pl.first())._many(transform, **guides | named)
        frame = pl.DataFrame([self._series, *given.values()]) if given else self._series.to_frame()
        if isinstance(transform, Moving):
            return _inline(frame, expr)
        return fit_transform(frame, expr, remainder="drop", progress=False)

    def _previous(self) -> None:
        return None


def _inline(frame: pl.DataFrame, expr: pl.Expr) -> pl.DataFrame:
    """Run a step that no fit can hold, and raise its error without Polars' words around it."""
    try:
        return frame.select(expr)
    except pl.exceptions.InvalidOperationError as error:
        if sentence := re.search(r'\["(column .*?; .*?)"(\]|, )', str(error)):
            raise DataError(sentence[1]) from None
        raise
