"""Each node as a fragment of SQL."""

import math
import sys
from collections.abc import Sequence
from functools import cache, reduce

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import INT64
from polars_scale._engines.sql.casts import Casts
from polars_scale._engines.sql.columns import Columns
from polars_scale._engines.sql.dialects import POSTGRES, SQLITE, UnsupportedError
from polars_scale._engines.sql.floats import Floats
from polars_scale._engines.sql.fragments import Fragment, Size, Source, Writer, choice
from polars_scale._engines.sql.integers import Integers
from polars_scale._engines.sql.nans import Nans
from polars_scale._engines.sql.ranks import rank
from polars_scale._engines.sql.tables import Tables
from polars_scale._formula.nodes import Call, Input, Known, Lookup, Match, Node, Rank, Require
from polars_scale._formula.operations import Operation

_TESTS: dict[Operation, str] = {
    "less": "({0} < {1})",
    "less_equal": "({0} <= {1})",
    "equal": "({0} = {1})",
    "and": "({0} AND {1})",
    "or": "({0} OR {1})",
    "not": "(NOT {0})",
    "is_null": "({0} IS NULL)",
}
_SIGNS: dict[Operation, str] = {"add": "+", "subtract": "-", "multiply": "*"}
# Done in Float64 and then rounded, these give the bits that they would in Float32.
_EXACT_IN_FLOAT32 = {"add", "subtract", "multiply", "divide", "sqrt"}
_NEEDS_NO_ROUNDING = {"negate", "abs", "sign", "floor", "ceil", "round"}
# `Floats` has a method of the same name for each of these.
_FLOAT_METHODS = {"multiply", "divide", "negate", "sign", "sqrt", "round", "power", "log", "exp"}
# Each part's name in EXTRACT and in STRFTIME, and its greatest value.
_DATE_PARTS = {
    "year": ("YEAR", "%Y", 2.0**23),
    "month": ("MONTH", "%m", 12.0),
    "day": ("DAY", "%d", 31.0),
    "ordinal_day": ("DOY", "%j", 366.0),
}


class Translator:
    """Turns lowered nodes into fragments, operands first."""

    def __init__(self, writer: Writer, tables: Tables) -> None:
        self._writer, self._tables, self._dialect = writer, tables, writer.dialect
        self._floats, self._integers = Floats(writer), Integers(writer)
        self._casts = Casts(writer, self._floats, tables)
        self._columns, self._nans = Columns(writer, self._integers), Nans(writer)
        self._sources: dict[str, Fragment] = {}
        self._done: dict[Node, Fragment] = {}

    def _source(self, name: str) -> Fragment:
        if name not in self._sources:
            self._sources[name] = Source(self._dialect.quoted(name), (), pl.Null(), Size())
        return self._sources[name]

    def output(self, node: Node) -> Fragment:
        if isinstance(node, Input):
            return self._source(str(node.key))
        return self._columns.written(self._value(node), node.dtype)

    def _value(self, node: Node) -> Fragment:
        if isinstance(node, Input) and node not in self._done:
            name = str(node.key)
            self._done[node] = self._columns.read(self._source(name), node.dtype, name)
        return self._done[node]

    def add(self, node: Node) -> None:
        # An input is read when something computes with it. Until then it may have any type.
        if node in self._done or isinstance(node, Input):
            return
        args = [self._value(arg) for arg in node.args]
        result = self._fragment(node, args)
        is_sqlite = self._dialect is SQLITE
        self._done[node] = self._nans.corrected(node, args, result) if is_sqlite else result

    def _fragment(self, node: Node, args: list[Fragment]) -> Fragment:
        if isinstance(node, Call):
            return self._call(node, args)
        if isinstance(node, Known):
            value = node.scalar
            if dtypes.is_narrow_float(node.dtype):
                value = pl.Series([value], dtype=node.dtype).item()
            return self._writer.constant(value, node.dtype)
        if isinstance(node, Lookup):
            if self._dialect is SQLITE:
                self._nans.note_entry(node, args[0])
            return self._tables.entry(node.table, args[0])
        if isinstance(node, Match):
            return self._tables.match(node, args)
        if isinstance(node, Rank):
            return rank(self._writer, self._tables, node, *args)
        assert isinstance(node, Require)
        self._require(node, args)
        return args[0]

    def _require(self, node: Require, args: list[Fragment]) -> None:
        problem = node.problem
        if not node.args[2:]:
            self._writer.require(args[1], problem.sentence())
            return
        before, _, after = problem.sentence("\0").rpartition("\0")
        message: list[str | Fragment] = []
        for label, shown, value in zip(problem.labels, node.args[2:], args[2:], strict=True):
            start = "" if message else f"{before}such as"
            is_column = isinstance(shown, Input) and dtypes.is_temporal(shown.dtype)
            message += [f"{start} {label}", self.output(shown) if is_column else value]
        self._writer.require(args[1], *message, after)

    def _call(self, node: Call, args: list[Fragment]) -> Fragment:
        writer, dtype, x = self._writer, node.dtype, args[0]
        match node.operation, node.option:
            case operation, _ if operation in _TESTS:
                template = _TESTS[operation]
                if operation.startswith("less") and dtypes.is_text(node.args[0].dtype):
                    template = f"{template[:-1]} COLLATE {self._dialect.by_code_point})"
                elif operation == "is_null" and isinstance(node.args[0].dtype, pl.Struct):
                    # PostgreSQL would call a struct of nulls null.
                    template = "({0} IS NOT DISTINCT FROM NULL)"
                return writer.test(template, *args)
            case "is_nan", _:
                is_sqlite = self._dialect is SQLITE
                return writer.test(
                    "({0} <> {0})" if is_sqlite else "({0} = {1})", x, writer.constant(math.nan)
                )
            case "is_finite", _:
                return writer.test("(ABS({0}) < {1})", x, writer.constant(math.inf))
            case "where", _:
                return writer.where(*args)
            case "coalesce", _:
                return writer.coalesce(*args)
            case "maximum" | "minimum", _:
                return self._extreme(args, node)
            case "clip", _:
                return self._floats.clip(*args)
            case "cast" | "try_cast", _:
                return self._cast(node, x)
            case "ticks", _:
                return x
            case "label", _ if isinstance(dtype, pl.Enum):
                return self._tables.entry(dtype.categories, x)
            case "field", str(name):
                field = writer.write(self._dialect.quoted(name), dtype=dtype)
                return self._columns.read(
                    writer.write("({0}).{1}", x, field, dtype=dtype), dtype, name
                )
            case "item", int(position):
                item = writer.write(f"({{0}})[{position + 1}]", x, dtype=dtype)
                return self._columns.read(item, dtype, f"item {position}")
            case "array", _:
                items = ", ".join(f"{{{i}}}" for i in range(len(args)))
                return writer.write(f"ARRAY[{items}]", *args, dtype=dtype)
            case "date_part", str(part):
                field_name, pattern, most = _DATE_PARTS[part]
                template = f"EXTRACT({field_name} FROM DATE '1970-01-01' + CAST({{0}} AS INTEGER))"
                if self._dialect is SQLITE:
                    template = f"STRFTIME('{pattern}', {{0}} * 86400, 'unixepoch')"
                size = Size(1.0, most)
                return writer.write(f"CAST({template} AS BIGINT)", x, dtype=INT64, size=size)
        if dtypes.is_text(node.args[0].dtype):
            return self._on_text(node, args)
        if dtype.is_integer():
            return self._on_integers(node, args)
        if dtype == dtypes.FLOAT64 or (dtype.is_float() and node.operation in _NEEDS_NO_ROUNDING):
            return self._on_floats(node, args)
        if dtype == dtypes.FLOAT32 and node.operation == "sum":
            return reduce(lambda a, b: self._floats.narrowed(self._floats.sum([a, b])), args)
        if dtype == dtypes.FLOAT32 and node.operation in _EXACT_IN_FLOAT32:
            return self._floats.narrowed(self._on_floats(node, args))
        raise UnsupportedError(f"{node.operation} of {dtype}", "cast to Float64 first")

    def _cast(self, node: Call, x: Fragment) -> Fragment:
        (operand,) = node.args
        result, may_fail = self._casts.convert(x, operand.dtype, node.dtype)
        if may_fail and node.operation == "cast":
            is_null = self._nans.is_null(operand, x)
            bad = self._writer.test("({0} IS NULL AND NOT {1})", result, is_null)
            target = node.dtype.base_type()
            self._writer.require(bad, f"a cast to {target} failed for the value ", x)
        return result

    def _extreme(self, args: Sequence[Fragment], node: Call) -> Fragment:
        writer, is_maximum = self._writer, node.operation == "maximum"
        if self._dialect is SQLITE:
            # Its MAX and MIN are null if any operand is.
            first = writer.coalesce(*args)
            filled = [writer.coalesce(arg, first) for arg in args]
            return writer.folded("MAX({})" if is_maximum else "MIN({})", ", ", filled)
        if is_maximum and dtypes.is_float(node.dtype):
            # NaN is the greatest, so only LEAST passes it over.
            negate = self._floats.negate
            return negate(writer.folded("LEAST({})", ", ", map(negate, args)))
        return writer.folded("GREATEST({})" if is_maximum else "LEAST({})", ", ", args)

    def _on_floats(self, node: Call, args: list[Fragment]) -> Fragment:
        floats, x = self._floats, args[0]
        match node.operation, node.option:
            case "add" | "sum" | "subtract", _:
                return floats.sum(args, _SIGNS.get(node.operation, "+"))
            case "abs", _:
                return self._writer.write("ABS({0})", x, dtype=node.dtype, size=x.size)
            case "floor" | "ceil", _:
                return floats.whole(node.operation.upper(), x)
            case "sin" | "cos", _:
                return floats.wave(node.operation.upper(), x)
            case "log_base", float(base):
                return floats.log_base(x, base)
            case operation, _ if operation in _FLOAT_METHODS:
                result: Fragment = getattr(floats, operation)(*args)
                return result
        raise UnsupportedError(node.operation, "run this output in Polars")

    def _on_integers(self, node: Call, args: list[Fragment]) -> Fragment:
        integers, dtype, x = self._integers, node.dtype, args[0]
        match node.operation:
            case "add" | "subtract" | "multiply" | "sum":
                sign = _SIGNS.get(node.operation, "+")
                return reduce(lambda a, b: integers.combined(sign, a, b, dtype), args)
            case "floor_divide":
                return integers.floor_divide(x, args[1], dtype)
            case "modulo":
                return integers.modulo(x, args[1], dtype)
            case "abs" if dtype.is_unsigned_integer():
                return x
            case "negate" | "abs":
                negated = integers.combined("-", self._writer.constant(0, dtype), x, dtype)
                if node.operation == "negate":
                    return negated
                return self._writer.where(self._writer.test("({0} < 0)", x), negated, x)
            case "sign":
                return self._writer.cast(self._writer.write("SIGN({0})", x, dtype=dtype), dtype)
        raise UnsupportedError(f"{node.operation} of {dtype}", "cast to Float64 first")

    def _on_text(self, node: Call, args: list[Fragment]) -> Fragment:
        writer, dialect, x = self._writer, self._dialect, args[0]
        match node.operation, node.option:
            case "length", _:
                template = "LENGTH({0})"
            case "strip", str(characters):
                template = "BTRIM({0}, {1})" if dialect is POSTGRES else "TRIM({0}, {1})"
                args = [x, writer.text(characters)]
            case "slice", _:
                # Larger bounds would overflow, and no text is that long.
                start, length = (
                    f"CAST(CASE WHEN {s} > 1e9 THEN 1e9 ELSE {s} END AS INTEGER)"
                    for s in ("{1}", "{2}")
                )
                template = f"SUBSTR({{0}}, {start} + 1, {length})"
            case "lowercase", _:
                template = self._lowercase(x)
            case _:
                raise UnsupportedError(f"{node.operation} of text", "run this output in Polars")
        return writer.write(template, *args, dtype=node.dtype)

    def _lowercase(self, x: Fragment) -> str:
        """Return the template, and make the query fail on text that it would get wrong."""
        writer, name = self._writer, self._dialect.name
        # Neither DuckDB nor PostgreSQL is sure to know a sigma that ends a word, or an İ's dot.
        bad = writer.test("({0} LIKE '%Σ%')", x)
        template = "LOWER(REPLACE({0}, 'İ', 'i̇'))"
        if self._dialect is POSTGRES:
            # Beyond ASCII, its LOWER would depend on the locales that the server has.
            capitals = _capitals_beyond_ascii().replace("İ", "")
            small = "".join(map(str.lower, capitals))
            ascii_only = 'LOWER({0} COLLATE "C")'
            mapped = f"TRANSLATE(REPLACE({ascii_only}, 'İ', 'i̇'), '{capitals}', '{small}')"
            template = choice([("OCTET_LENGTH({0}) = LENGTH({0})", ascii_only)], mapped)
        elif self._dialect is SQLITE:
            pattern = writer.text(f"*[{_capitals_beyond_ascii()}]*")
            bad, template = writer.test("({0} GLOB {1})", x, pattern), "LOWER({0})"
        writer.require(bad, f"{name} cannot lower the case of ", x, " as Polars does")
        return template


@cache
def _capitals_beyond_ascii() -> str:
    letters = map(chr, range(128, sys.maxunicode + 1))
    return "".join(letter for letter in letters if letter.lower() != letter)
