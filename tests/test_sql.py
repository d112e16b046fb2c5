"""`Fitted.to_sql` gives the rows of `transform`, on real databases."""

import datetime as dt
import math
import random
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import test_contract
from databases import DATABASES, DuckDB, SQLite, assert_gives
from random_expressions import NAMES, awkward_frame, random_code
from ways import INF, NAN, build

import polars_scale as ps

c, x = pl.col, pl.col("x")
AWKWARD = [
    "it's",
    '"; DROP TABLE t; --',
    "'); DROP TABLE t; --",
    "back\\",
    "\\'",
    "{0} {j} }",
    "%s ? $1 :a",
    "/* é😀\n",
    "true",
    "_ps_0",
]


@pytest.fixture(scope="module", params=DATABASES)
def database(request):
    opened = request.param()
    yield opened
    opened.connection.close()


def loaded(database, fitted, frame, table="t"):
    """Store a frame, and return the query for it."""
    database.load(frame, table)
    return fitted.to_sql((table,), dialect=database.dialect, schema=frame.schema)


def assert_agrees(database, fitted, frame, table="t"):
    frame = database.held(frame)
    query = loaded(database, fitted, frame, table)
    assert_gives(database, query, fitted.transform(frame), tolerance=1e-12)


def training(dtype, rows=120):
    """Return skewed values with ties, in 15 groups, with columns for steps that read others."""
    rng = np.random.default_rng(0)
    keys = pl.Series([None, *AWKWARD, "a", "A", "a ", ""])
    values = np.round(rng.lognormal(-0.7, 1, rows), 1)
    frame = pl.DataFrame(
        {
            "x": pl.Series(values * 10 if dtype.is_integer() else values).cast(dtype),
            "g": keys.gather(np.arange(rows) % len(keys)),
            "y": rng.integers(0, 2, rows),
            "w": rng.random(rows),
            "fold": rng.permutation(rows),
        }
    )
    return frame.with_columns(x=pl.when(c("fold") % 11 > 0).then(x))


@pytest.mark.parametrize("call", test_contract.ALL)
def test_every_call_agrees_with_groups_gaps_and_awkward_names(database, call):
    name = "x'\";\\ {0}"
    for dtype in (pl.Float64(), pl.Float32(), pl.Int64()):
        train = training(dtype).rename({"x": name})
        extremes = [NAN, INF, -INF, 0.0, -0.35, 0.123, 1e-300, 1e30, -1e30, 800.0]
        values = pl.Series(name, extremes if dtype.is_float() else [0, -4, 10**12]).cast(dtype)
        new = train.head(len(values)).with_columns(values)
        new = pl.concat([train, new, new.with_columns(g=pl.lit("unseen"))])
        step = build(call, name)
        for expr in (step, step.over("g")):
            fitted = ps.fit(train, expr, unseen="global")
            try:
                fitted.transform(database.held(new))
            except ps.DataError:
                with pytest.raises(database.error, match="column "):
                    database.rows(loaded(database, fitted, new))
                assert_agrees(database, fitted, train, name)
            else:
                assert_agrees(database, fitted, new, name)


@pytest.mark.parametrize(
    "call",
    [
        *("lump(min_count=8)", "ordinal(strict=False)", "frequency()", "impute('mode')"),
        *("woe('y')", "target_encode('y', fold='fold')", "onehot(strict=False, drop_first=True)"),
    ],
)
def test_encoders_agree_on_awkward_and_unseen_categories(database, call):
    train = training(pl.Float64()).head(110)
    new = pl.concat([train, train.head(2).with_columns(g=pl.lit("unseen"), fold=None)])
    fitted = ps.fit(train, build(call, "g"))
    assert_agrees(database, fitted, new)
    assert_agrees(database, fitted, new.drop("fold", "y"))


def test_a_fold_is_never_ignored_for_lack_of_a_schema():
    fitted = ps.fit(training(pl.Float64()), c("g").scale.target_encode("y", fold="fold"))
    with pytest.raises(ValueError, match=r"fold from \['fold'\].*`schema`"):
        fitted.to_sql("t")


@pytest.mark.parametrize("log", ["log", "log2", "log10", "log1p", "symlog", "boxcox", "yeojohnson"])
def test_bins_and_ties_agree_after_a_log(database, log):
    frame = pl.DataFrame({"x": np.random.default_rng(1).integers(1, 60, 500) / 7})
    first = getattr(x.scale, log)().scale
    outputs = {"bin": first.bin(40, method="quantile"), "level": first.quantile()}
    assert_agrees(database, ps.fit(frame, **outputs), frame)


def test_64_bit_integers_keep_their_differences(database):
    values = [0, *(1_800_000_000_000_000_000 + i for i in range(4))]
    frame = pl.DataFrame({"x": values})
    steps = {"robust": x.scale.robust(), "level": x.scale.quantile()}
    fitted = ps.fit(frame, **steps, bin=x.scale.bin([values[2]]), remainder="drop")
    _, rows = database.rows(loaded(database, fitted, frame))
    assert rows[1:] == [(-0.5, 0.25, 0), (0, 0.5, 1), (0.5, 0.75, 1), (1, 1, 1)]


@pytest.mark.parametrize(
    "dtype",
    [
        *(pl.Boolean(), pl.Int8(), pl.UInt64(), pl.Decimal(9, 2), pl.Date(), pl.Duration("us")),
        *(pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo"), pl.Time()),
    ],
    ids=str,
)
def test_other_dtypes_are_values_keys_and_categories(database, dtype):
    values = pl.Series([0, 1, 1, 3, 9, None, *range(20, 40)])
    frame = pl.DataFrame({"x": (values * 1000 if dtype == pl.Time else values).cast(dtype)})
    frame = frame.with_row_index("i")
    steps = [x.scale.zscore().alias("z"), x.scale.quantile().alias("q"), x.scale.onehot()]
    steps += [x.scale.bin(3).alias("b"), c("i").scale.center().over("x")]
    fitted = ps.fit(frame, steps, remainder="drop")
    if database.dialect == "sqlite" and dtype == pl.Duration:
        with pytest.raises(ValueError, match="column 'z' needs a column of Duration"):
            fitted.to_sql("t", dialect="sqlite")
    else:
        assert_agrees(database, fitted, frame)


def test_cycles_follow_wall_time_across_a_change_of_clocks(database):
    start, end = dt.datetime(2024, 3, 8), dt.datetime(2025, 1, 3)
    times = pl.datetime_range(start, end, "317m", time_zone="America/New_York", eager=True)
    frame = pl.DataFrame({"x": times})
    steps = [x.scale.cyclic(period).name.suffix(period) for period in ("day", "week", "year")]
    fitted = ps.fit(frame, steps, slot=x.scale.time_of_day("15m"), remainder="drop")
    assert_agrees(database, fitted, frame)


@pytest.mark.parametrize("database", [SQLite], indirect=True)
def test_sqlite_reads_iso_text_to_the_microsecond(database):
    start = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    train = pl.DataFrame({"x": [start, start + dt.timedelta(microseconds=1)]})
    query = ps.fit(train, x.scale.minmax(), remainder="drop").to_sql("t", dialect="sqlite")
    texts = ["2024-01-01", "2024-01-01T00:00:01Z", "2024-01-01 05:30:00.999999+05:30"]
    database.load(pl.DataFrame({"x": [*texts, "2023-12-31 23:59:59.5", None]}))
    assert database.rows(query)[1] == [(0,), (1e6,), (999_999,), (-5e5,), (None,)]
    for bad in ("soon", "2024-13-01", 1_704_067_200):
        database.load(pl.DataFrame({"x": [bad]}))
        with pytest.raises(database.error, match=f"such as {bad}"):
            database.rows(query)


def test_row_wise_steps_come_before_between_and_after(database):
    frame = training(pl.Float64()).with_columns(day=(c("fold") * 9).cast(pl.Date))
    fitted = ps.fit(
        frame,
        x.replace(0.5, None).scale.impute("median").scale.log1p().scale.zscore(),
        c("g").fill_null("missing").str.strip_chars().scale.onehot(),
        burden=(c("y") / (x - 0.1).round(1))
        .fill_nan(3)
        .scale.robust()
        .clip(-5, 5)
        .cast(pl.Float32),
        seasonal=c("w").scale.zscore().over(c("day").dt.month()),
        guarded=pl.when(x > 1).then((x - 1).scale.log()),
        remainder="drop",
    )
    assert_agrees(database, fitted, frame)


def test_random_row_wise_expressions_agree_or_are_refused(database):
    # Without what the manual says makes a query fail: overflow, nanoseconds and a capital sigma.
    frame = awkward_frame().with_columns(
        c("i64", "u64").clip(upper_bound=2**30),
        c("text").str.replace("ÀΣ", "é"),
        c("fine").dt.truncate("1us"),
        (c("clock").to_physical() // 1000 * 1000).cast(pl.Time),
    )
    lacking = {"duckdb": [], "postgres": ["pair"], "sqlite": ["pair", "span"]}[database.dialect]
    frame = database.held(frame.drop(lacking))
    database.load(frame)
    rng, agreed = random.Random(0), 0
    for _ in range(200):
        code = random_code(rng, 2)
        try:
            fitted = ps.fit(frame, y=eval(code, NAMES), remainder="drop")
            expected, query = fitted.transform(frame), fitted.to_sql("t", dialect=database.dialect)
        except TypeError, ValueError, pl.exceptions.PolarsError:
            continue
        assert_gives(database, query, expected, 1e-12)
        agreed += 1
    assert agreed > 120


def test_steps_across_columns(database):
    values = np.random.default_rng(2).normal(size=(6, 90))
    values *= np.array([[1], [0], [1e-200], [1e200], [1e307], [1]])
    frame = pl.DataFrame(values, [f"x{i}" for i in range(90)])
    frame[5, "x3"] = None
    steps = [ps.normalize_rows(pl.all(), norm=norm) for norm in ("l1", "l2", "max")]
    for step in [*steps, ps.polynomial(c("x0", "x1", "x3"), degree=3)]:
        assert_agrees(database, ps.fit(frame, step), frame)


@pytest.mark.parametrize("copies", [1, 3])
def test_names_and_categories_stay_text(database, copies):
    texts = [text * times for text in AWKWARD for times in range(1, copies + 1)]
    frame = pl.DataFrame({"x": texts, **{name: range(len(texts)) for name in AWKWARD}})
    labelled = c(AWKWARD[0]).scale.bin(len(texts), labels=texts).alias("label")
    fitted = ps.fit(frame, x.scale.onehot(), c(AWKWARD).scale.minmax(), labelled)
    for table in (AWKWARD[1], "a.b", "_ps_stage0"):
        assert_agrees(database, fitted, frame, table)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (x.scale.log(), r"column 'x' has values at or below 0.*such as -1"),
        (x.scale.zscore().over("g"), r"column 'x' had no usable value.*such as g=it's"),
        (c("g").scale.onehot(), r"column 'g' has .*such as g=it's"),
    ],
)
def test_the_query_fails_where_transform_raises_even_if_no_one_reads_it(database, step, message):
    train = pl.DataFrame({"x": [1.0, 2.0], "g": "a"})
    fitted = ps.fit(train, step)
    assert_agrees(database, fitted, train)
    assert_agrees(database, fitted, train.clear())
    query = loaded(database, fitted, pl.DataFrame({"x": [1.0, -1.0], "g": ["a", "it's"]}))
    # SQLite doubles the quotes in its message.
    message = message.replace("'", "'+")
    for outer in (query, f"SELECT COUNT(*) FROM ({query}) AS scaled"):
        with pytest.raises(database.error, match=message):
            database.rows(outer)


def test_a_column_of_a_finer_type_fails_until_the_schema_says_so(database):
    day, noon = dt.date(2020, 1, 1), dt.datetime(2020, 1, 2, 12)
    for train, new in [([1, 3], [2.5]), ([day, day.replace(day=3)], [noon])]:
        fitted = ps.fit(pl.DataFrame({"x": train}), x.scale.minmax(), remainder="drop")
        query = loaded(database, fitted, pl.DataFrame({"x": new}))
        assert database.rows(query)[1] == [(0.75,)]
        with pytest.raises(database.error, match="give to_sql the table"):
            database.rows(fitted.to_sql("t", dialect=database.dialect))


def test_settings_of_the_database_change_no_match(database):
    texts = ["a", "A", "\\", "\\'", *"bcdefghijklm"]
    text_type = {"postgres": "VARCHAR(9)"}.get(database.dialect, "TEXT COLLATE NOCASE")
    run = database.connection.execute
    for frame in pl.DataFrame({"x": texts[:4]}), pl.DataFrame({"x": texts}):
        fitted = ps.fit(frame, x.scale.ordinal(), remainder="drop")
        database.load(frame)
        run(f"CREATE TEMP TABLE loose (x {text_type})")
        run("INSERT INTO loose SELECT x FROM t")
        if database.dialect == "postgres":
            run("SET standard_conforming_strings = off")
        query = fitted.to_sql("loose", dialect=database.dialect)
        assert_gives(database, query, fitted.transform(frame))
        run("DROP TABLE loose")


def test_a_missing_column_fails(database):
    fitted = ps.fit(pl.DataFrame({"g": ["a"]}), c("g").scale.onehot(strict=False), remainder="drop")
    database.load(pl.DataFrame({"h": ["a"]}))
    with pytest.raises(database.error, match="column"):
        database.rows(fitted.to_sql("t", dialect=database.dialect))


@pytest.mark.parametrize("step", [x.scale.zscore(), x.scale.yeojohnson().over("g")])
def test_other_columns_are_kept_without_a_schema(database, step):
    train = training(pl.Float64())
    for fitted in ps.fit(train, step), ps.fit(train, z=step):
        # SQLite's query names the training columns, and so does PostgreSQL's if it replaces one.
        has_star = database.dialect == "postgres" and fitted.outputs == ["z"]
        database.load(new := train.with_columns(note=1) if has_star else train)
        query = fitted.to_sql("t", dialect=database.dialect)
        assert_gives(database, query, fitted.transform(new), 1e-12)


@pytest.mark.parametrize("database", [DuckDB], indirect=True)
def test_duckdb_keeps_columns_that_the_fit_never_saw(database):
    train = training(pl.Float64())
    new = train.with_columns(note=c("g"), z=0)
    database.load(new)
    for steps in (
        [x.scale.zscore()],
        [x.scale.yeojohnson().over("g"), c("w").scale.bin(2).alias("z")],
    ):
        fitted = ps.fit(train, steps)
        assert_gives(database, fitted.to_sql("temp.main.t"), fitted.transform(new), 1e-12)


@pytest.mark.parametrize("database", [DuckDB], indirect=True)
def test_duckdb_never_replaces_a_column_by_a_name_that_we_made_up(database):
    train = pl.DataFrame({"pay": ["card", "fee"]})
    fitted = ps.fit(train, c("pay").scale.onehot())
    database.load(train)
    assert_gives(database, fitted.to_sql("t"), fitted.transform(train))
    assert database.connection.sql(fitted.to_sql("t")).pl().schema["pay_fee"] == pl.UInt8
    database.load(train.with_columns(pay_fee=0.5))
    with pytest.raises(database.error, match="the fit makes a column pay_fee"):
        database.rows(fitted.to_sql("t"))


def test_a_query_grows_in_step_with_a_chain(database):
    frame, sizes = training(pl.Float64()).select("x"), []
    for length in (4, 8, 16):
        step = x
        for _ in range(length):
            step = step.scale.symlog().scale.minmax(0.1, 0.7).scale.log()
        fitted = ps.fit(frame, step)
        sizes.append(len(loaded(database, fitted, frame)))
    assert sizes[2] - sizes[1] < 2.2 * (sizes[1] - sizes[0])
    assert_agrees(database, fitted, frame)


def test_many_groups_take_two_joins_and_keep_the_order_of_rows(database):
    rng = np.random.default_rng(3)
    frame = pl.DataFrame({"g": rng.permutation(80_000) // 2, "x": rng.random(80_000)})
    fitted = ps.fit(frame, x.scale.center().over("g"), z=x.scale.maxabs().over("g"))
    new = frame.head(5_000)
    query = loaded(database, fitted, new)
    assert query.count(" JOIN ") == 2
    assert_gives(database, query, fitted.transform(new), 1e-12)


@pytest.mark.parametrize("database", [SQLite], indirect=True)
def test_sqlite_indexes_every_large_table(database):
    frame = pl.DataFrame({"x": np.random.default_rng(4).random(40_000)})
    query = loaded(database, ps.fit(frame, x.scale.bin(40_000)), frame.head(1))
    plan = [row[3] for row in database.rows(f"EXPLAIN QUERY PLAN {query}")[1]]
    assert {step.split()[0] for step in plan if "LEFT-JOIN" in step} == {"SEARCH"}


def test_more_joins_than_one_select_may_have(database):
    frame = pl.DataFrame({f"x{i}": np.arange(20.0) * i for i in range(1, 40)})
    assert_agrees(database, ps.fit(frame, pl.all().scale.quantile(20)), frame * 0.9)


@pytest.mark.parametrize(
    ("dialect", "columns", "message"),
    [
        ("postgres", {"x": ["é" * 31]}, "column 'x_é+' needs the name .*63 bytes"),
        ("duckdb", {"x": ["a\0b"]}, "needs the name"),
        ("sqlite", {"x": ["a"], "X": ["b"]}, "the columns 'X' and 'x'.*only in case"),
        ("sqlite", {"x": pl.Series([2**63], dtype=pl.UInt64)}, f"the integer {2**63}"),
        ("postgres", {"x": range(1_700)}, "1,700 columns at once.*limit is 1,600"),
        ("duckdb", {"x": [Decimal("1.00000000000000000001")]}, "keys of Decimal"),
    ],
)
def test_what_a_dialect_cannot_do_is_refused_by_name(dialect, columns, message):
    fitted = ps.fit(pl.DataFrame(columns), pl.all().scale.onehot(), remainder="drop")
    with pytest.raises(ValueError, match=message):
        fitted.to_sql("t", dialect=dialect)


def test_bad_arguments_are_refused():
    fitted = ps.fit(pl.DataFrame({"x": [1.0, math.e]}), x.scale.zscore())
    with pytest.raises(ValueError, match="`dialect` must be one of 'duckdb', 'postgres', 'sqlite'"):
        fitted.to_sql("t", dialect="mysql")
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="'x'"):
        fitted.to_sql("t", schema={"y": pl.Float64})
    for table, error in [("", ValueError), ("a.b.c.d", ValueError), (pl.DataFrame(), TypeError)]:
        with pytest.raises(error, match="`table` must be a name"):
            fitted.to_sql(table)
