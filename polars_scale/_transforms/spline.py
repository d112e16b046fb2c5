"""A B-spline basis over knots that span the training values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._formula.exact import ExactValue, choose
from polars_scale._formula.functions import divide, first_nonzero, where
from polars_scale._formula.nodes import ONE, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import AnyStatistic
from polars_scale._statistics.extent import Extent, Extremes
from polars_scale._statistics.quantiles import FixedQuantiles, Knots
from polars_scale._transforms.base import Transform, saved_as
from polars_scale._transforms.linear import report_extremes

MAX_KNOTS, MAX_DEGREE = 100, 5


@dataclass(eq=False)
class EvenKnots(Record):
    start: ExactValue
    span: Node
    """It is 0 for a constant."""


class ListedKnots(Record):
    """An entry for each knot, in order, so that a formula looks up only those that it needs."""

    def __init__(self, **knots: ExactValue) -> None:
        vars(self).update(knots)


@saved_as("spline")
@dataclass(frozen=True)
class Spline(Transform[Record, Record]):
    """The `knots + degree - 1` B-splines, which sum to 1 and are flat beyond the outer knots."""

    takes_temporal = makes_names = True

    knots: int
    degree: int
    method: str

    def __post_init__(self) -> None:
        self._settle(
            knots=arguments.integer("knots", self.knots, 2, MAX_KNOTS),
            degree=arguments.integer("degree", self.degree, 1, MAX_DEGREE),
        )
        arguments.choice("method", self.method, ("uniform", "quantile"))

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        name, dtype = inputs[0].name, dtypes.float_output(inputs[0].dtype)
        return [Field(f"{name}_sp{i}", dtype) for i in range(self.knots + self.degree - 1)]

    def statistic(self, dtype: pl.DataType) -> AnyStatistic:
        return Extent() if self.method == "uniform" else FixedQuantiles(self.knots)

    def parameters(self, stats: Record, overall: Record, field: Field) -> Record:
        if isinstance(stats, Extremes):
            return EvenKnots(stats.min, field.span(stats.min, stats.max).real)
        assert isinstance(stats, Knots)
        knots = [stats.knots.points[i :: self.knots] for i in range(self.knots)]
        is_constant = field.span(knots[0], knots[-1]).real.eq(0)
        return ListedKnots(
            **{f"knot{i}": choose(is_constant, knots[0], knot) for i, knot in enumerate(knots)}
        )

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        if isinstance(stats, Extremes):
            return report_extremes(stats, field)
        return super().report(stats, field)

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        if isinstance(p, EvenKnots):
            return _basis(*self._even_ramps(xs[0], p), self.degree)
        assert isinstance(p, ListedKnots)
        return _basis(*self._listed_ramps(xs[0], p), self.degree)

    def _even_ramps(self, x: Operand, p: EvenKnots) -> tuple[list[Node], list[Node], list[Node]]:
        """Measure in gaps between knots, so that all the widths are constants."""
        gaps = self.knots - 1
        position = divide((x - p.start).clip(0.0, p.span), first_nonzero(p.span, 1.0)) * gaps
        past = [position - i for i in range(gaps)]
        return [each.clip(0.0, 1.0) for each in past], past, [ONE] * gaps

    def _listed_ramps(
        self, x: Operand, p: ListedKnots
    ) -> tuple[list[Node], list[Node], list[Node]]:
        """Measure from each knot, so that a far outlier costs the others no digits."""
        knots = list(vars(p).values())
        ramps, past, gaps = [], [], []
        for knot, following in pairwise(knots):
            before, after, gap = knot - knots[0], knots[-1] - knot, following - knot
            distance = (x - knot).clip(-before, after)
            # Tied knots make a step. The values at the top knot belong to the gap below it.
            step = x.keep_missing(where((distance >= 0) & (after > 0), 1.0, 0.0))
            ramps.append(where(gap > 0, _share(distance, gap), step))
            past.append(distance)
            gaps.append(gap)
        return ramps, past, gaps


def _share(distance: Node, width: Node) -> Node:
    return divide(distance, first_nonzero(width, 1.0)).clip(0.0, 1.0)


def _basis(ramps: list[Node], past: list[Node], gaps: list[Node], degree: int) -> list[Node]:
    """Raise the degree by the Cox-de Boor recursion.

    For each gap between knots, `ramps` has the share of it that lies below the value, and `past`
    the value's distance from its start. Knots go on beyond each end, spaced as the gap there.
    """
    basis = [1 - ramps[0], *(ramp - following for ramp, following in pairwise(ramps)), ramps[-1]]
    beyond = degree - 1
    past = [*(past[0] + gaps[0] * steps for steps in range(beyond, 0, -1)), *past]
    gaps = [gaps[0]] * beyond + gaps + [gaps[-1]] * beyond
    widths = gaps
    for order in range(2, degree + 1):
        widths = [width + gap for width, gap in zip(widths, gaps[order - 1 :], strict=False)]
        # Each spline hands a growing share of itself to the next one up.
        handed = [
            spline * _share(past[i], widths[i]) for i, spline in enumerate(basis, degree - order)
        ]
        left = [spline - part for spline, part in zip(basis, handed, strict=True)]
        basis = [left[0], *(a + b for a, b in zip(handed, left[1:], strict=False)), handed[-1]]
    return basis
