"""NaN in SQLite, which turns it into null.

Polars orders NaN above every number, and fills it apart from null. So a value that may be NaN
gets a companion that says where it is truly null. A companion that nothing reads is not written.
"""

import math
from collections.abc import Sequence

from polars_scale._core import dtypes
from polars_scale._engines.sql.fragments import Fragment, Writer
from polars_scale._formula.nodes import Call, Known, Lookup, Node, Require

_NEVER_MAKE_NAN = {"negate", "abs", "sign", "floor", "ceil", "round", "exp", "clip"}
_NEVER_MAKE_NAN |= {"cast", "try_cast", "where", "coalesce", "maximum", "minimum"}
_ARITHMETIC = {"add", "subtract", "multiply", "divide"}
# What each comparison gives where an operand is NaN, which is null at {0} or {1}.
_WITH_NAN = {
    "less": "{0} IS NOT NULL",
    "less_equal": "{1} IS NULL",
    "equal": "{0} IS {1}",
    "is_nan": "1",
    "is_finite": "0",
}


class Nans:
    """Follows which nulls stand for NaN, and corrects the operations that tell them apart."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._nulls: dict[Node, Fragment] = {}

    def is_null(self, node: Node, value: Fragment) -> Fragment:
        null = self._nulls.get(node)
        return self._writer.test("({0} IS NULL)", value) if null is None else null

    def note_entry(self, node: Lookup, index: Fragment) -> None:
        if dtypes.is_float(node.dtype) and node.table.is_nan().any():
            gaps = ", ".join(map(str, node.table.is_null().arg_true()))
            self._nulls[node] = self._writer.test(f"({{0}} IS NULL OR {{0}} IN ({gaps}))", index)

    def corrected(self, node: Node, args: Sequence[Fragment], result: Fragment) -> Fragment:
        writer = self._writer
        if isinstance(node, Known) and node.value != node.value:
            self._nulls[node] = writer.constant(False, dtypes.BOOLEAN)
        elif isinstance(node, Require) and node.args[0] in self._nulls:
            self._nulls[node] = self._nulls[node.args[0]]
        if not isinstance(node, Call):
            return result
        is_float = dtypes.is_float(node.dtype)
        if not any(arg in self._nulls for arg in node.args) and not (is_float and _makes_nan(node)):
            return result
        nulls = [self.is_null(arg, value) for arg, value in zip(node.args, args, strict=True)]
        match node.operation:
            case "is_null":
                return nulls[0]
            case "where":
                null = writer.where(args[0], nulls[1], nulls[2])
            case "coalesce" | "maximum" | "minimum":
                null = writer.folded("({})", " AND ", nulls)
            case "clip":
                null = nulls[0]
            case _:
                unknown = [
                    null
                    for arg, null in zip(node.args, nulls, strict=True)
                    if not isinstance(arg, Known) or arg.value is None
                ]
                null = writer.folded("({})", " OR ", dict.fromkeys(unknown or nulls))
        if is_float:
            self._nulls[node] = null
        if node.operation == "coalesce":
            result = args[-1]
            for value, is_null in zip(args[-2::-1], nulls[-2::-1], strict=True):
                result = writer.where(is_null, result, value)
        elif node.operation == "power":
            template = "CASE WHEN NOT {3} AND ({0} = 1 OR {1} = 0) THEN 1.0 ELSE {2} END"
            result = writer.write(template, *args, result, null, dtype=node.dtype)
        elif node.dtype == dtypes.BOOLEAN:
            # The one other way from a float to a Boolean is a cast, and NaN is true.
            with_nan = _WITH_NAN.get(node.operation, "1")
            template = f"COALESCE({{2}}, CASE WHEN NOT {{3}} THEN {with_nan} END)"
            result = writer.test(template, args[0], args[-1], result, null)
        return result


def _makes_nan(node: Call) -> bool:
    if node.operation in _ARITHMETIC:
        constants = [arg.value for arg in node.args if isinstance(arg, Known)]
        return not any(isinstance(c, float) and 0 < abs(c) < math.inf for c in constants)
    return node.operation not in _NEVER_MAKE_NAN
