"""Binning: the index of a value is the number of inner edges that it has passed."""

import datetime as dt
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, starmap
from typing import cast

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.arrays import enumerate_ragged
from polars_scale._core.limits import MAX_BINS, MAX_KMEANS_BINS
from polars_scale._formula.breakpoints import Breakpoints, KnownBreakpoints, evenly_spaced
from polars_scale._formula.exact import ExactValue, choose
from polars_scale._formula.functions import look_up, maximum, minimum, null, where
from polars_scale._formula.nodes import Call, Known, Node, known
from polars_scale._formula.operand import NOISE_ULPS, Field, Operand
from polars_scale._formula.records import NOTHING, Entry, Record
from polars_scale._statistics.base import AnyStatistic, Role
from polars_scale._statistics.extent import Extent, Extremes
from polars_scale._statistics.kmeans import KMeansEdges
from polars_scale._statistics.quantiles import Edges, QuantileEdges
from polars_scale._statistics.target_edges import TargetEdges, UsedEdges
from polars_scale._transforms.base import OneToOne, saved_as
from polars_scale._transforms.intervals import given_texts, intervals, learned_texts
from polars_scale._transforms.linear import report_extremes

type Edge = float | dt.date | dt.time | dt.timedelta

MAX_TARGET_BINS = 100
MIN_SHARE = 0.05

_TEMPORAL = dt.date | dt.time | dt.timedelta
# An infinite edge for an integer column: past every 64-bit value.
_BEYOND = 2**100
# An edge absorbs at most this share of an average bin, as a bin may be only a few ulps wide.
_MOST_ABSORBED = 0.01


@dataclass(eq=False)
class LearnedEdges(Record):
    edges: Breakpoints
    used: Node | None = None
    """How many of the bins get values, if some may be spare."""
    intervals: pl.DataFrame | None = None
    """The `label` and `low` end of each bin of each entry, if the labels are learned."""
    entry: Node | None = None

    def items(self) -> Iterator[tuple[str, Entry]]:
        return ((name, entry) for name, entry in super().items() if entry is not None)

    def own_labels(self, bins: int) -> pl.DataFrame:
        """Return the intervals of all the groups, or of the one column that this is for."""
        assert self.intervals is not None
        if isinstance(self.entry, Known):
            return self.intervals.slice(int(self.entry.array.min()) * bins, bins)
        return self.intervals


@saved_as("bin")
@dataclass(frozen=True)
class Bin(OneToOne[Record, Record]):
    """Counts the given or learned edges at or below each value, or only those below."""

    takes_temporal = True

    bins: int | Iterable[Edge]
    method: str
    closed: str
    labels: Iterable[str] | None
    """Once checked, the edges and the labels are tuples. The labels may be "intervals"."""
    monotone: bool = False
    min_share: float = MIN_SHARE

    def __post_init__(self) -> None:
        arguments.choice("method", self.method, ("uniform", "quantile", "kmeans", "target"))
        arguments.choice("closed", self.closed, ("left", "right"))
        if isinstance(self.bins, Iterable) and not isinstance(self.bins, str):
            if self.method != "uniform":
                raise ValueError(
                    f"{self._cause} learns its edges, so `bins` must be a count, got {self.bins!r}"
                )
            self._settle(bins=_checked_edges(self.bins))
        else:
            most = {"kmeans": MAX_KMEANS_BINS, "target": MAX_TARGET_BINS}.get(self.method, MAX_BINS)
            self._settle(bins=arguments.integer("bins", self.bins, 1, most))
        if isinstance(self.labels, str) and self.labels == "intervals":
            self._settle(learns_outputs=self.statistic(dtypes.FLOAT64) is not None)
        elif self.labels is not None:
            self._settle(labels=_checked_labels(self.labels, self.count, self.bins))
        self._settle(
            monotone=arguments.flag("monotone", self.monotone),
            min_share=arguments.number("min_share", self.min_share),
        )
        if not 0 <= self.min_share <= 0.5:
            raise ValueError(f"`min_share` must be from 0 to 0.5, got {self.min_share!r}")
        if self.method != "target" and (self.monotone or self.min_share != MIN_SHARE):
            raise ValueError("`monotone` and `min_share` need a `target` to bin by")

    @property
    def _cause(self) -> str:
        return "a bin with a `target`" if self.method == "target" else f"method={self.method!r}"

    def check_roles(self, roles: Iterable[str]) -> None:
        """Refuse a target or weights that these bins would not use, or a missing target."""
        roles = set(roles)
        if ("target" in roles) != (self.method == "target"):
            raise ValueError(f"bin takes a `target` or a `method`, got method={self.method!r}")
        if "weights" in roles and self.method not in ("quantile", "target"):
            kind = "given edges" if isinstance(self.bins, tuple) else self._cause
            raise ValueError(
                f"bin would not use `weights` with {kind}; leave them out, or use "
                'method="quantile" or a `target`'
            )

    def check_guides(self, guides: Mapping[Role, Field]) -> None:
        super().check_guides(guides)
        if isinstance(self.statistic(dtypes.FLOAT64), TargetEdges) and "target" not in guides:
            raise TypeError("bin needs a column as its `target`")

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
        if self.labels is None:
            return dtypes.UINT32
        return pl.Enum(self.given_intervals() if self.labels == "intervals" else self.labels)

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        if not self.learns_outputs:
            return super().outputs(inputs, stats)
        assert stats is not None
        return [Field(inputs[0].name, _enum(self.learned_intervals(stats, inputs[0])))]

    def known_outputs(self) -> Sequence[int] | None:
        return range(self.count) if self.labels is None else None

    def statistic(self, dtype: pl.DataType) -> AnyStatistic | None:
        if isinstance(self.bins, tuple) or self.bins == 1:
            return None
        if self.method == "uniform":
            return Extent()
        if self.method == "target":
            return TargetEdges(self.count, self.monotone, self.min_share)
        return QuantileEdges(self.count) if self.method == "quantile" else KMeansEdges(self.count)

    def parameters(self, stats: Record, overall: Record, field: Field) -> Record:
        if not isinstance(stats, Extremes | Edges):
            return NOTHING
        p = LearnedEdges(self._in_effect(self._nominal(stats, field), stats, field))
        p.used = stats.used if isinstance(stats, UsedEdges) else None
        if self.learns_outputs:
            if not isinstance(stats.count, Known):
                raise _needs_fit(field)
            p.intervals = self.learned_intervals(stats, field)
            p.entry = known(np.arange(len(stats.count.array)))
        return p

    def _nominal(self, stats: Extremes | Edges, field: Field) -> Breakpoints:
        if isinstance(stats, Edges):
            return stats.edges
        return evenly_spaced(field, stats.min, stats.max, self.count)

    def _in_effect(self, edges: Breakpoints, stats: Extremes | Edges, field: Field) -> Breakpoints:
        """Move the edges, so that a value within rounding of one counts as on it."""
        low, high = stats.min, stats.max
        if isinstance(stats, Edges):
            size = abs(edges.points.value)
        else:
            # These edges come from the extremes, and so carry their rounding.
            size = edges.beside(ExactValue(maximum(abs(low.value), abs(high.value)))).base
        low, high, points = edges.beside(low), edges.beside(high), edges.points
        if (epsilon := dtypes.epsilon(field.dtype)) and not field.is_verbatim:
            most = (high - low) * (_MOST_ABSORBED / self.count)
            slack = minimum(size * (NOISE_ULPS * epsilon), most)
            points = ExactValue(points.base + (-slack if self.closed == "left" else slack))
        return edges.moved(self._clear_of_end(points, low, high, field))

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

    def given_intervals(self) -> list[str]:
        """Name the bins of a step that learns nothing."""
        edges = given_texts(self.bins) if isinstance(self.bins, tuple) else []
        return intervals(edges, [self.closed == "left"] * len(edges), self.closed, self.count)

    def learned_intervals(self, stats: Record, field: Field) -> pl.DataFrame:
        """Return each entry's bins in turn, with no `label` if the entry had no values."""
        assert isinstance(stats, Extremes | Edges)
        nominal, counts, inner = self._nominal(stats, field), stats.count.array, self.count - 1
        if np.count_nonzero(counts) * self.count > 2 * MAX_BINS:
            raise ValueError(
                f"column {field.name!r} would need {len(counts) * self.count:,} intervals, and the "
                f"limit is {2 * MAX_BINS:,}; use fewer bins or groups"
            )
        # An edge that was moved clear of an end has the values that equal it on its open side.
        shift = (self._in_effect(nominal, stats, field).points - nominal.points).array
        shift = np.broadcast_to(shift, len(counts) * inner)
        goes_up = shift <= 0 if self.closed == "left" else shift < 0
        used = stats.used.array if isinstance(stats, UsedEdges) else (counts > 0) * self.count
        edges, lows, highs = map(_fractions, (nominal.points, stats.min, stats.max))
        rows: list[tuple[str | None, float | None]] = []
        for i, bins in enumerate(used.tolist()):
            if not bins:
                rows += [(None, None)] * self.count
                continue
            own = slice(i * inner, i * inner + bins - 1)
            texts = learned_texts([lows[i], *edges[own], highs[i]], field.dtype, self.closed)
            names = intervals(texts, goes_up[own].tolist(), self.closed, self.count)
            starts = [-math.inf, *map(float, edges[own]), *[math.inf] * (self.count - bins)]
            rows += zip(names, starts, strict=True)
        return pl.DataFrame(rows, {"label": pl.String, "low": pl.Float64}, orient="row")

    def edges_of(self, p: Record, dtype: pl.DataType) -> Breakpoints | None:
        """Return the inner edges for a column of this dtype, unless there is only one bin."""
        if isinstance(self.bins, tuple):
            return KnownBreakpoints.of_sizes(_edges_in_column(self.bins, dtype), [len(self.bins)])
        return p.edges if isinstance(p, LearnedEdges) else None

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        edges = self.edges_of(self.parameters(stats, stats, field), field.dtype)
        if isinstance(stats, UsedEdges) and edges is not None:
            edges = without_spares(edges, stats.used)
        learned = report_extremes(stats, field) if isinstance(stats, Extremes) else stats.items()
        return {} if edges is None else {**dict(learned), "edges": edges}

    def formula(self, x: Operand, p: Record) -> Node:
        index: Node = Known(0, dtypes.UINT32)
        if (edges := self.edges_of(p, x.field.dtype)) is not None:
            index = edges.count_below(x, or_at=self.closed == "left")
        if isinstance(p, LearnedEdges) and p.used is not None:
            top = maximum(p.used - 1, 0).cast(dtypes.UINT32)
            index = where(p.used > 0, minimum(index, top))
        if isinstance(p, LearnedEdges) and p.entry is not None:
            return self._learned_label(x, index, p)
        index = x.null_if_missing(index)
        return index if self.labels is None else Call("label", (index,), self.output_dtype(x.dtype))

    def _learned_label(self, x: Operand, index: Node, p: LearnedEdges) -> Node:
        if not isinstance(p.edges, KnownBreakpoints) or p.entry is None:
            raise _needs_fit(x.field)
        own = p.own_labels(self.count)
        dtype = _enum(own)
        if not isinstance(p.entry, Known):
            codes = own["label"].cast(dtype).to_physical().fill_null(0).cast(pl.Int64)
            place = p.entry * self.count + index.cast(dtypes.INT64)
            index = look_up(known(codes.to_numpy()), place).cast(dtypes.UINT32)
        if dtype.categories.is_empty():
            return null(dtype)
        return Call("label", (x.null_if_missing(index),), dtype)


def without_spares(edges: Breakpoints, used: Node) -> KnownBreakpoints:
    """Leave out the edges of the bins that get no values."""
    assert isinstance(edges, KnownBreakpoints)
    sizes, (owner, place) = (used.array - 1).clip(0), enumerate_ragged(edges.sizes)
    return KnownBreakpoints.of_sizes(edges.points[place < sizes[owner]], sizes)


def _enum(bins: pl.DataFrame) -> pl.Enum:
    """Return the labels of all groups, in the order of their lower ends."""
    ordered = bins.drop_nulls().sort("low", maintain_order=True)
    return pl.Enum(ordered["label"].unique(maintain_order=True))


def _needs_fit(field: Field) -> TypeError:
    return TypeError(
        f"bin cannot learn the intervals of column {field.name!r} inline, as they decide the "
        "output's dtype; give the edges, or use ps.fit or ps.fit_transform"
    )


def _fractions(value: ExactValue) -> list[Fraction]:
    pairs = zip(value.base.array.tolist(), value.rests.tolist(), strict=True)
    return [Fraction(base) + Fraction(rest) for base, rest in pairs]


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
    labels = arguments.sequence("labels", given, 'strings, or "intervals"')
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
