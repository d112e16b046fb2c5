"""Each operation gives in every database what it gives in Polars, bit for bit."""

import datetime as dt
import itertools
import math

import numpy as np
import polars as pl
import pytest
from databases import DATABASES, assert_gives

from polars_scale._engines.polars.expressions import Translator, lowered
from polars_scale._engines.polars.scopes import StageScope
from polars_scale._engines.sql.dialects import DIALECTS
from polars_scale._engines.sql.query import select
from polars_scale._formula.functions import coalesce, match, maximum, minimum, where
from polars_scale._formula.nodes import Call, Input, Known, Lookup, Rank, known

FLOATS = [0.0, 5e-324, 3e-200, 1e-162, 0.125, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 1000.0, 709.9, 745.2]
FLOATS += [2.0**52 + 1, 1.35e154, 1e300, 1.7976931348623157e308, math.inf]
FLOATS += [-value for value in FLOATS[1:]] + [math.nan, None]
BOOLEAN, STRING, FLOAT64, INT64 = pl.Boolean(), pl.String(), pl.Float64(), pl.Int64()


@pytest.fixture(scope="module", params=DATABASES)
def database(request):
    opened = request.param()
    yield opened
    opened.connection.close()


def pairs(values, dtype):
    rows = list(itertools.product(values, repeat=2))
    return pl.DataFrame(rows, {"a": dtype, "b": dtype}, orient="row")


def inputs(frame):
    return [Input(name, dtype) for name, dtype in frame.schema.items()]


def written(database, nodes):
    return select(nodes, ["t"], DIALECTS[database.dialect])


def assert_agrees(database, frame, nodes):
    frame = database.held(frame)
    columns = {name: pl.col(name) for name in frame.columns}
    translator = Translator(scope := StageScope(), columns, elementwise=False)
    exprs = translator.translate(lowered(list(nodes.values())))
    database.load(frame)
    for stage in scope.stages:
        frame = frame.with_columns(stage)
    expected = frame.with_columns(**dict(zip(nodes, exprs, strict=True))).select(list(nodes))
    assert_gives(database, written(database, nodes), expected)


def calls(names, *args, dtype=None):
    return {name: Call(name, args, dtype or args[0].dtype) for name in names.split()}


def test_floats_overflow_underflow_and_leave_their_domains_without_an_error(database):
    frame = pairs(FLOATS, FLOAT64)
    a, b = inputs(frame)
    nodes = calls("add subtract multiply divide floor_divide modulo power maximum minimum", a, b)
    nodes |= calls("negate abs sign sqrt floor ceil round log log1p exp sin cos", a)
    nodes |= {"sum": Call("sum", (a, b, known(1.0)), FLOAT64), "clip": a.clip(minimum(b, 3.0), 3.0)}
    nodes |= {"above": a.clip(None, b), "cents": a.apply("round", 2)}
    nodes |= {f"log{base}": a.apply("log_base", base) for base in (2.0, 10.0, 0.3)}
    nodes |= {f"expm1 {rate}": Call("expm1", (a, known(rate)), FLOAT64) for rate in (1.0, 1e-20)}
    nodes |= {f"times {c}": a * c for c in (1e200, 1e-200, 0.0)} | {"shifted": a + 1e308}
    nodes |= {"score": a.clip(1e-12, 1 - 1e-12).apply("normal_score")}
    assert_agrees(database, frame, nodes)


def test_nan_is_above_every_number_and_is_not_null(database):
    frame = pairs([0.0, 1.0, -2.0, math.inf, math.nan, None], FLOAT64)
    a, b = inputs(frame)
    ratio, root = a / b, b.apply("sqrt")
    nodes = calls("less less_equal equal", ratio, root, dtype=BOOLEAN)
    nodes |= calls("is_null is_nan is_finite cast", ratio, dtype=BOOLEAN)
    nodes |= {"filled": coalesce(ratio, 7.0), "power": Call("power", (ratio, root), FLOAT64)}
    derived = [maximum(ratio, root), minimum(ratio, a), where(a > 0, root, ratio), ratio.clip(root)]
    derived += [coalesce(ratio, root) + 1, where(a > 0, a, math.nan)]
    derived += [Lookup(pl.Series([math.nan, None]), (a > 0).cast(INT64))]
    nodes |= {f"nan {i}": node.test("is_nan") for i, node in enumerate(derived)}
    assert_agrees(database, frame, nodes)


def test_logs_and_float32_keep_every_bit(database):
    rng = np.random.default_rng(0)
    values = np.concatenate([np.exp(rng.normal(0, 30, 1000)), 10.0 ** np.arange(-20, 21)])
    halves = (np.arange(1.0, 20) * 2**-24 + 1).tolist()
    frame = pl.DataFrame({"x": [*values, *halves, *FLOATS]})
    (x,) = inputs(frame)
    narrow = x.cast(pl.Float32())
    nodes = {f"log{base}": x.apply("log_base", base) for base in (2.0, 10.0)}
    nodes |= {"narrow": narrow, "square": narrow * narrow, "root": narrow.apply("sqrt")}
    nodes |= {"tenth": narrow * Known(0.1, pl.Float32()), "rounded": narrow.apply("round", 1)}
    assert_agrees(database, frame, nodes)


def test_constants_are_read_with_the_same_bits(database):
    rng = np.random.default_rng(0)
    values = [*(rng.normal(size=1500) * 10.0 ** rng.integers(-320, 300, 1500)).tolist(), *FLOATS]
    frame = pl.DataFrame({"i": range(len(values))})
    assert_agrees(database, frame, {"entry": Lookup(pl.Series(values), *inputs(frame))})
    nodes = {str(i): Known(value, FLOAT64) for i, value in enumerate(values)}
    assert_agrees(database, frame.head(1), nodes)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (pl.Int8(), [-128, -7, -1, 0, 2, 127, None]),
        (pl.UInt32(), [0, 2, 7, 2**31 + 1, None]),
        (pl.Int64(), [-(2**31) - 1, -7, -1, 0, 2, 2**31 + 5, None]),
    ],
    ids=str,
)
def test_integers_round_down_and_wrap(database, dtype, values):
    frame = pairs(values, dtype)
    a, b = inputs(frame)
    nodes = calls("add subtract multiply floor_divide modulo maximum minimum", a, b)
    nodes |= calls("abs sign" + " negate" * dtype.is_signed_integer(), a)
    nodes |= {"by 7": a // 7, "mod 7": a % 7, "clip": a.clip(minimum(b, 100), 100)}
    assert_agrees(database, frame, nodes)


def test_an_overflow_of_64_bits_fails(database):
    database.load(frame := pl.DataFrame({"x": [2**62]}))
    with pytest.raises(database.error, match=r"(?i)overflow|out of range|64 bits"):
        database.rows(written(database, {"y": inputs(frame)[0] * 2}))


def test_casts(database):
    texts = ["12", "+12", "-12", "300", " 1", "1 ", "", "-", "1.0", "1e-3", ".5", "5.", "x", "1_0"]
    texts += ["inf", "-Infinity", "NaN", "0x10", "1\n", "9" * 30, str(2**63 - 1), None]
    floats = [-128.9, -0.9, 2.5, 3.5, 255.9, 256.0, 2.0**62 + 1024, -(2.0**63), 1e30, *FLOATS]
    integers = [-129, -1, 0, 255, 2**53 + 1, 2**63 - 1, None]
    numbers = [pl.Int8(), pl.UInt8(), INT64]
    for values, targets in [
        (texts, [*numbers, pl.Enum(["x", "12"]), *[FLOAT64] * (database.dialect != "sqlite")]),
        (floats, [*numbers, BOOLEAN, *[pl.UInt64()] * (database.dialect != "sqlite")]),
        (integers, [*numbers, pl.UInt64(), FLOAT64, pl.Float32(), BOOLEAN, STRING]),
        ([True, False, None], [*numbers, FLOAT64, STRING]),
    ]:
        frame = pl.DataFrame({"x": values})
        nodes = {str(dtype): Call("try_cast", (*inputs(frame),), dtype) for dtype in targets}
        assert_agrees(database, frame, nodes)


def test_a_cast_that_does_not_fit_fails(database):
    database.load(frame := pl.DataFrame({"x": [1.0, 0.0]}))
    (x,) = inputs(frame)
    for bad in (x * 300, x / x):
        with pytest.raises(database.error, match="a cast to Int8 failed"):
            database.rows(written(database, {"y": bad.cast(pl.Int8())}))


def test_arrays_are_read_and_written(database):
    dtype = pl.Array(pl.Float32, 2)
    frame = pl.DataFrame({"x": [[0.1, 2.0], [None, 3.0], None]}, {"x": dtype})
    (x,) = inputs(frame)
    items = [Call("item", (x,), pl.Float32(), position) for position in (1, 0)]
    swapped = Call("array", tuple(item * item for item in items), dtype)
    nodes = {"y": where(x.test("is_null"), Known(None, dtype), swapped)}
    if database.dialect == "sqlite":
        with pytest.raises(ValueError, match="column 'y' needs a column of Array"):
            written(database, nodes)
    else:
        assert_agrees(database, frame, nodes)


def test_text_goes_by_code_points(database):
    frame = pairs(["", "a", "B", "b ", " é😀e\u0301 ", "\\'{0}", "\tZ", None], STRING)
    a, b = inputs(frame)
    nodes = calls("less less_equal equal", a, b, dtype=BOOLEAN) | calls("lowercase", a)
    nodes |= {"length": Call("length", (a,), pl.UInt32()), "strip": a.apply("strip", " \t\\é}")}
    for start, length in [(0, 0), (1, 3), (9, 1), (2, 2**62)]:
        nodes[f"slice {start}"] = Call("slice", (a, known(start), known(length)), STRING)
    assert_agrees(database, frame, nodes)


@pytest.mark.parametrize(
    ("text", "failing"), [("AÉİẞЖ", ["sqlite"]), ("ΟΔΟΣ", ["sqlite", "duckdb", "postgres"])]
)
def test_lowercase_is_right_or_fails(database, text, failing):
    frame = pl.DataFrame({"x": [text]})
    nodes = calls("lowercase", *inputs(frame))
    if database.dialect in failing:
        with pytest.raises(database.error, match="cannot lower the case of"):
            assert_agrees(database, frame, nodes)
    else:
        assert_agrees(database, frame, nodes)


def test_dates_and_zones(database):
    hours = np.concatenate([np.arange(-900_000, 1_300_000, 1511), np.arange(473_000, 482_000, 5)])
    changes = [1_710_054_000_000_000 + step for step in (-1, 0, 1)]
    ticks = pl.Series([*(hours * 3_600_000_000 - 1).tolist(), *changes, None])
    instants = ticks.cast(pl.Datetime("us", "UTC"))
    frame = pl.DataFrame({"at": instants, "day": instants.dt.date(), "time": instants.dt.time()})
    at, day, time = inputs(frame)
    nodes = {f"ticks {x.key}": Call("ticks", (x,), INT64) for x in (at, day, time)}
    nodes |= {f"back {x.key}": nodes[f"ticks {x.key}"].cast(x.dtype) for x in (at, day, time)}
    for zone in ("America/New_York", "Australia/Lord_Howe", "Africa/Casablanca", "UTC"):
        nodes[zone] = Call("wall_time", (at,), pl.Datetime("us"), zone)
    for part in ("year", "month", "day", "ordinal_day", "weekday", "week", "is_leap_year"):
        dtype = BOOLEAN if part == "is_leap_year" else pl.Int32()
        nodes[part] = Call("date_part", (day,), dtype, part)
        nodes[f"local {part}"] = Call("date_part", (nodes["America/New_York"],), dtype, part)
    assert_agrees(database, frame, nodes)


@pytest.mark.parametrize("size", [0, 1, 15, 24, 31, 32, 383, 1024])
def test_ranks_count_ties_and_go_by_group(database, size):
    thresholds = np.sort(np.random.default_rng(size).integers(0, size + 1, size)) / 10
    values = [*(np.arange(-1, size + 2) / 10), math.inf, -math.inf]
    frame = pl.DataFrame({"x": values}).join(pl.DataFrame({"g": [0, 1, 2]}), how="cross")
    x, g = inputs(frame)
    nodes = {"all": Rank(thresholds, np.array([0, size]), (x,))}
    if size:
        nodes["grouped"] = Rank(thresholds, np.array([0, size // 3, size // 3, size]), (x, g))
    assert_agrees(database, frame, nodes)


@pytest.mark.parametrize("height", [0, 5, 40])
def test_null_keys_match_null(database, height):
    texts = pl.DataFrame({"s": [None, "a", "A", "a ", "{0}'\\", "", "é"]})
    numbers = pl.DataFrame({"n": [None, 0.0, 0.1, math.inf, math.nan, -3.0, 1e-300]})
    frame = texts.join(numbers, how="cross").with_columns(d=dt.date(2020, 1, 1), e=None)
    frame = frame.cast({"e": pl.Boolean})
    table = frame.fill_nan(None).unique(maintain_order=True).head(height)
    assert_agrees(database, frame, {"row": match(table, tuple(inputs(frame)))})
