"""What errors and printed objects say."""

import polars as pl
import pytest
from ways import build

import polars_scale as ps

x = pl.col("x")
TRAIN = pl.DataFrame({"x": [1, 2], "y": [1.0, 2.0], "g": ["a", "a"]})
BAD = pl.DataFrame({"x": [3, 0, -2], "y": [-0.5, 1.0, 2.0], "g": ["a", "zulu", "zulu"]})
LOGS = pl.col("x", "y").scale.log()
RUNS = {
    "fit": lambda folder: ps.fit(BAD, LOGS.scale.zscore()),
    "streamed fit": lambda folder: ps.fit(BAD.lazy(), LOGS.scale.zscore()),
    "parts": lambda folder: ps.fit([TRAIN, BAD], LOGS.scale.zscore()),
    "fit_transform": lambda folder: ps.fit_transform(BAD, LOGS),
    "lazy fit_transform": lambda folder: ps.fit_transform(BAD.lazy(), LOGS).collect(),
    "transform on NumPy": lambda folder: ps.fit(TRAIN, LOGS).transform(BAD),
    "transform on Polars": lambda folder: ps.fit(TRAIN, LOGS.scale.bin(2)).transform(BAD),
    "sink_parquet": lambda folder: ps.fit(TRAIN, LOGS).sink_parquet(BAD, folder),
}


@pytest.mark.parametrize("run", RUNS)
def test_bad_values_get_a_short_error_with_each_column(run, tmp_path):
    with pytest.raises(ps.DataError) as error:
        RUNS[run](tmp_path / "out")
    first, second = str(error.value).removeprefix("part 1: ").splitlines()
    assert first.startswith("column 'x' has values at or below 0")
    assert "(2 rows, such as 0)" in first
    assert second.startswith("column 'y'")
    assert "(1 row, such as -0.5)" in second
    assert isinstance(error.value, pl.exceptions.InvalidOperationError)


def test_unseen_groups_and_categories_are_reported_together():
    fitted = ps.fit(TRAIN, x.scale.zscore().over("g"), pl.col("g").scale.onehot())
    with pytest.raises(ps.DataError) as error:
        fitted.transform(BAD)
    assert [line.count("(2 rows, such as g=zulu)") for line in str(error.value).splitlines()] == [
        1,
        1,
    ]


def test_an_error_about_many_columns_stays_short():
    frame = pl.DataFrame({f"c{i}": [0.0] for i in range(50)})
    with pytest.raises(ps.DataError) as error:
        ps.fit_transform(frame, pl.all().scale.log())
    assert all(repr(name) in str(error.value) for name in frame.columns)
    assert len(str(error.value).splitlines()) == 11


def test_a_statistic_that_overflows_names_its_own_column():
    frame = pl.DataFrame({"a": [1.0, 2.0], "b": [-1e300, 1e300], "c": [1.0, 2.0]})
    for call in ("minmax()", "zscore()", "robust()", "bin(3)", "yeojohnson()"):
        with pytest.raises(ValueError, match="column 'b' has a range over"):
            ps.fit(frame, build(call, pl.all()))


def test_expressions_print_as_they_were_written():
    expr = x.scale.log10().scale.bin(5, method="quantile").over("g").name.suffix("_b")
    steps = ".scale.log10().scale.bin(5, method='quantile')"
    text = f"""col("x"){steps}.over(col("g")).name.suffix('_b')"""
    assert str(expr) == text
    assert text in repr(expr)
    assert str(ps.interact("a", ["b", "c"])) == "ps.interact('a', ['b', 'c'])"


def test_a_fit_prints_each_step_once_with_what_it_learned():
    shown = repr(ps.fit(TRAIN, x.scale.yeojohnson(2), z=pl.col("y").scale.zscore(ddof=0)))
    assert "x = x.yeojohnson(lmbda=2.0, standardize=True, ddof=1)  min=1, max=2\n" in shown
    assert shown.endswith("z = y.zscore(ddof=0)  mean=1.5, std=0.5")


def test_the_package_lists_only_its_own_names():
    assert set(dir(ps)) == {*ps.__all__, "plot", "__version__"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("bin([-inf, 18, 65, inf], labels=list('abc'))", r"write bin\(\[18, 65\], labels="),
        ("bin(3, strategy='quantile')", "method="),
        ("impute(strategy='median')", "the first argument of impute"),
        ("minmax(feature_range=(0, 1))", r"minmax\(0, 1\)"),
        ("minmax((0, 1))", r"minmax\(0, 1\)"),
    ],
)
def test_another_librarys_spelling_gets_ours(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(call)


def test_a_fit_says_how_its_members_and_options_are_spelt():
    with pytest.raises(AttributeError, match=r"here that is inverse\(frame\)"):
        _ = ps.fit(TRAIN, LOGS).inverse_transform
    with pytest.raises(TypeError, match="`remainders` is neither an option here nor an expression"):
        ps.fit(TRAIN, LOGS, remainders="drop")


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda: ps.fit(TRAIN, x.scale.zscore(), weights=pl.col("y")), TypeError, 'weights="w"'),
        (lambda: ps.fit_transform(TRAIN, x.scale.zscore(), over="g"), TypeError, r"\.over\("),
        (lambda: ps.fit(TRAIN, {"z": x.scale.zscore()}), TypeError, "unpack the dict"),
        (lambda: ps.fit(x.scale.zscore(), TRAIN), TypeError, "give the frame first"),
        (lambda: ps.fit(TRAIN, x.scale.zscore), TypeError, r"write zscore\(\)"),
        (lambda: ps.fit(TRAIN, pl.col("g").scale.impute()), TypeError, r'impute\("mode"\)'),
        (lambda: ps.fit(TRAIN, LOGS).transform({"x": 1}), TypeError, "transform_record"),
        (
            lambda: ps.fit(TRAIN, LOGS).transform(pl.DataFrame({"X": [1], "Y": [1]})),
            pl.exceptions.ColumnNotFoundError,
            "rename them",
        ),
        (lambda: x.scale.standardize(), AttributeError, r"here that is zscore\(\)"),
        (lambda: x.scale.log().zscore(), AttributeError, r"\.scale\.zscore\(\)"),
        (lambda: ps.Transformer, AttributeError, r"polars_scale\.sklearn"),
    ],
)
def test_a_hurried_mistake_is_told_its_remedy(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake()


def test_a_scaled_column_may_be_called_weights():
    assert ps.fit_transform(TRAIN, weights=x.scale.minmax())["weights"].to_list() == [0, 1]
