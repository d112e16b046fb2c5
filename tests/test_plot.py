import datetime as dt
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import vl_convert
from scipy import stats
from ways import INF, NAN, close

import polars_scale as ps
from polars_scale import plot

x, y = pl.col("x"), pl.col("y")
VALUES = np.random.default_rng(12).lognormal(size=300_000)
FRAME = pl.DataFrame({"x": VALUES, "y": np.arange(300_000) % 100})
HOSTILE = "a.b[0]\"'\\</script><img src=x>"


def tables(chart):
    return list(chart.to_dict()["datasets"].values())


def texts(chart):
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    return {text.replace("\u200b", "") for text in svg.itertext()}


def test_histograms_count_every_row():
    chart = plot.histograms(FRAME.lazy(), x.scale.log(), bars=30)
    for table, values in zip(tables(chart), (VALUES, np.log(VALUES)), strict=True):
        assert [bar["count"] for bar in table] == np.histogram(values, 30)[0].tolist()
    assert len(chart.to_json()) < 20_000


def test_edges_are_drawn_in_original_units():
    frame = pl.DataFrame({"x": [1, 10, 1000, None, NAN, INF]}, {"x": pl.Float64})
    _, edges, after = tables(plot.histograms(frame, x.scale.log10().scale.bin(3)))
    assert [edge["start"] for edge in edges] == close([10, 100])
    assert [bar["count"] for bar in after] == [1, 1, 2]


def test_scatter_shows_the_same_sample_twice():
    before, after = tables(
        plot.scatter(FRAME.lazy(), pl.all().scale.maxabs(), "x", "y", sample=500)
    )
    assert 400 < len(before) < 600
    assert len({point["y"] for point in before}) > 90
    assert [point["y"] for point in after] == close(point["y"] / 99 for point in before)


def test_degenerate_columns_render():
    frame = pl.DataFrame(
        {
            "x": [1, 1],
            "y": [NAN, None],
            "t": [dt.time(1), dt.time(2)],
            "d": [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
        }
    )
    fitted = ps.fit(frame, pl.all().scale.minmax())
    assert {"x", "y", "t (hours)", "d"} <= texts(plot.histograms(frame, fitted))
    assert {"x", "d"} <= texts(plot.scatter(frame, fitted, "x", "d"))
    with pytest.raises(ValueError, match="got 'z'"):
        plot.histograms(frame, fitted, columns=["z"])


def test_infinite_and_null_scores_are_labelled():
    frame = pl.DataFrame(
        {"flat": [1] * 4, "sharp": [0, 0, 1, 1], "x": [1, 3, 5, 7], "y": list("aabb")}
    )
    assert {"inf", "8", "none"} <= texts(plot.scores(ps.score_features(frame, "y")))


def test_names_and_keys_stay_text():
    frame = pl.DataFrame({HOSTILE: [1, 2, 4], "x": [3, 1, 2], "<b>": [HOSTILE] * 3, "y": [1, 2, 5]})
    fitted = ps.fit(
        frame, pl.nth(0, 1).scale.minmax().over("<b>"), y.scale.bin(2, labels=["<i>", "</script>"])
    )
    selection = ps.select_univariate(frame, "y", keep=1)
    for chart in (
        plot.histograms(frame, fitted),
        plot.scatter(frame, fitted, HOSTILE, "x", color="<b>"),
        plot.scores(selection),
    ):
        assert HOSTILE in texts(chart)
        page = chart.to_html()
        assert page.count("</script>") == page.count("<script")
    for shown in (fitted, selection):
        table = ElementTree.fromstring(shown._repr_html_())
        assert HOSTILE in [cell.text for cell in table.iter("td")]
        assert {element.tag for element in table.iter()} == {
            "table",
            "caption",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }


def test_titles_name_the_steps():
    frame = FRAME[:200].with_columns(g=y % 2)
    exprs = [x.scale.boxcox().scale.minmax(), y.scale.zscore().over("g")]
    assert {"after boxcox, minmax", "after zscore by g"} <= texts(plot.histograms(frame, exprs))
    assert "after zscore" in texts(plot.scatter(frame, pl.all().scale.zscore(), "x", "y"))


def test_many_columns_make_a_grid():
    chart = plot.histograms(
        pl.DataFrame(VALUES[:600].reshape(20, 30)), pl.all().scale.log(), bars=3
    )
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    assert max(float(svg.get(side)) for side in ("width", "height")) < 2000


def titles(chart):
    return dict(panel["title"]["text"].split(": ") for panel in chart.to_dict()["concat"])


def test_compare_gives_the_skew_of_each_candidate():
    values = VALUES[:2000]
    chart = plot.compare(pl.LazyFrame({"x": [*values, None, NAN, INF]}), "x")
    expected = {
        "as it is": values,
        "winsorize": values.clip(*np.quantile(values, [0.01, 0.99])),
        "log": np.log(values),
        "log1p": np.log1p(values),
        "boxcox": stats.boxcox(values)[0],
        "yeojohnson": stats.yeojohnson(values)[0],
    }
    found = titles(chart)
    assert list(found) == [*expected, 'quantile(output="normal")']
    assert [float(found[name].removeprefix("skew ")) for name in expected] == close(
        [stats.skew(each) for each in expected.values()], abs=0.02
    )
    assert f"log: {found['log']}" in texts(chart)


@pytest.mark.parametrize(
    ("least", "logs"),
    [(0, {"log1p"}), (-0.5, {"log1p", "symlog"}), (-1, {"symlog"}), (-INF, {"symlog"})],
)
def test_compare_leaves_out_what_is_undefined(least, logs):
    found = titles(plot.compare(pl.DataFrame({"x": [3.0, 9, 1, least]}), "x"))
    assert found.keys() & {"log", "log1p", "symlog", "boxcox"} == logs


def test_compare_on_columns_without_a_shape():
    frame = pl.DataFrame({"flat": [0.1] * 3, "void": [NAN, None, INF], "word": list("abc")})
    assert set(titles(plot.compare(frame, "flat")).values()) == {"no spread"}
    with pytest.raises(ValueError, match="'void' has no finite value"):
        plot.compare(frame, "void")
    with pytest.raises(TypeError, match="'word' is String"):
        plot.compare(frame, "word")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nb", r"a\nb"),
        ("a\r\u2028\x00", r"a\r\u2028\x00"),
        ("end\\", "end\\"),
        (r"C:\users", r"C:\users"),
        (r"\"+(", r"\"+("),
        ("constructor", "constructor"),
        ("__proto__", "__proto__"),
    ],
)
def test_odd_names_and_values_render(name, shown):
    frame = pl.DataFrame({name: [1, 2, 4], "x": [3, 1, 2], "k": [name] * 3})
    exprs = [pl.nth(0).scale.minmax(), x.scale.bin(2, labels=[name, "other"]).over("k")]
    for chart in (
        plot.histograms(frame, exprs),
        plot.scatter(frame, exprs, name, "x", color="k"),
        plot.scatter(frame, exprs, name, "x", color=name),
        plot.scores(ps.score_features(frame, "x")),
        plot.compare(frame, name, bars=2),
    ):
        assert shown in texts(chart)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([dt.timedelta(hours=2)] * 12, "2:00:00"),
        ([dt.timedelta(hours=i) for i in range(12)], "c (seconds)"),
        ([dt.date(2000 + i, 1, 1) for i in range(12)], "c"),
        ([NAN, INF, None, *map(float, range(9))], "c"),
        ([[1, 2]] * 12, "[1, 2]"),
        ([{"a": 1}] * 12, "{'a': 1}"),
        ([b"\xff"] * 12, r"b'\xff'"),
    ],
)
def test_any_column_can_be_the_color(values, shown):
    frame = FRAME[:12].with_columns(c=pl.Series(values))
    assert shown in texts(
        plot.scatter(frame, (x.scale.log(), y.scale.center()), "x", "y", color="c")
    )


def test_points_without_a_color_are_still_drawn():
    frame = FRAME[:20].with_columns(c=pl.Series([None, NAN, *map(float, range(18))]))
    chart = plot.scatter(frame, pl.col("x", "y").scale.center(), "x", "y", color="c")
    assert vl_convert.vegalite_to_svg(chart.to_dict()).count('roledescription="circle"') == 40


def test_decimals_are_drawn_at_their_value():
    frame = pl.DataFrame({"x": [1.5, 2.5], "y": [1, 2]}).cast({"x": pl.Decimal(5, 2)})
    before, _ = tables(plot.scatter(frame, pl.all().scale.center(), "x", "y"))
    assert [point["x"] for point in before] == [1.5, 2.5]


def test_bins_show_counts_and_the_target_mean():
    frame = pl.DataFrame({"x": [1, 2, 8, 9, None], "y": [0, 0, 1, 1, 1]})
    chart = plot.bins(frame, x.scale.bin(4, target="y").scale.woe("y"), target="y")
    (table,) = tables(chart)
    assert [(row["count"], row["target_mean"]) for row in table] == [(2, 0), (2, 1), (1, 1)]
    assert texts(chart) >= {"[-inf, 5)", "[5, inf)", "missing", "mean y", "rows"}


def test_the_names_and_labels_of_bins_stay_text():
    frame = pl.DataFrame({HOSTILE: [1, 2], f"y{HOSTILE}": [0, 1]})
    expr = pl.first().scale.bin(2, labels=[f"low{HOSTILE}", "constructor"])
    chart = plot.bins(frame, expr, target=f"y{HOSTILE}")
    assert texts(chart) >= {HOSTILE, f"low{HOSTILE}", "constructor", f"mean y{HOSTILE}"}
    assert "</script><img" not in chart.to_html()


def test_bins_that_cannot_be_drawn():
    for scaling, message in [
        (pl.all().scale.bin(2), "`name` must be one of 'x', 'y'"),
        (x.scale.bin(2).over("y"), "other bins in each group"),
        (x.scale.bin(101), "100 can be drawn"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.bins(FRAME.head(9), scaling)
