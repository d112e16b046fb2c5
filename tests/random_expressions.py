"""A frame of awkward values, and random row-wise expressions of it, as code."""

import datetime as dt
import random

import polars as pl

NAN, INF = float("nan"), float("inf")
SIZE = pl.Enum(["small", "large", "huge"])
NAMES = {"pl": pl, "c": pl.col, "dt": dt, "nan": NAN, "inf": INF, "SIZE": SIZE}

_INSTANTS = [0, -1, 1_615_705_200_000, 1_609_459_199_999, 951_782_400_123, -86_400_001, None]
_VALUES = {
    "f64": (pl.Float64, [0.0, 1.0, -2.5, 0.1, 49.0, 1000.0, 2.675, 1e300, NAN, INF, -INF, None]),
    "f32": (pl.Float32, [0.0, 1.0, -1.5, 0.1, 7.25, 16777216.0, NAN, INF, None]),
    "i64": (pl.Int64, [0, 1, -1, 7, -7, 49, 2**53 + 1, 2**63 - 1, None]),
    "i32": (pl.Int32, [0, 2, -3, 1000, 2**24 + 1, None]),
    "i8": (pl.Int8, [0, 1, -1, 3, 100, -128, None]),
    "u8": (pl.UInt8, [0, 1, 2, 200, None]),
    "u64": (pl.UInt64, [0, 3, 2**64 - 1, None]),
    "flag": (pl.Boolean, [True, False, None]),
    "text": (pl.String, ["", "a", " Ab\u2003", "ÀΣ😀xyz", "12", "-1.5", "small", "ab", None]),
    "kind": (pl.Categorical, ["b", "a", "ab", None]),
    "size": (SIZE, ["small", "large", "huge", None]),
    "day": (pl.Date, [0, -1, 18_628, 11_016, 20_087, None]),
    "naive": (pl.Datetime("ms"), _INSTANTS),
    "fine": (pl.Datetime("ns"), [0, -1, 1_609_459_199_999_999_999, 1_500_000, None]),
    "zoned": (pl.Datetime("ms", "America/New_York"), _INSTANTS),
    "span": (pl.Duration("us"), [0, -1, 1_500, -90_000_000, 86_400_000_000, 10**12 + 1, None]),
    "clock": (pl.Time, [0, 45_296_789_012_345, None]),
}


def awkward_frame(rows=60):
    rng, columns = random.Random(0), {}
    for name, (dtype, values) in _VALUES.items():
        chosen = values + rng.choices(values, k=rows - len(values))
        rng.shuffle(chosen)
        columns[name] = pl.Series(chosen, dtype=pl.Int64 if dtype.is_temporal() else dtype)
        columns[name] = columns[name].cast(dtype)
    return pl.DataFrame(columns).with_columns(pair=pl.struct(a="f64", b="i8"))


def _columns(*names):
    return [f"c({name!r})" for name in names]


# A capital letter in braces stands for any expression of that kind, and a small one for a leaf.
_LEAVES = {
    "N": [
        *_columns("f64", "f64", "f32", "i64", "i32", "i8", "u8", "u64"),
        *("c('pair').struct.field('a')", "c('pair').struct[1]"),
    ],
    "K": [
        *("0", "1", "2", "-3", "49", "1000", "0.1", "2.5", "-0.5", "nan", "inf"),
        *("pl.lit(3, pl.Int16)", "pl.lit(0.1, pl.Float32)", "pl.lit(None)"),
    ],
    "B": _columns("flag"),
    "S": _columns("text"),
    "C": _columns("text", "kind", "size"),
    "W": ["'small'", "'huge'", "'a'", "'ab'"],
    "T": _columns("day", "naive", "fine", "zoned"),
    "D": _columns("span"),
    "O": ["<", "<=", ">", ">=", "==", "!="],
    "A": ["+", "-", "*", "/", "//", "%"],
    "Y": [f"pl.{name}" for name in ("Float64", "Float32", "Int64", "Int32", "Int8", "UInt8")],
    "Q": ["True", "False"],
    "I": ["0", "1", "2", "3"],
    "H": ["sum", "min", "max"],
    "M": ["'half_to_even'", "'half_away_from_zero'"],
    "E": ["'both'", "'left'", "'right'", "'none'"],
    "F": ["abs", "sqrt", "exp", "log", "log10", "floor", "ceil", "sign", "neg", "sin"],
    "G": ["is_null", "is_not_null", "is_nan", "is_not_nan", "is_finite", "is_infinite"],
    "P": [
        *("year", "iso_year", "quarter", "month", "week", "weekday", "day", "ordinal_day"),
        *("hour", "minute", "second", "millisecond", "microsecond", "nanosecond"),
    ],
    "U": ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"],
}
_FORMS = {
    "N": [
        *("({N} {A} {N})", "({N} {A} {N})", "({N} {A} {K})", "({K} {A} {N})", "{N}.{F}()"),
        *("{N}.pow({K})", "{N}.cast(pl.Float64).pow({N})", "{N}.log({K})"),
        *("{N}.round({I}, {M})", "{N}.cast({Y}, strict=False)", "{B}.cast({Y})", "({B} + {N})"),
        *("{N}.clip({K}, {K})", "{N}.clip({N})", "{N}.clip(upper_bound={K})"),
        *("{N}.fill_null({K})", "{N}.fill_null({N})", "{N}.fill_nan({K})"),
        *("pl.when({B}).then({N}).otherwise({N})", "pl.when({B}).then({K}).otherwise({K})"),
        *("pl.when({B}, {B}).then({K}).when({B}).then({N})", "pl.coalesce({N}, {N}, {K})"),
        *("pl.{H}_horizontal({N}, {N})", "pl.{H}_horizontal({N}, {K})"),
        *("pl.sum_horizontal({B}, {B}, {B}, ignore_nulls={Q})", "{N}.replace({K}, {K})"),
        *("{N}.replace([0, 1, None], [5, None, 6])", "{N}.replace(list(range(12)), 3)"),
        "{C}.replace_strict(['a', 'small'], [1, 2], default={K})",
        *("{S}.str.len_chars()", "{S}.cast({Y}, strict=False)", "{T}.dt.{P}()"),
        *("c('clock').dt.{P}()", "{D}.dt.total_{U}(fractional={Q})", "{T}.cast(pl.Int64)"),
    ],
    "B": [
        *("({N} {O} {N})", "({N} {O} {K})", "({B} {O} {B})", "({C} {O} {W})", "({C} {O} {C})"),
        *("({T} {O} {T})", "({T} {O} dt.date(2021, 1, 1))", "({D} {O} {D})"),
        *("({T} {O} dt.datetime(1970, 1, 1, 0, 0, 0, 1200))", "({D} {O} dt.timedelta(hours=1))"),
        *("({B} & {B})", "({B} | {B})", "({B} ^ {B})", "(~{B})", "{N}.{G}()", "{C}.is_null()"),
        *("{N}.eq_missing({N})", "{C}.ne_missing({C})", "{N}.cast(pl.Boolean)"),
        *("{N}.is_between({K}, {N}, {E})", "pl.any_horizontal({B}, {B}, {B})"),
        *("{N}.is_in([0, 1, 1000, None], nulls_equal={Q})", "{N}.is_in([0.1, 0.0, nan])"),
        *("{N}.is_in(list(range(-5, 9)))", "{N}.is_in([nan, *(i / 10 for i in range(11))])"),
        *("{C}.is_in([{W}, {W}])", "{C}.is_in([*'abcdefghi', 'huge', None], nulls_equal={Q})"),
        *("{T}.is_in([dt.date(1970, 1, 1)])", "{T}.dt.is_leap_year()", "{B}.fill_null({Q})"),
        *("{S}.str.starts_with({W})", "{S}.str.starts_with({S})", "pl.max_horizontal({B}, {B})"),
    ],
    "S": [
        *("{S}.str.to_lowercase()", "{S}.str.strip_chars()", "{S}.str.strip_chars({W})"),
        *("{S}.str.slice({I})", "{S}.str.slice({I}, {I})", "{S}.str.slice(-2 * {I}, {I})"),
        *("{C}.cast(pl.String)", "{B}.cast(pl.String)", "c('i32').cast(pl.String)"),
    ],
    "C": [
        *("{S}", "{C}.fill_null({W})", "{C}.replace({W}, {W})", "{C}.cast(pl.Categorical)"),
        *("{C}.cast(SIZE, strict=False)", "pl.when({B}).then({C}).otherwise(pl.lit({W}))"),
        "{C}.replace([*'abcdefghi'], [*'bcdefghij'])",
    ],
    "T": [
        *("({T} + {D})", "({T} - {D})", "({T} + dt.timedelta(hours=36))", "{T}.dt.date()"),
        *("{T}.cast(pl.Date)", "{T}.cast(pl.Datetime('us'))", "{T}.fill_null({T})"),
        *("{T}.dt.convert_time_zone('Asia/Kolkata')", "pl.max_horizontal({T}, {T})"),
        *("{T}.clip(pl.date(2000, 1, 1))", "c('i8').cast(pl.Date)"),
    ],
    "D": [
        *("({T} - {T})", "({T} - {T})", "({D} + {D})", "({D} - {D})", "(-{D})", "{D}.abs()"),
        *("{D}.cast(pl.Duration('ms'))", "({T}.dt.time() - c('clock'))"),
    ],
}


def random_code(rng, depth, kind=None):
    """Return the code of an expression, which `eval` reads with NAMES. Polars refuses some."""
    kind = kind or rng.choice("NNNNBBBSCTD")
    if kind not in _FORMS or depth == 0:
        return rng.choice(_LEAVES[kind])
    text, *rest = rng.choice(_FORMS[kind]).split("{")
    for piece in rest:
        text += random_code(rng, rng.randrange(depth), piece[0]) + piece[2:]
    return text
