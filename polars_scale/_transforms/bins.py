"""Binning: the index of a value is the number of inner edges that it has passed."""

import datetime as dt
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, starmap
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.limits import MAX_BINS, MAX_KMEANS_BINS
from polars_scale._formula.breakpoints import Breakpoints, KnownBreakpoints, evenly_spaced
from polars_scale._formula.exact import ExactValue, choose
from polars_scale._formula.functions import maximum, minimum, where
from polars_scale._formula.nodes import Call, Known, Node, known
from polars_scale._formula.operand import NOISE_ULPS, Field, Operand
from polars_scale._formula.records import NOTHING, Entry, Record
from polars_scale._statistics.base import AnyStatistic
from polars_scale._statistics.extent import Extent, Extremes
from polars_scale._statistics.kmeans import KMeansEdges
from polars_scale._statistics.quantiles import Edges, QuantileEdges
from polars_scale._transforms.base import OneToOne, saved_as
from polars_scale._transforms.linear import report_extremes

Edge: TypeAlias = float | dt.date | dt.time | dt.timedelta

_TEMPORAL = dt.date | dt.time | dt.timedelta
# An infinite edge for an integer column: past every 64-bit value.
_BEYOND = 2**100
# An edge absorbs at most this share of an average bin, as a bin may be only a few ulps wide.
_MOST_ABSORBED = 0.01


@dataclass(eq=False)
class LearnedEdges(Record):
    edges: Breakpoints


@saved_as("bin")
@dataclass(frozen=True)
class Bin(OneToOne[Record, Record]):
    """Counts the given or learned edges at or below each value, or only those below."""

    takes_temporal = True

    bins: int | Iterable[Edge]
    method: str
    closed: str
    labels: Iterable[str] | None
    """Once checked, the edges and the labels are tuples."""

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
            self._settle(labels=_checked_labels(self.labels, self.count, self.bins))

    @property
    def count(self) -> int:
        return self.bins if isinstance(self.bins, int) else len(tuple(self.bins)) + 1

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

    def statistic(self, dtype: pl.DataType) -> AnyStatistic | None:
        if isinstance(self.bins, tuple) or self.bins == 1:
            return None
        if self.method == "uniform":
            return Extent()
        return QuantileEdges(self.count) if self.method == "quantile" else KMeansEdges(self.count)

    def parameters(self, stats: Record, overall: Record, field: Field) -> Record:
        if not isinstance(stats, Extremes | Edges):
            return NOTHING
        low, high = stats.min, stats.max
        if isinstance(stats, Edges):
            edges: Breakpoints = stats.edges
            size = abs(edges.points.value)
        else:
            # These edges come from the extremes, and so carry their rounding.
            edges = evenly_spaced(field, low, high, self.count)
            size = edges.beside(ExactValue(maximum(abs(low.value), abs(high.value)))).base
        low, high, points = edges.beside(low), edges.beside(high), edges.points
        if (epsilon := dtypes.epsilon(field.dtype)) and not field.is_verbatim:
            most = (high - low) * (_MOST_ABSORBED / self.count)
            slack = minimum(size * (NOISE_ULPS * epsilon), most)
            points = ExactValue(points.base + (-slack if self.closed == "left" else slack))
        return LearnedEdges(edges.moved(self._clear_of_end(points, low, high, field)))

    def _clear_of_end(
        self, edges: ExactValue, low: ExactValue, high: ExactValue, field: Field
    ) -> ExactValue:
        """Move edges that are tied with the closed end of the range, which keeps its own bin."""
        blur = field.blur(low, high)
        if self.closed == "left":
            margin = maximum(field.noise(low), blur)
            return choose(edges - low <= margin, _just_past(low, margin, 1, field), edges)
        margin = field.noise(high)
        moved = choose(high - edges <= margin, _just_past(high, margin, -1, field), edges)
        return choose(high - low > blur, moved, high)

    def edges_of(self, p: Record, dtype: pl.DataType) -> Breakpoints | None:
        """Return the inner edges for a column of this dtype, unless there is only one bin."""
        if isinstance(self.bins, tuple):
            return KnownBreakpoints.of_sizes(_edges_in_column(self.bins, dtype), [len(self.bins)])
        return p.edges if isinstance(p, LearnedEdges) else None

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        edges = self.edges_of(self.parameters(stats, stats, field), field.dtype)
        learned = report_extremes(stats, field) if isinstance(stats, Extremes) else stats.items()
        return {} if edges is None else {**dict(learned), "edges": edges}

    def formula(self, x: Operand, p: Record) -> Node:
        index: Node = Known(0, dtypes.UINT32)
        if (edges := self.edges_of(p, x.field.dtype)) is not None:
            index = edges.count_below(x, or_at=self.closed == "left")
        index = x.null_if_missing(index)
        return index if self.labels is None else Call("label", (index,), pl.Enum(self.labels))


def _just_past(end: ExactValue, margin: Node, direction: int, field: Field) -> ExactValue:
    """Return the nearest edge that lies more than `margin` above or below a value."""
    start = end.value * direction + margin
    past = start.apply("next_up")
    if end.is_whole:
        return ExactValue(end.base, minimum(past - start, 0.5) * direction)
    if dtypes.is_narrow_float(field.dtype) and not field.is_verbatim:
        # Rounded to the column's dtype, an edge next to 0 would be 0 again.
        least = float(np.finfo(dtypes.numpy_name(field.dtype)).smallest_subnormal)
        past = where(start.eq(0), least, past)
    return ExactValue(past * direction)


def _checked_edges(given: object) -> tuple[Edge, ...]:
    edges = cast(tuple[Edge, ...], arguments.sequence("bins", given, "inner edges"))
    if not 0 < len(edges) < MAX_BINS:
        raise ValueError(
            f"`bins` must hold 1 to {MAX_BINS - 1:,} inner edges, got {len(edges):,}: {edges[:3]}"
        )
    if not all(isinstance(edge, _TEMPORAL) for edge in edges):
        infinities = (-math.inf, math.inf)
        edges = tuple(e if e in infinities else arguments.exact_number("bins", e) for e in edges)
    try:
        ascending = all(starmap(operator.le, pairwise(edges)))
    except TypeError:
        raise TypeError(f"`bins` must be edges of one type, got {given!r}") from None
    if not ascending:
        raise ValueError(f"`bins` must be increasing edges, got {given!r}")
    return edges


def _checked_labels(given: object, count: int, bins: object) -> tuple[str, ...]:
    labels = arguments.sequence("labels", given, "strings")
    if not all(isinstance(label, str) for label in labels):
        raise TypeError(f"`labels` must be strings, got {given!r}")
    if isinstance(bins, tuple) and len(labels) == count - 2:
        raise ValueError(
            f"`bins` takes only the inner edges, as the outer bins are open-ended; for "
            f"{len(labels)} labels write bin({list(bins[1:-1])!r}, labels={list(labels)!r})"
        )
    if len(set(labels)) != count or len(labels) != count:
        raise ValueError(
            f"`labels` must be {count} different strings, one for each bin, "
            f"got {len(labels)}: {given!r}"
        )
    return tuple(map(str, labels))


def _edges_in_column(edges: tuple[Edge, ...], dtype: pl.DataType) -> ExactValue:
    numbers = cast(tuple[float, ...], edges)
    if not dtypes.is_whole(dtype):
        floats = pl.Series([float(edge) for edge in numbers])
        rounded = floats.cast(dtype).cast(pl.Float64) if dtype.is_float() else floats
        return ExactValue.of(rounded.to_numpy())
    if dtype.is_temporal():
        series = pl.Series(edges)
        unit = Fraction(dtypes.tick(series.dtype), dtypes.tick(dtype))
        exact = [ticks * unit for ticks in series.to_physical()]
    else:
        exact = [Fraction(min(max(edge, -_BEYOND), _BEYOND)) for edge in numbers]
    wholes = [round(edge) for edge in exact]
    rests = [float(edge - whole) for edge, whole in zip(exact, wholes, strict=True)]
    return ExactValue(known(np.array(wholes, dtype=object)), known(np.array(rests)))
