"""Float64 arithmetic that gives inf, 0 or NaN where a database would raise or give null.

PostgreSQL raises on any overflow or underflow, even in a value that no output ends up using.
Its guards cannot raise themselves, and are left out where the operands' sizes rule that out.
"""

import math
from collections.abc import Sequence

from polars_scale._core.dtypes import FLOAT32, FLOAT64
from polars_scale._engines.sql.dialects import DUCKDB, POSTGRES, SQLITE
from polars_scale._engines.sql.fragments import (
    LARGEST,
    LONGEST_RUN,
    SMALLEST,
    Constant,
    Fragment,
    Size,
    Writer,
    choice,
)

_LOG_OF_LARGEST, _LOG_OF_SMALLEST = 709.782712893384, -745.1332191019411
# From here on, a Float64 rounds to a Float32's infinity.
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


class Floats:
    """Writes each operation on floats."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._dialect = writer, writer.dialect
        self._raises = writer.dialect is POSTGRES
        self._number = writer.dialect.number
        self._inf, self._nan = self._number(math.inf), self._number(math.nan)

    def _write(self, template: str, *args: Fragment, size: Size | None = None) -> Fragment:
        return self._writer.write(template, *args, dtype=FLOAT64, size=size)

    def _unless(
        self, cases: list[tuple[str, str]], plain: str, *args: Fragment, size: Size
    ) -> Fragment:
        return self._write(choice(cases, plain), *args, size=size)

    def _two_to(self, power: int) -> str:
        return self._number(2.0**power)

    def negate(self, x: Fragment) -> Fragment:
        # SQLite subtracts from 0, which loses the sign of a zero.
        return self._write("({0} * -1)" if self._dialect is SQLITE else "(-{0})", x, size=x.size)

    def sum(self, terms: Sequence[Fragment], sign: str = "+") -> Fragment:
        while len(terms) > LONGEST_RUN:
            terms = [self.sum(terms[:LONGEST_RUN]), *terms[LONGEST_RUN:]]
        sizes, slots = [term.size for term in terms], [f"{{{i}}}" for i in range(len(terms))]
        floors = [size.least for size in sizes if not size.may_be_zero and len(terms) == 2]
        least = max(floors, default=min(size.least for size in sizes)) * 2.0**-54
        size = Size(least, sum(size.most for size in sizes))
        plain = "(" + f" {sign} ".join(slots) + ")"
        if not self._raises or size.most <= LARGEST:
            return self._write(plain, *terms, size=size)
        is_large = f"GREATEST({', '.join(f'ABS({slot})' for slot in slots)}) > {self._two_to(1017)}"
        # Beside so large a term, a tiny one is lost, and dividing it could underflow.
        scaled = f" {sign} ".join(
            f"CASE WHEN ABS({slot}) < {self._two_to(-1000)} THEN 0 ELSE {slot} / 64 END"
            for slot in slots
        )
        large = self.multiply(self._write(f"({scaled})", *terms), self._writer.constant(64.0))
        return self._unless([(is_large, f"{{{len(terms)}}}")], plain, *terms, large, size=size)

    def multiply(self, a: Fragment, b: Fragment) -> Fragment:
        size, cases = Size(a.size.least * b.size.least, a.size.most * b.size.most), []
        if self._raises and size.most > LARGEST:
            root = self._two_to(-512)
            scaled = [f"(GREATEST(ABS({slot}), 1) * {root})" for slot in ("{0}", "{1}")]
            cases.append((f"{' * '.join(scaled)} >= 1", f"{{0}} * {self._inf} * {{1}}"))
        if self._raises and size.least == 0:
            other = f"LEAST(GREATEST(ABS({{1}}), {self._number(SMALLEST)}), 1)"
            bound = f"{self._two_to(-15)} / ({other} * {self._two_to(1000)})"
            cases.append((f"LEAST(ABS({{0}}), 1) * {self._two_to(60)} <= {bound}", "{0} * 0 * {1}"))
        return self._unless(cases, "({0} * {1})", a, b, size=size)

    def divide(self, a: Fragment, b: Fragment) -> Fragment:
        size, cases = Size(a.size.least / b.size.most, a.size.most / b.size.least), []
        # ATAN2 has the divisor's sign even when that is a zero.
        infinite = f"{{0}} * {self._inf} * ATAN2({{1}}, -1)"
        if self._raises and size.most > LARGEST:
            bound = f"LEAST(ABS({{1}}), 1) * {self._two_to(1023)}"
            half = f"GREATEST(ABS({{0}}), {self._two_to(-60)}) / 2"
            cases.append((f"ABS({{1}}) < 1 AND {half} >= {bound}", infinite))
        elif b.size.may_be_zero:
            cases.append(("{1} = 0", infinite))
        if self._raises and size.least == 0:
            scaled = f"LEAST(ABS({{0}}), 1) * {self._two_to(1000)}"
            bound = f"GREATEST(ABS({{1}}), 1) * {self._two_to(-75)}"
            cases.append((f"ABS({{1}}) > 1 AND {scaled} <= {bound}", "{0} * 0 / {1}"))
        return self._unless(cases, "({0} / {1})", a, b, size=size)

    def log(self, x: Fragment) -> Fragment:
        cases = [("{0} = 0", self._number(-math.inf)), ("{0} < 0", self._nan)]
        return self._unless(cases, "LN({0})", x, size=Size(1e-17, 745.0))

    def sqrt(self, x: Fragment) -> Fragment:
        size = Size(math.sqrt(x.size.least), math.sqrt(x.size.most))
        return self._unless([("{0} < 0", self._nan)], "SQRT({0})", x, size=size)

    def exp(self, x: Fragment) -> Fragment:
        if x.size.most < 700:
            size = Size(math.exp(-x.size.most) / 2, math.exp(x.size.most) * 2)
            return self._write("EXP({0})", x, size=size)
        cases = self._beyond_exp("{0}") if self._raises else []
        return self._unless(cases, "EXP({0})", x, size=Size())

    def _beyond_exp(self, power: str) -> list[tuple[str, str]]:
        above = f"{power} > {self._number(_LOG_OF_LARGEST)} AND {power} <> {self._nan}"
        return [(above, self._inf), (f"{power} < {self._number(_LOG_OF_SMALLEST)}", "0")]

    def wave(self, function: str, x: Fragment) -> Fragment:
        cases = [(f"ABS({{0}}) = {self._inf}", self._nan)]
        size = Size(min(x.size.least / 2, 1e-20), 1.0)
        return self._unless(cases, f"{function}({{0}})", x, size=size)

    def power(self, a: Fragment, b: Fragment) -> Fragment:
        if not self._raises:
            return self._write("POWER({0}, {1})", a, b)
        base = self._write("ABS({0})", a, size=a.size)
        log = self.multiply(b, self.log(base))
        result = self._unless(self._beyond_exp("{2}"), "POWER({0}, {1})", base, b, log, size=Size())
        has_fraction = f"({{1}} <> FLOOR({{1}}) OR {{1}} = {self._nan})"
        is_complex = f"{{0}} < 0 AND {{0}} > {self._number(-math.inf)} AND {has_fraction}"
        is_negative = "ATAN2({0}, -1) < 0 AND {1} - 2 * FLOOR(FLOOR({1}) / 2) = 1"
        cases = [(is_complex, self._nan), (is_negative, "-{2}")]
        return self._unless(cases, "{2}", a, b, result, size=Size())

    def sign(self, x: Fragment) -> Fragment:
        cases = [] if self._dialect is SQLITE else [(f"{{0}} = {self._nan}", "{0}")]
        plain = f"CAST(SIGN({{0}}) AS {self._dialect.double})"
        return self._unless(cases, plain, x, size=Size(1.0, 1.0))

    def whole(self, function: str, x: Fragment) -> Fragment:
        return self._write(f"{function}({{0}})", x, size=Size(1.0, x.size.most + 1))

    def round(self, x: Fragment) -> Fragment:
        """Round to a whole number, and a half to the even one, as a sum does at 2**52."""
        step = self._two_to(52)
        cases = [(f"NOT ABS({{0}}) < {step}", "{0}"), ("{0} < 0", f"-({step} - {{0}} - {step})")]
        return self._unless(cases, f"({{0}} + {step} - {step})", x, size=Size(1, x.size.most + 1))

    def clip(self, x: Fragment, low: Fragment, high: Fragment) -> Fragment:
        def number(slot: str, value: Fragment) -> str:
            is_plain = isinstance(value, Constant) and value.value == value.value
            is_plain |= self._dialect is SQLITE or not x.dtype.is_float()
            return slot if is_plain else f"NULLIF({slot}, {self._nan})"

        ends = [(f"{{0}} < {number('{1}', low)}", "{1}"), (f"{number('{0}', x)} > {{2}}", "{2}")]
        values = [end.value if isinstance(end, Constant) else math.nan for end in (low, high)]
        size = Size.of_any([x.size, low.size, high.size])
        if all(isinstance(value, int | float) and math.isfinite(value) for value in values):
            size = size._replace(most=max(low.size.most, high.size.most))
        cases = [case for case, value in zip(ends, values, strict=True) if value is not None]
        return self._writer.write(choice(cases, "{0}"), x, low, high, dtype=x.dtype, size=size)

    def _binade(self, x: Fragment) -> Fragment:
        """Return the power of two at or below the size of `x`, kept well within Float64."""
        low, high = self._two_to(-126), self._two_to(128)
        cases = [(f"ABS({{0}}) < {low}", low), (f"ABS({{0}}) > {high}", high)]
        size = self._unless(cases, "ABS({0})", x, size=Size())
        two = self._number(2.0)
        nearest = self._write(f"POWER({two}, ROUND(LN({{0}}) / LN({two})))", size)
        return self._unless([("{0} > {1}", "{0} / 2")], "{0}", nearest, size, size=Size())

    def log_base(self, x: Fragment, base: float) -> Fragment:
        """Change the base, and round off the last two bits as the other engines do."""
        log = self.divide(self.log(x), self._writer.constant(math.log(base)))
        unit = self._write(f"({{0}} * {self._two_to(-50)})", self._binade(log))
        rounded = f"(SIGN({{0}}) * FLOOR(ABS({{0}}) / {{1}} + {self._number(0.5)}) * {{1}})"
        size = Size(log.size.least / 2, log.size.most * 2)
        return self._write(rounded, log, unit, size=size)

    def narrowed(self, x: Fragment) -> Fragment:
        """Round to the nearest Float32, and keep that in a Float64."""
        args = [x]
        cases = [(f"ABS({{0}}) >= {self._number(_FLOAT32_OVERFLOW)}", f"{{0}} * {self._inf}")]
        plain = f"CAST(CAST({{0}} AS REAL) AS {self._dialect.double})"
        if self._dialect is not DUCKDB:
            cases.append((f"ABS({{0}}) <= {self._two_to(-150)}", "{0} * 0"))
        if self._dialect is SQLITE:
            # It has no Float32, but a sum with this much keeps just a Float32's bits of x.
            args.append(self._write(f"({{0}} * {self._number(1.5 * 2**29)})", self._binade(x)))
            plain = "({0} + {1} - {1})"
        size = Size(max(x.size.least / 2, 2.0**-149), min(x.size.most * 2, 2.0**128))
        return self._writer.write(choice(cases, plain), *args, dtype=FLOAT32, size=size)
