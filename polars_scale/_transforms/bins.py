"""Binning: the index of a value is the number of inner edges that it has passed."""

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.ladder import Ragged, evenly_spaced
from polars_scale._core.limits import MAX_BINS, MAX_KMEANS_BINS
from polars_scale._core.point import Point
from polars_scale._stats.base import Statistic, Stats
from polars_scale._stats.extent import Extent
from polars_scale._stats.kmeans import KMeansEdges
from polars_scale._stats.quantiles import QuantileEdges
from polars_scale._transforms.base import Mapping, Parameters

_TEMPORAL = dt.date | dt.time | dt.timedelta
# An infinite edge for an integer column: past every 64-bit value.
_BEYOND = 2**100
_FIRST = pl.lit(0, pl.UInt32)


@dataclass(frozen=True)
class Bin(Mapping):
    name = "bin"
    takes_temporal = True
    searches = True

    bins: Any
    method: str
    closed: str
    labels: Any

    def __post_init__(self) -> None:
        arguments.choice("method", self.method, ("uniform", "quantile", "kmeans"))
        arguments.choice("closed", self.closed, ("left", "right"))
        if isinstance(self.bins, Iterable) and not isinstance(self.bins, str):
            if self.method != "uniform":
                raise ValueError(
                    f"method={self.method!r} learns its edges, so `bins` must be a count, "
                    f"got {self.bins!r}"
                )
            self._settle(bins=_checked_edges(self.bins))
        else:
            most = MAX_KMEANS_BINS if self.method == "kmeans" else MAX_BINS
            self._settle(bins=arguments.integer("bins", self.bins, 1, most))
        if self.labels is not None:
            self._settle(labels=_checked_labels(self.labels, self.count))

    @property
    def count(self) -> int:
        return self.bins if isinstance(self.bins, int) else len(self.bins) + 1

    def check(self, field: Field) -> None:
        super().check(field)
        if isinstance(self.bins, tuple):
            edges = (
                pl.Series(self.bins[:1]).dtype
                if isinstance(self.bins[0], _TEMPORAL)
                else pl.Float64()
            )
            if dtypes.family(edges) != dtypes.family(field.dtype):
                needed = f"a column like its edges, such as {self.bins[0]!r}"
                raise self.wrong_dtype(field, needed, "give edges of the column's own type")

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.UInt32() if self.labels is None else pl.Enum(self.labels)

    def known_outputs(self) -> Sequence[int] | None:
        return range(self.count) if self.labels is None else None

    def statistic(self, field: Field) -> Statistic | None:
        if isinstance(self.bins, tuple) or self.bins == 1:
            return None
        if self.method == "uniform":
            return Extent()
        return QuantileEdges(self.bins) if self.method == "quantile" else KMeansEdges(self.bins)

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        if self.count == 1:
            return {"edges": None, "end": None}
        if isinstance(self.bins, tuple):
            points = _edges_in_column(self.bins, field.dtype)
            return {"edges": Ragged.of_sizes(points, [len(self.bins)]), "end": None}
        low, high = stats["min"], stats["max"]
        edges = stats.get("edges") or evenly_spaced(field, low, high, self.bins)
        # The closed end of the range keeps a bin to itself, even if edges are tied with it.
        end, nearest = (low, 0) if self.closed == "left" else (high, self.bins - 2)
        if isinstance(edges, Ragged) and np.all(edges.points[edges.offsets[:-1] + nearest] - end):
            return {"edges": edges, "end": None}
        return {"edges": edges, "end": end, "varies": low.base != high.base}

    def report(self, stats: Stats, field: Field) -> Stats:
        return {**stats, "edges": self.parameters(stats, field)["edges"]} if self.count > 1 else {}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        index = p.edges.count_below(x, or_at=self.closed == "left") if p.edges else _FIRST
        if p.end and self.closed == "left":
            index = pl.when(x.point.is_past(p.end, or_at=False)).then(index).otherwise(_FIRST)
        elif p.end:
            last = pl.lit(self.count - 1, pl.UInt32)
            index = (
                pl.when(x.point.is_past(p.end, or_at=True) & p.varies).then(last).otherwise(index)
            )
        index = x.null_if_missing(index)
        return index if self.labels is None else index.cat.to(pl.Enum(self.labels))


def _checked_edges(given: Any) -> tuple[Any, ...]:
    edges = arguments.sequence("bins", given, "inner edges")
    if not 0 < len(edges) < MAX_BINS:
        raise ValueError(
            f"`bins` must hold 1 to {MAX_BINS - 1:,} inner edges, got {len(edges):,}: {edges[:3]}"
        )
    if not all(isinstance(edge, _TEMPORAL) for edge in edges):
        infinities = (-math.inf, math.inf)
        edges = tuple(e if e in infinities else arguments.exact_number("bins", e) for e in edges)
    try:
        ascending = all(a < b for a, b in pairwise(edges))
    except TypeError:
        raise TypeError(f"`bins` must be edges of one type, got {given!r}") from None
    if not ascending:
        raise ValueError(f"`bins` must be strictly increasing edges, got {given!r}")
    return edges


def _checked_labels(given: Any, count: int) -> tuple[str, ...]:
    labels = arguments.sequence("labels", given, "strings")
    if not all(isinstance(label, str) for label in labels):
        raise TypeError(f"`labels` must be strings, got {given!r}")
    if len(set(labels)) != count or len(labels) != count:
        raise ValueError(
            f"`labels` must be {count} different strings, one for each bin, "
            f"got {len(labels)}: {given!r}"
        )
    return labels


def _edges_in_column(edges: tuple[Any, ...], dtype: pl.DataType) -> Point:
    if not dtypes.is_whole(dtype):
        floats = pl.Series([float(edge) for edge in edges])
        rounded = floats.cast(dtype).cast(pl.Float64) if dtype.is_float() else floats
        return Point.of(rounded.to_numpy())
    if dtype.is_temporal():
        series = pl.Series(edges)
        unit = Fraction(dtypes.tick(series.dtype), dtypes.tick(dtype))
        exact = [ticks * unit for ticks in series.to_physical()]
    else:
        exact = [Fraction(min(max(edge, -_BEYOND), _BEYOND)) for edge in edges]
    wholes = [round(edge) for edge in exact]
    rests = [float(edge - whole) for edge, whole in zip(exact, wholes, strict=True)]
    return Point(np.array(wholes, dtype=object), np.array(rests), whole=True)
