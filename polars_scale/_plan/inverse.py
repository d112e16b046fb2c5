"""Undoing the steps behind an output."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, INT128
from polars_scale._formula.exact import EXACT_BELOW, ExactValue
from polars_scale._formula.functions import maximum, minimum, where
from polars_scale._formula.nodes import ONE, ZERO, Call, Known, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._plan.formulas import Formulas
from polars_scale._plan.graph import Column, Origin, Step
from polars_scale._transforms.arrays import Pack, item, packed
from polars_scale._transforms.base import Invertible, OneToOne
from polars_scale._transforms.rowwise import Cast, only_bounds

# Rounding in a chain and in its inverse moves an output by no more than this many ulps.
_ULPS = 8
# An original is itself rounded by up to this share of its size.
_OWN_ROUNDING = 2 * dtypes.epsilon(FLOAT64)
# The nanoseconds of the round times that are tried, from the finest up.
_ROUND_TIMES = (10**3, 10**6, 10**9)


def invertible_steps(column: Column) -> list[Step]:
    """Return the steps to undo, last first. They end at any other operation but a cast or clip."""
    if (step := column.step) is not None and isinstance(step.transform, Pack):
        behind = invertible_steps(step.inputs[0])
        return [step, *behind] if behind else []
    steps = []
    while (step := column.step) is not None:
        if isinstance(step.transform, Invertible) and step.transform.can_undo(step.field.dtype):
            steps.append(step)
            if step.transform.gives_codes:
                return steps
        elif not only_bounds(step.transform):
            break
        column = step.inputs[0]
    if step is None:
        return steps
    # Undoing only a cast would pass off a result that is still scaled as the original.
    is_futile = all(isinstance(undone.transform, Cast) for undone in steps)
    return [] if is_futile or isinstance(step.transform, OneToOne) else steps


def taken_as(output: Column) -> pl.DataType:
    """Return a dtype of the family in which an output's values may come back to be undone."""
    return output.dtype if dtypes.width(output.dtype) else FLOAT64


def key_names(steps: Sequence[Step], outputs: Mapping[str, Column]) -> dict[Origin, Field]:
    """Return the columns of a transformed frame that the steps' group keys come from."""
    found: dict[Origin, Field] = {}
    pending = [key for step in steps if step.groups for key in step.groups.keys]
    names = {column.origin: name for name, column in outputs.items()} if pending else {}
    while pending:
        key = pending.pop()
        if key.origin in names or (isinstance(key.origin, str) and key.origin not in outputs):
            found[key.origin] = Field(names.get(key.origin, str(key.origin)), key.dtype)
        elif key.step is not None:
            pending += key.step.reads
        else:
            raise ValueError(
                f"cannot invert, as group key {key.origin!r} is itself replaced by the "
                "transform; give the scaled key another name with .alias"
            )
    return found


def inverted(
    formulas: Formulas, steps: Sequence[Step], values: Node, name: str, *, strict: bool
) -> Node:
    """Undo `steps`, last first, on values of output `name`."""
    if isinstance(steps[0].transform, Pack):
        items = [
            inverted(formulas, invertible_steps(each), item(values, i), each.name, strict=strict)
            for i, each in enumerate(steps[0].inputs[:-1])
        ]
        return packed(items, values)
    first = steps[-1]
    if isinstance(first.transform, Invertible) and first.transform.gives_codes:
        codes = inverted(formulas, steps[:-1], values, name, strict=strict) if steps[1:] else values
        at = Operand(Field(name, FLOAT64), codes.cast(FLOAT64))
        found = first.transform.inverse(at, formulas.parameters(first))
        assert isinstance(found, Node)
        return _checked(formulas, first, at, ExactValue(found), strict=strict).base
    dtype, y = first.field.dtype, values.cast(FLOAT64)

    def undone(start: Node, *, is_checked: bool) -> ExactValue:
        original = ExactValue(start)
        for step in steps:
            assert isinstance(step.transform, Invertible)
            at, p = Operand(Field(name, FLOAT64), original.value), formulas.parameters(step)
            found = step.transform.inverse(at, p)
            original = found if isinstance(found, ExactValue) else ExactValue(found)
            if is_checked:
                original = _checked(formulas, step, at, original, strict=strict)
        return original

    original = undone(y, is_checked=True)
    if not (dtype.is_integer() or dtype.is_temporal()):
        return original.value.cast(dtypes.float_output(values.dtype, dtype))
    # Any whole value between the originals of the output's near neighbours is the one meant.
    rounding = _ULPS * (dtypes.epsilon(values.dtype) or dtypes.epsilon(FLOAT64))
    if dtype.is_integer() and _is_linear(undone(y, is_checked=False).value, y):
        origin, unit = (undone(at, is_checked=False) for at in (ZERO, ONE))
        slope = abs(unit - origin)
        least = slope * rounding + abs(origin.value) * _OWN_ROUNDING
        return _whole_within(original.value, abs(y) * (slope * (rounding + _OWN_ROUNDING)) + least)
    blur = (abs(y) + 1) * rounding
    ends = [undone(y + side, is_checked=False) for side in (-blur, blur)]
    if dtype.is_integer():
        return _nearest_whole(original.value, *(end.value for end in ends))
    reach = maximum(*(abs(end - original) for end in ends), 0.0)
    ticks, is_beyond = _as_ticks(original, reach, dtype)
    at = Operand(Field(name, FLOAT64), y)
    is_lost = is_beyond & at.is_present & ~original.rest.test("is_null")
    return _if_reachable(at, ticks, is_lost, strict=strict).cast(dtype)


def _checked(
    formulas: Formulas, step: Step, y: Operand, original: ExactValue, *, strict: bool
) -> ExactValue:
    assert isinstance(step.transform, Invertible)
    # The checks go with the part that follows from the row, so that they can make it null.
    is_split = not original.rest.is_exactly(0)
    part = original.rest if is_split else original.base
    if (bad := step.transform.unreachable(y, formulas.parameters(step))) is not None:
        part = _if_reachable(y, part, bad, strict=strict)
    if step.statistic is not None:
        part = formulas.if_known(step, y, part)
    return ExactValue(original.base, part) if is_split else ExactValue(part)


def _if_reachable(y: Operand, result: Node, bad: Node, *, strict: bool) -> Node:
    finding, remedy = "has values that no original value maps to", "pass strict=False to get null"
    return y.require(result, bad=bad, finding=finding, remedy=f"{remedy} for them", strict=strict)


def _is_linear(result: Node, y: Node) -> bool:
    """Tell whether a formula only shifts and stretches `y`, by the same for all rows."""
    while isinstance(result, Call) and result is not y:
        unknown = [arg for arg in result.args if not isinstance(arg, Known)]
        if result.operation not in ("add", "subtract", "multiply") or len(unknown) != 1:
            return False
        (result,) = unknown
    return result is y


def _whole_within(value: Node, reach: Node) -> Node:
    whole = (value + 0.5).apply("floor")
    gap = abs(whole - value)
    # Where all floats are whole, adding the half may round up to the next one.
    return where((gap <= reach) & (gap < 1), whole, value)


def _nearest_whole(value: Node, below: Node, above: Node) -> Node:
    whole, own = (value + 0.5).apply("floor"), abs(value) * _OWN_ROUNDING
    is_within = (minimum(below, value) - own <= whole) & (whole <= maximum(above, value) + own)
    return where(is_within & (abs(value) < EXACT_BELOW), whole, value)


def _as_ticks(original: ExactValue, reach: Node, dtype: pl.DataType) -> tuple[Node, Node]:
    """Round to the dtype's unit, or to a rounder time within reach. Tell what is out of range."""
    rest = Call("try_cast", ((original.rest + 0.5).apply("floor").clip(-1e30, 1e30),), INT128)
    exact = original.base.cast(INT128) + rest
    ticks = exact
    for step in (time // dtypes.tick(dtype) for time in _ROUND_TIMES):
        if step > 1:
            rounder = (exact + step // 2) // step * step
            ticks = where(abs(rounder - exact).cast(FLOAT64) <= reach, rounder, ticks)
    limits: dict[object, tuple[int, int]] = {
        pl.Date: (-(2**31), 2**31),
        pl.Time: (0, dtypes.NANOSECONDS_PER_DAY),
    }
    least, end = limits.get(type(dtype), (-(2**63), 2**63))
    fitting = where((ticks >= least) & (ticks < end), ticks).cast(INT64)
    return fitting, fitting.test("is_null")
