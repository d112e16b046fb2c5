"""The rules for methods on Strings."""

import polars as pl

from polars_scale._core.dtypes import BOOLEAN, INT64, STRING, UINT32
from polars_scale._formula.nodes import Call, Known, Node
from polars_scale._rowwise.values import Value, rule

# Unicode's White_Space, which Polars strips. Python and SQL each have another default.
_WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
# Longer than any text, and short enough for every database.
_LONGEST = 2**30


def _length(text: Node) -> Node:
    if isinstance(text, Known) and isinstance(text.value, str):
        return Known(len(text.value), INT64)
    return Call("length", (text,), UINT32).cast(INT64)


@rule("str.len_chars")
def _len_chars(dtype: pl.DataType, x: Value) -> Node:
    return Call("length", (x.to(STRING),), UINT32).cast(dtype)


@rule("str.to_lowercase")
def _lowercase(dtype: pl.DataType, x: Value) -> Node:
    return Call("lowercase", (x.to(STRING),), STRING)


@rule("str.strip_chars")
def _strip(dtype: pl.DataType, x: Value, characters: Value) -> Node:
    given = characters.constants("the characters to strip").cast(STRING).item()
    return Call("strip", (x.to(STRING),), STRING, _WHITE_SPACE if given is None else given)


@rule("str.starts_with")
def _starts_with(dtype: pl.DataType, x: Value, prefix: Value) -> Node:
    wanted = prefix.to(STRING)
    start = Call("slice", (x.to(STRING), Known(0, INT64), _length(wanted)), STRING)
    return Call("equal", (start, wanted), BOOLEAN)


@rule("str.slice")
def _slice(dtype: pl.DataType, x: Value, offset: Value, length: Value) -> Node:
    text = x.to(STRING)
    first, count = (
        v.constants("a bound of str.slice").cast(INT64).item() for v in (offset, length)
    )
    if first is None:
        return Known(None, STRING)
    start: Node = Known(max(-_LONGEST, min(first, _LONGEST)), INT64)
    size: Node = Known(_LONGEST if count is None else min(count, _LONGEST), INT64)
    if first < 0:
        # What lies before the text's start still counts toward the length.
        start = _length(text) + start
        start, size = start.clip(0), (size + start.clip(None, 0)).clip(0)
    return Call("slice", (text, start, size), STRING)
