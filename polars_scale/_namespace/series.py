"""`Series.scale`, which fits and transforms at once."""

import polars as pl

from polars_scale._fitted.api import fit_transform
from polars_scale._namespace import ScaleMethods
from polars_scale._namespace.base import Guide
from polars_scale._namespace.expr import ExprScale
from polars_scale._transforms.base import AnyTransform


class SeriesScale(ScaleMethods[pl.Series, pl.DataFrame]):
    """`Series.scale`. Methods with several outputs return a DataFrame."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def _one(self, transform: AnyTransform, **guides: Guide) -> pl.Series:
        return self._many(transform, **guides).to_series()

    def _many(self, transform: AnyTransform, **guides: Guide) -> pl.DataFrame:
        # A Series has no other columns, so its weights or target are Series too.
        given = {
            role: guide.alias(f"{self._series.name} {role}")
            for role, guide in guides.items()
            if isinstance(guide, pl.Series)
        }
        named = {role: pl.nth(i + 1) for i, role in enumerate(given)}
        expr = ExprScale(pl.first())._many(transform, **guides | named)
        frame = pl.DataFrame([self._series, *given.values()]) if given else self._series.to_frame()
        return fit_transform(frame, expr, remainder="drop", progress=False)

    def _previous(self) -> None:
        return None
