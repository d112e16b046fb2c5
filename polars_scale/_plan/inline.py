"""A plan's steps as formulas whose statistics come from the rows at hand."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Operand
from polars_scale._formula.records import NOTHING, Record
from polars_scale._plan.formulas import finished
from polars_scale._plan.graph import Origin, Step
from polars_scale._plan.solved import OfRows, solved_parameters
from polars_scale._statistics.base import Role


def inline_formulas(steps: Sequence[Step], inputs: Mapping[Origin, Node]) -> dict[Origin, Node]:
    """Return the formula of every output of the steps, which are in order."""
    nodes = dict(inputs)
    for step in steps:
        xs = [Operand(column.field, _typed(nodes[column.origin])) for column in step.inputs]
        guides = {role: Operand(c.field, nodes[c.origin]) for role, c in step.guides.items()}
        parameters = _parameters(step, xs[0], guides)
        operands = [*xs, guides["fold"]] if "fold" in guides else xs
        results = step.transform.compute(operands, parameters)
        for result, output in zip(results, step.outputs, strict=True):
            nodes[output.origin] = finished(result, step, output)
    return nodes


def _typed(values: Node) -> Node:
    return values.cast(dtypes.FLOAT64) if isinstance(values.dtype, pl.Null) else values


def _parameters(step: Step, x: Operand, guides: Mapping[Role, Operand]) -> Record:
    transform, statistic = step.transform, step.statistic
    if statistic and isinstance(statistic, OfRows):
        return solved_parameters(transform, statistic, x, guides)
    stats = NOTHING if statistic is None else statistic.inline(x, guides)
    parameters: Record = transform.parameters(stats, stats, x.field)
    return parameters
