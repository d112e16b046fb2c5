"""A record gives what its row of a frame gives."""

import datetime as dt
import json
import pickle
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import saved_fits
from random_expressions import NAMES, awkward_frame, random_code
from test_contract import ALL
from ways import INF, NAN, build

import polars_scale as ps
from polars_scale._engines.python import function

c = pl.col
VALUES = [0.125, 0.25, 0.25, 0.375, 0.875, 3.0, 40.0, 7.0]
NEW = [*VALUES, None, NAN, INF, -INF, 0.0, -0.0, -1.0, -2.5, 0.3, 1e-300, 710.0, 1e30, -1e20]


def records_of(frame):
    """Give nanoseconds as text, as Python's times would drop them."""
    fine = pl.selectors.datetime("ns") | pl.selectors.time()
    return frame.with_columns(fine.dt.to_string("iso")).to_dicts()


def assert_same(found, expected, rel=0.0):
    assert list(found) == list(expected)
    for name, value in expected.items():
        assert type(found[name]) is type(value), name
        is_float = isinstance(value, float)
        assert found[name] == (pytest.approx(value, rel, 0, True) if is_float else value), name


def assert_agrees(fitted, frame, rel=0.0, records=None):
    expected = fitted.transform(frame.lazy()).select(fitted.outputs).collect()
    for record, row in zip(records or records_of(frame), expected.to_dicts(), strict=True):
        assert_same(fitted.transform_record(record), row, rel)


@pytest.mark.parametrize("call", ALL)
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int64, pl.UInt8])
def test_every_step_gives_the_bits_of_a_frame(call, dtype):
    train = pl.DataFrame({"x": VALUES, "g": list("abababba")}).cast({"x": dtype})
    new = pl.DataFrame({"x": NEW}).cast(dtype, strict=False)
    assert_agrees(ps.fit(train, build(call)), new)
    keyed = new.join(pl.DataFrame({"g": ["a", "b", "new", None]}), how="cross")
    for unseen in ("null", "global"):
        assert_agrees(ps.fit(train, build(call).over("g"), unseen=unseen), keyed)


@pytest.mark.parametrize("call", ALL)
def test_fractions_for_integers_and_integers_for_floats_lose_nothing(call):
    counts = pl.DataFrame({"x": [1, 2, 2, 3, 9]})
    fractions = pl.DataFrame({"x": [2.5, 0.25, NAN, 1e40]})
    assert_agrees(ps.fit(counts, build(call)), fractions)
    as_floats = counts.cast(pl.Float64)
    assert_agrees(ps.fit(as_floats, build(call)), as_floats, records=counts.to_dicts())
    assert_agrees(ps.fit(counts, build(call)), counts, records=as_floats.to_dicts())


@pytest.mark.parametrize("name", saved_fits.EXPRS)
def test_saved_fits_serve_records(name):
    assert_agrees(saved_fits.fit(name), saved_fits.TRAIN, 1e-14)
    for path in Path(__file__).parent.glob(f"saved/*/{name}.json"):
        assert_agrees(ps.load(path), saved_fits.TRAIN, 1e-14)


@pytest.mark.parametrize("seed", range(4))
def test_random_row_wise_expressions(seed):
    rng, frame, compared = random.Random(seed), awkward_frame(30), 0
    records = records_of(frame)
    for _ in range(150):
        code = random_code(rng, 3)
        try:
            fitted = ps.fit(frame, out=eval(code, NAMES), remainder="drop")
            expected = fitted.transform(frame.lazy()).collect()
        except TypeError, ValueError, pl.exceptions.PolarsError:
            continue
        compared += 1
        # Python has no Float32 functions, and rounding a Float64 one may differ in the last bit.
        rel = 2e-7 if expected.dtypes == [pl.Float32] else 0.0
        for record, row in zip(records, expected.to_dicts(), strict=True):
            try:
                assert_same(fitted.transform_record(record), row, rel)
            except AssertionError as error:
                raise AssertionError(f"{code} on {record}") from error
    assert compared > 90


@pytest.mark.parametrize("step", ["log()", "log10()", "log1p()", "symlog()", "boxcox()"])
def test_ties_after_a_log_fall_in_the_same_bins(step):
    frame = pl.DataFrame({"x": np.random.default_rng(0).lognormal(0, 2, 501)})
    assert_agrees(ps.fit(frame, build(step).scale.bin(500, method="quantile")), frame)


def test_keys_of_any_dtype_find_their_groups():
    frame = awkward_frame().with_columns(
        x=pl.int_range(60) ** 2, cents=c("i8").cast(pl.Decimal(9, 2))
    )
    for keys in [*([name] for name in frame.drop("x", "pair").columns), ["f64", "text", "day"]]:
        assert_agrees(ps.fit(frame, c("x").scale.zscore().over(keys)), frame)


def test_categories_and_folds():
    train = pl.DataFrame({"k": [*"aaabbbcc", None, "d"], "y": [0, 1, 1, 0, 0, 1, 1, 0, 1, 0]})
    train = train.with_row_index("row").with_columns(g=c("row") // 6)
    steps = ["lump(keep=2)", "ordinal(strict=False)", "frequency()", "impute('mode')", "woe('y')"]
    steps += ["target_encode('y', fold='row')", "lump(min_count=2).scale.onehot()"]
    new = train.with_columns(c("k").replace("d", "new"), c("row").replace(2, None))
    for step in steps:
        for expr in (build(step, "k"), build(step, "k").over("g")):
            fitted = ps.fit(train, expr)
            assert_agrees(fitted, new)
            assert_agrees(fitted, new.drop("row", "y"))


def test_an_array_is_a_list():
    frame = pl.DataFrame(
        {"x": pl.Series([[1, 2], [3, None], [7, 9], None], dtype=pl.Array(int, 2))}
    )
    fitted = ps.fit(frame, c("x").scale.minmax())
    assert_agrees(fitted, frame)
    assert fitted.transform_record({"x": np.array([2.5, 9])}) == {"x": [0.25, 1.0]}
    with pytest.raises(ps.DataError, match=r"'x' .* a list of 2 items"):
        fitted.transform_record({"x": [1]})


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
def test_local_times_of_any_century(zone):
    instants = [
        dt.datetime(year, month, 1) for year in (1800, 2024, 2099, 2150) for month in (1, 7)
    ]
    frame = pl.DataFrame({"x": pl.Series(instants).dt.convert_time_zone(zone)})
    assert_agrees(ps.fit(frame, c("x").scale.cyclic("day"), c("x").dt.week()), frame)


def test_json_text_gives_the_rows_of_its_frame():
    frame = awkward_frame().select("day", "naive", "fine", "zoned", "span", "clock", "size", "pair")
    frame = frame.with_columns(pair=pl.struct(a=pl.lit(1.5)), cents=pl.lit(Decimal("19.99")))
    fitted = ps.fit(
        frame,
        pl.exclude("size", "pair").scale.quantile(),
        c("zoned", "naive").scale.cyclic("day"),
        c("size").scale.onehot(),
        c("pair").struct.field("a"),
    )
    assert_agrees(fitted, frame, records=json.loads(frame.write_json()))


@pytest.mark.parametrize(
    ("train", "value", "expected"),
    [
        ([0.0, 10.0], np.float32(2.5), 0.25),
        ([0.0, 10.0], Decimal("2.5"), 0.25),
        ([0.0, 10.0], True, 0.1),
        ([0, 10], np.uint8(5), 0.5),
        ([0, 10], Decimal("2.5"), 0.25),
        ([2**62, 2**62 + 4], 2**62 + 1, 0.25),
        ([0, 2**62], 2**64, 4.0),
        ([False, True], np.True_, 1.0),
        ([False, True], 0.5, 0.5),
        (pl.Series([0, 8], dtype=pl.UInt8), -8, -1.0),
        (pl.Series([0, 8], dtype=pl.Int8), 800, 100.0),
        (pl.Series([0, 1], dtype=pl.Float32), 1e100, 1e100),
        ([Decimal("0.0"), Decimal("1.0")], "0.5", 0.5),
        ([Decimal("0.0"), Decimal("1.0")], "0.125", 0.125),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 3)], "2024-01-02", 0.5),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 3)], "2024-01-01T12:00", 0.25),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 3)], np.datetime64("2024-01-02"), 0.5),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 3)], pd.NaT, None),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 3)], np.datetime64("NaT", "s"), None),
        (pl.Series([0, 8]).cast(pl.Datetime("ns")), pd.Timestamp(2), 0.25),
        (pl.Series([0, 8]).cast(pl.Datetime("ms")), "1970-01-01 00:00:00.0005", 0.0625),
        (pl.Series([0, 8]).cast(pl.Datetime("ms", "UTC")), "1970-01-01T02:00:00.004+02:00", 0.5),
        (pl.Series([0, 8]).cast(pl.Duration("ns")), np.timedelta64(-2, "ns"), -0.25),
        (pl.Series([0, 8]).cast(pl.Duration("ns")), pd.Timedelta(-2), -0.25),
        ([dt.timedelta(0), dt.timedelta(hours=2)], "PT30M", 0.25),
        ([dt.time(0), dt.time(8)], "02:00", 0.25),
    ],
)
def test_values_of_other_types_keep_their_meaning(train, value, expected):
    fitted = ps.fit(pl.DataFrame({"x": train}), c("x").scale.minmax())
    assert fitted.transform_record({"x": value}) == {"x": expected}


def test_a_step_over_many_integer_columns_takes_any_mix_of_fractions():
    rng = np.random.default_rng(0)
    train = pl.DataFrame(rng.integers(0, 9, (5, 12)))
    new = pl.DataFrame(rng.integers(0, 18, (50, 12)) / 2)
    assert_agrees(ps.fit(train, ps.normalize_rows(train.columns)), new, 1e-14)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("x", "12", "was fitted as Float64, but got '12'; give a number"),
        ("x", [1.0] * 999, "give a number"),
        pytest.param("x", 10**5000, "give a number", id="huge"),
        ("x", 0, r"outside the domain of log \(got 0.0\)"),
        ("n", "many" * 999, "give a number"),
        ("city", 3, "give text"),
        ("city", "Oslo", r"does not know \(got city='Oslo'\)"),
        ("size", "huge", "does not know"),
        ("day", "31/01/2024", "such as '2024-03-31'"),
        ("day", 20240131, "such as '2024-03-31'"),
        ("day", "2024-01-31T00:00Z", "without an offset"),
        ("at", "2024-01-31T00:00", "with an offset"),
    ],
)
def test_a_bad_value_gets_a_short_error_that_names_its_field(field, value, message):
    record = {"x": 1.0, "n": 1, "city": "Rome", "size": "small", "day": dt.date(2024, 1, 1)}
    record["at"] = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    fitted = ps.fit(
        pl.DataFrame([record]).cast({"size": pl.Enum(["small"])}),
        c("x").scale.log(),
        c("n", "day", "at").scale.minmax(),
        c("city", "size").scale.onehot(),
    )
    with pytest.raises(ps.DataError, match=f"^column '{field}' .*{message}") as caught:
        fitted.transform_record(record | {field: value})
    assert len(str(caught.value)) < 200


@pytest.fixture
def fitted():
    train = pl.DataFrame({"x": [0, 10, 0, 100], "y": [0.0, 1, 2, 4], "g": list("aabb")})
    return ps.fit(train, c("x").scale.minmax().over("g"), c("y").scale.minmax())


def test_an_absent_key_is_an_error_unless_it_is_skipped(fitted):
    record = defaultdict(float, x=5, g="a", other=object())
    with pytest.raises(ps.DataError, match=r"'y' is absent .* skip="):
        fitted.transform_record(record)
    assert fitted.transform_record(record, skip="y") == {"x": 0.5}
    assert fitted.transform_record({"y": 1}, skip=iter(["g"])) == {"y": 0.25}
    with pytest.raises(ValueError, match="must name inputs"):
        fitted.transform_record(record, skip=["z"])
    with pytest.raises(TypeError, match="expected a mapping"):
        fitted.transform_record([5, 1, "a"])


def test_an_unseen_group_is_named(fitted):
    with pytest.raises(ps.DataError, match=r"'x' had no usable value .*\(got g='c'\)"):
        fitted.transform_record({"x": 1, "y": 1, "g": "c"})


def test_threads_share_a_fit_from_its_first_call(fitted):
    records = [{"x": i / 2, "y": i, "g": "ab"[i % 2]} for i in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(fitted.transform_record, records))
    assert found == fitted.transform(pl.DataFrame(records)).select("x", "y").to_dicts()
    assert pickle.loads(pickle.dumps(fitted)).transform_record(records[1]) == found[1]


def test_names_and_values_stay_out_of_the_generated_source(monkeypatch):
    sources, define = [], function._defined
    monkeypatch.setattr(function, "_defined", lambda text: sources.append(text) or define(text))
    odd = "odd'\"\n{0}\\"
    frame = pl.DataFrame({odd: [odd, "b"], "x": [31415.0, 27182.0]})
    text = c(odd).str.strip_chars("odd'").replace("b", odd)
    assert_agrees(ps.fit(frame, text.scale.onehot(), c("x").scale.center().over(odd)), frame)
    assert sources
    assert not any(word in source for source in sources for word in ("odd", "31415", "27182"))


def test_a_long_chain_and_a_wide_step():
    frame = pl.DataFrame({"x": np.arange(3000.0)})
    chain = c("x")
    for _ in range(40):
        chain = chain.scale.symlog().scale.zscore()
    assert_agrees(ps.fit(frame, chain), frame.head(3))
    found = ps.fit(frame, c("x").scale.onehot()).transform_record({"x": 7})
    assert [name for name, value in found.items() if value] == ["x_7.0"]
