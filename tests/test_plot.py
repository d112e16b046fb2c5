import datetime as dt
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import vl_convert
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
