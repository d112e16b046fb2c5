"""A step as formulas whose statistics come from the rows at hand."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._formula.functions import where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Operand
from polars_scale._formula.records import NOTHING, Record
from polars_scale._plan.formulas import finished
from polars_scale._plan.graph import Step
from polars_scale._plan.solved import OfRows, solved_parameters
from polars_scale._statistics.base import Role
from polars_scale._statistics.extent import Extent, Extremes
from polars_scale._statistics.weights import unless_weightless


def inline_formulas(
    step: Step, values: Sequence[Node], guides: Mapping[Role, Node], overall: Record | None = None
) -> list[Node]:
    """Return the formula of each output. `overall` is what `overall_of` gives for all groups."""
    xs = [Operand(c.field, _typed(node)) for c, node in zip(step.inputs, values, strict=True)]
    given = _guides(step, guides)
    parameters = _parameters(step, xs[0], given, overall)
    results = step.transform.compute([*xs, given["fold"]] if "fold" in given else xs, parameters)
    if "weights" in given and step.transform.needs_statistics:
        results = [unless_weightless(result, xs[0], given["weights"]) for result in results]
    return [finished(r, step, output) for r, output in zip(results, step.outputs, strict=True)]


def overall_of(step: Step, values: Node, guides: Mapping[Role, Node]) -> Record:
    """Return the statistics of all rows, from which a group without spread borrows one."""
    assert step.statistic is not None
    x, given = Operand(step.field, _typed(values)), _guides(step, guides)
    if not isinstance(step.statistic, OfRows):
        stats: Record = step.statistic.inline(x, given)
        return stats
    if "weights" in given:
        x = Operand(x.field, where(given["weights"].value > 0, x.raw))
    return Extent().inline(x, {})


def _guides(step: Step, guides: Mapping[Role, Node]) -> dict[Role, Operand]:
    return {role: Operand(step.guides[role].field, node) for role, node in guides.items()}


def _typed(values: Node) -> Node:
    return values.cast(dtypes.FLOAT64) if isinstance(values.dtype, pl.Null) else values


def _parameters(
    step: Step, x: Operand, guides: Mapping[Role, Operand], overall: Record | None
) -> Record:
    transform, statistic = step.transform, step.statistic
    if statistic and isinstance(statistic, OfRows):
        assert overall is None or isinstance(overall, Extremes)
        return solved_parameters(transform, statistic, x, guides, overall)
    stats = NOTHING if statistic is None else statistic.inline(x, guides)
    parameters: Record = transform.parameters(stats, overall or stats, x.field)
    return parameters
