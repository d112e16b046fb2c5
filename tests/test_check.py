"""`Fitted.check` flags what has changed, and nothing that chance explains."""

import datetime as dt
import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import saved_fits
import vl_convert
from polars.testing import assert_frame_equal
from random_expressions import awkward_frame
from scipy.special import ndtri
from test_contract import ALL
from ways import INF, NAN, build

import polars_scale as ps
from polars_scale._plot.check import check as draw

c = pl.col
DISTRIBUTIONS = {
    "height": lambda rng, n: rng.normal(170, 10, n),
    "centred": lambda rng, n: rng.normal(0, 20, n),
    "uniform": lambda rng, n: rng.uniform(0, 100, n),
    "wait": lambda rng, n: rng.exponential(500, n).round(),
    "income": lambda rng, n: rng.lognormal(8, 1, n),
    "rating": lambda rng, n: rng.integers(0, 6, n),
    "wealth": lambda rng, n: rng.lognormal(3, 3, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "pareto": lambda rng, n: rng.pareto(0.7, n),
    "sparse": lambda rng, n: (rng.random(n) < 0.005) * rng.lognormal(5, 1, n),
    "flag": lambda rng, n: rng.random(n) < 0.3,
    "outliers": lambda rng, n: np.where(rng.random(n) < 0.001, 1e5, rng.normal(50, 10, n)),
    "gappy": lambda rng, n: np.where(rng.random(n) < 0.3, NAN, rng.normal(5, 1, n)),
    "constant": lambda rng, n: np.full(n, 0.1, np.float32),
}
STEPS = [
    *("minmax()", "maxabs()", "zscore()", "center()", "robust()", "quantile()", "winsorize()"),
    *("bin(5)", "bin(5, method='quantile')", "bin(3, method='kmeans')", "yeojohnson()"),
    *("impute()", "impute('median')", "impute('mode')", "spline()", "spline(method='quantile')"),
    "symlog().scale.zscore().scale.minmax()",
    "quantile().scale.robust()",
]
CATEGORY_STEPS = [
    *("onehot(strict=False)", "ordinal(strict=False)", "frequency().scale.zscore()"),
    *("lump(keep=3).scale.onehot()", "impute('mode')", "woe('y').scale.robust()"),
    "target_encode('y', fold='row').scale.robust()",
]


def sample(seed, rows, groups=1, names=DISTRIBUTIONS):
    rng = np.random.default_rng(seed)
    columns = {name: DISTRIBUTIONS[name](rng, rows) for name in names}
    return pl.DataFrame(columns | {"g": rng.integers(0, groups, rows)})


def labelled(seed, rows, shares=(0.5, 0.3, 0.15, 0.05)):
    rng = np.random.default_rng(seed)
    columns = {"kind": rng.choice(list("abcd"), rows, p=shares), "y": rng.random(rows) < 0.3}
    columns |= {"zipf": rng.zipf(1.8, rows).astype(str), "even": rng.integers(0, 300, rows)}
    return pl.DataFrame(columns).with_row_index("row")


def each_step(steps, names, *keys):
    exprs = [build(step, c(list(names))) for step in steps]
    return [(e.over(keys) if keys else e).name.suffix(f" {i}") for i, e in enumerate(exprs)]


def reasons(report):
    return dict(report.filter(~c("ok")).select("output", "reason").rows())


def only(fitted, frame):
    (row,) = fitted.check(frame).drop("output").unique().to_dicts()
    return row


@pytest.mark.parametrize(
    ("rows", "groups"), [(1, 1), (4, 1), (30, 1), (500, 1), (20_000, 1), (300, 100), (3000, 10)]
)
def test_another_sample_is_not_flagged(rows, groups):
    exprs = each_step(STEPS, DISTRIBUTIONS, *["g"] * (groups > 1))
    fitted = ps.fit(sample(rows, rows, groups), exprs, unseen="null")
    for new in (1, 12, 300, 10_000):
        assert reasons(fitted.check(sample([rows, new], new, groups))) == {}


@pytest.mark.parametrize(("rows", "new"), [(200, 1_000_000), (1_000_000, 200), (10**5, 10**6)])
def test_a_million_rows_on_either_side_are_not_flagged(rows, new):
    names = ["income", "cauchy"]
    exprs = each_step(["minmax()", "zscore()", "robust()"], names)
    fitted = ps.fit(sample(0, rows, names=names), exprs)
    assert reasons(fitted.check(sample(1, new, names=names))) == {}


@pytest.mark.parametrize("rows", [60, 1000, 20_000])
def test_another_sample_of_categories_is_not_flagged(rows):
    fitted = ps.fit(labelled(rows, rows), each_step(CATEGORY_STEPS, ["kind", "zipf", "even"]))
    for new in (1, 12, 300, 20_000):
        assert reasons(fitted.check(labelled([rows, new], new).drop("y", "row"))) == {}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("groups", [1, 3])
def test_a_change_of_units_or_scaling_twice_is_flagged(step, groups):
    names = ["height", "uniform", "wait", "income"]
    expr = build(step, c(names))
    fitted = ps.fit(sample(0, 5000, groups, names), expr.over("g") if groups > 1 else expr)
    new = sample(1, 5000, groups, names)
    changed = [new.with_columns(c(names) * factor) for factor in (1 / 1609.344, 1609.344)]
    # Extremes alone say little about a long tail, so that has a test of its own.
    changed.append(new.with_columns(c(names[:3]) * 3.28, c("income") * 12))
    changed += [new.with_columns(build(scaler, c(names))) for scaler in ("minmax()", "zscore()")]
    for frame in changed:
        assert fitted.check(frame).filter("ok")["output"].to_list() == []


@pytest.mark.parametrize("step", ["minmax()", "maxabs()", "bin(4)", "zscore()", "winsorize()"])
def test_shrinking_within_the_range_is_flagged(step):
    names = ["centred", "wait", "rating"]
    fitted = ps.fit(sample(0, 5000), build(step, c(names)))
    assert list(reasons(fitted.check(sample(1, 5000).select(c(names) / 1609.344)))) == names


@pytest.mark.parametrize(("step", "least"), [("zscore()", 20), ("robust()", 20), ("minmax()", 10)])
def test_feet_for_metres_in_a_long_tail(step, least):
    pairs = [
        (sample([0, i], 5000, 1, ["income"]), sample([1, i], 5000, 1, ["income"]))
        for i in range(20)
    ]
    passed = [only(ps.fit(old, build(step, "income")), new * 3.28)["ok"] for old, new in pairs]
    assert passed.count(False) >= least


@pytest.mark.parametrize("step", ["minmax()", "bin(4)"])
def test_the_far_extremes_of_many_rows_still_show_other_units(step):
    # The quantiles of a lognormal. Times 3.28, 0.06% of them pass the greatest.
    levels = (np.arange(100_000) + 0.5) / 100_000
    train = pl.DataFrame({"x": np.exp(ndtri(levels))})
    fitted = ps.fit(train, build(step))
    assert "above the training maximum" in only(fitted, train * 3.28)["reason"]
    assert "below the training minimum" in only(fitted, train / 3.28)["reason"]
    assert only(fitted, train * 1.1)["ok"]


def test_a_few_rows_in_other_units_are_enough():
    fitted = ps.fit(sample(0, 5000), c("height").scale.zscore())
    assert not only(fitted, sample(1, 3).select(c("height") / 2.54))["ok"]


def test_a_slight_change_in_many_rows_is_not_flagged():
    fitted = ps.fit(sample(0, 100_000), each_step(STEPS[:7], ["height"]))
    assert reasons(fitted.check(sample(1, 100_000).select(c("height") + 1))) == {}


def test_shift_and_spread_are_in_training_units():
    train, new = pl.DataFrame({"x": [0, 1, 2, 3, 4]}), pl.DataFrame({"x": [0, 3, 6, 9, 12, None]})
    for step, shift in {"zscore()": 4 / math.sqrt(2), "minmax()": 1, "robust()": 2}.items():
        row = only(ps.fit(train, build(step)), new)
        assert (row["shift"], row["spread"]) == pytest.approx((shift, 3))
        assert (row["rows"], row["missing_in_training"]) == (6, 0)
        assert row["missing"] == pytest.approx(1 / 6)


def test_psi_follows_its_definition():
    expected = (0.8 - 0.5) * math.log(0.8 / 0.5) + (0.2 - 0.5) * math.log(0.2 / 0.5)
    train, new = pl.DataFrame({"x": [0, 9] * 50}), pl.DataFrame({"x": [0, 0, 0, 0, 9]})
    for step in ("onehot()", "frequency()", "bin(2, method='quantile')"):
        assert only(ps.fit(train, build(step)), new)["psi"] == pytest.approx(expected)
    tied = pl.DataFrame({"x": [0] * 90 + [1] * 10})
    assert only(ps.fit(tied, c("x").scale.quantile()), tied)["psi"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("step", [*STEPS, *CATEGORY_STEPS])
def test_a_jump_in_missing_values_is_flagged(step):
    def gappy(frame, every):
        return frame.with_columns(x=pl.when(c("row") % every > 0).then(c("even") % 7))

    fitted = ps.fit(gappy(labelled(0, 2000), 50), build(step))
    row = only(fitted, gappy(labelled(1, 500), 4))
    assert row["reason"].startswith("column 'x' is missing in 25% of the rows, against 2.0%")
    assert (row["missing"], row["missing_in_training"]) == pytest.approx((0.25, 0.02))


@pytest.mark.parametrize("unseen", ["raise", "null", "global"])
def test_unseen_groups_are_flagged(unseen):
    fitted = ps.fit(sample(0, 300, 3), c("height").scale.zscore().over("g"), unseen=unseen)
    row = only(fitted, pl.DataFrame({"height": [170.0] * 3, "g": [0, 7, None]}))
    assert (row["ok"], row["unseen"]) == (False, 2)
    assert ("transform would raise" in row["reason"]) == (unseen == "raise")


@pytest.mark.parametrize(
    "step", [*CATEGORY_STEPS, "onehot()", "ordinal()", "onehot(list('abcd'), strict=False)"]
)
def test_unseen_categories_are_flagged(step):
    fitted = ps.fit(labelled(0, 1000), build(step, "kind"))
    row = only(fitted, pl.DataFrame({"kind": ["a", "A", "b", "c"]}))
    assert (row["ok"], row["unseen"]) == (False, 1)


def test_a_long_tail_of_categories_is_flagged_only_past_its_usual_share():
    fitted, new = ps.fit(labelled(0, 1000), c("zipf").scale.frequency()), labelled(1, 1000)
    usual = only(fitted, new)
    assert usual["ok"]
    assert usual["unseen"] > 0
    assert "unseen" in only(fitted, new.with_columns(c("zipf").replace("2", "two")))["reason"]


@pytest.mark.parametrize("step", CATEGORY_STEPS)
def test_other_shares_of_categories_are_flagged(step):
    fitted = ps.fit(labelled(0, 1000), build(step, "kind"))
    assert "has 'd' in" in only(fitted, labelled(1, 500, (0.3, 0.15, 0.05, 0.5)))["reason"]


@pytest.mark.parametrize("step", ["log", "log10", "log1p", "logit", "boxcox"])
@pytest.mark.parametrize("strict", [True, False])
def test_values_outside_a_domain_are_flagged(step, strict):
    fitted = ps.fit(pl.DataFrame({"x": [0.2, 0.4, 0.5]}), build(f"{step}(strict={strict})"))
    row = only(fitted, pl.DataFrame({"x": [0.3, -1, -5, None, NAN]}))
    assert (row["ok"], row["out_of_domain"]) == (False, 2)
    assert "outside the domain" in row["reason"]


def test_values_outside_a_domain_pass_if_training_had_as_many():
    frame = pl.DataFrame({"x": [0.0, 1, 2, 3] * 100})
    row = only(ps.fit(frame, c("x").scale.log(strict=False).scale.zscore()), frame)
    assert (row["ok"], row["out_of_domain"]) == (True, 100)


def test_only_the_outputs_of_a_bad_column_are_flagged():
    train = pl.DataFrame({"a": [1.0, 2], "b": [1, 2], "c": [1, 2], "d": [1, 2]})
    fitted = ps.fit(train, c("a", "b", "c").scale.zscore(), c("d").cast(pl.Int8), e=c("a") / c("b"))
    found = reasons(fitted.check(pl.DataFrame({"a": [1.0], "c": ["1"], "d": [300]})))
    assert found.keys() == {"b", "c", "d", "e"}
    assert found["b"] == found["e"] == "column 'b' is absent from the frame"
    assert "is String, but was fitted as Int64" in found["c"]
    assert "Int8 cannot hold (1 row)" in found["d"]


@pytest.mark.parametrize("call", ALL)
def test_no_value_makes_it_raise(call):
    new = pl.DataFrame({"x": [None, NAN, INF, -INF, 1.7e308, -1.7e308, 0, 5e-324] * 20, "g": 0})
    for values in ([0.125, 0.25, 0.875], [1, 2, 2], [0.5], [None, None], []):
        train = pl.DataFrame({"x": values or pl.Series(dtype=float), "g": [0] * len(values)})
        for expr in (build(call), build(call).over("g")):
            fitted = ps.fit(train, expr)
            assert fitted.check(new)["output"].to_list() == fitted.outputs
            assert reasons(fitted.check(new.clear())) == {}
            assert reasons(fitted.check(train)).keys() <= (set() if "strict" not in call else {"x"})


def test_columns_of_any_dtype_pass_on_their_own_rows():
    frame = awkward_frame(600).drop("pair", "f64")
    scalable = ~pl.selectors.by_name("text", "kind", "size")
    exprs = [
        *each_step(["onehot()", "frequency()", "impute('mode')"], frame.columns),
        *each_step(["minmax()", "zscore()", "quantile()"], frame.select(scalable).columns, "kind"),
    ]
    for expr in exprs:
        assert reasons(ps.fit(frame, expr).check(frame)) == {}


def test_later_dates_are_flagged():
    days = pl.DataFrame({"x": pl.date_range(dt.date(2023, 1, 1), dt.date(2024, 6, 1), eager=True)})
    fitted = ps.fit(days.head(365), c("x").scale.minmax())
    assert "above the training maximum" in only(fitted, days.tail(99))["reason"]
    assert only(fitted, days.head(365).cast(pl.Datetime("ms")))["ok"]


@pytest.mark.parametrize("step", ["zscore", "robust", "quantile", "winsorize"])
def test_weights_are_not_needed(step):
    fitted = ps.fit(sample(0, 5000), build(f"{step}(weights='income')", c("height", "uniform")))
    new = sample(1, 5000)
    assert reasons(fitted.check(new.drop("income"))) == {}
    assert not fitted.check(new.select(c("height", "uniform") * 3.28))["ok"].any()


def test_weights_that_favour_large_values_do_not_flag_a_plain_sample():
    frame = sample(0, 5000).with_columns(w="income")
    steps = [f"{step}(weights='w')" for step in ("zscore", "robust", "quantile")]
    assert reasons(ps.fit(frame, each_step(steps, ["income"])).check(sample(1, 5000))) == {}


def test_a_shared_scale_is_checked_on_all_its_columns_together():
    fitted, new = (
        ps.fit(sample(0, 999), ps.shared(c("height", "centred").scale.zscore())),
        sample(1, 999),
    )
    assert only(fitted, new)["ok"]
    assert reasons(fitted.check(new.drop("height"))).keys() == {"height"}
    assert not only(fitted, new.with_columns(c("height") * 3.28))["ok"]


def test_it_streams_in_one_pass_with_the_result_of_a_frame(counted, small_memory):
    fitted = ps.fit(sample(0, 999, 3), each_step(STEPS, ["income", "gappy"], "g"))
    new = sample(1, 9000, 4).with_columns(c("income") * 2)
    source, reads = counted(new)
    assert_frame_equal(fitted.check(source), fitted.check([new[:7], new[7:].lazy()]))
    assert len(reads) == 1


def test_onehot_counts_its_categories_in_its_one_pass(counted, tmp_path):
    source, reads = counted(pl.DataFrame({"x": ["a", "a", "b", None]}))
    fitted = ps.fit(source, c("x").scale.onehot())
    assert len(reads) == 1
    fitted.updated(pl.DataFrame({"x": ["c", "a"]})).save(path := tmp_path / "fit.json")
    row = only(ps.load(path), pl.DataFrame({"x": list("aaabc")}))
    assert (row["psi"], row["missing_in_training"]) == pytest.approx((0, 1 / 6))
    saved = json.loads(path.read_text())
    saved["steps"][0]["statistics"]["counts"]["columns"][0][2].pop()
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match="'counts' does not give the rows"):
        ps.load(path)


RELEASED = Path(__file__).parent / "saved/v1"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.json")), ids=lambda path: path.stem)
def test_format_1_passes_its_training_rows(path):
    assert reasons(ps.load(path).check(pl.concat([saved_fits.TRAIN] * 50))) == {}


@pytest.mark.parametrize("name", ["minmax", "zscore", "winsorize", "quantile"])
def test_format_1_flags_other_units(name):
    new = pl.concat([saved_fits.TRAIN] * 50).with_columns(c("x") * 1609)
    report = ps.load(RELEASED / f"{name}.json").check(new)
    assert reasons(report).keys() == {"x"}
    assert report["missing_in_training"].is_null().all()


def test_format_1_has_no_extremes_beside_a_median(tmp_path):
    saved = json.loads((RELEASED / "robust.json").read_text("utf-8"))
    saved["steps"][0]["statistics"] |= {
        "count": [999] * 3,
        "lower": [-1] * 3,
        "median": [0] * 3,
        "upper": [1] * 3,
    }
    (tmp_path / "fit.json").write_text(json.dumps(saved))
    fitted = ps.load(tmp_path / "fit.json")
    new = pl.DataFrame({"x": np.random.default_rng(0).uniform(-2, 2, 999), "g": "a"})
    assert "x" not in reasons(fitted.check(new))
    assert "quantile" in reasons(fitted.check(new.with_columns(c("x") * 3.28)))["x"]


def test_format_1_flags_unseen_categories_also_after_an_update():
    fitted = ps.load(RELEASED / "onehot.json")
    new = saved_fits.TRAIN.with_columns(g=pl.lit("z"))
    for each in (fitted, fitted.updated(saved_fits.TRAIN)):
        assert each.check(new).select("unseen", "psi").rows()[:2] == [(8, None)] * 2


def test_the_chart_puts_flagged_outputs_first_and_keeps_names_as_text():
    odd = "</script>\n'\\"
    frame = sample(0, 500).with_columns(c("income").alias(odd))
    fitted = ps.fit(frame, c("rating").scale.onehot(), c("height", odd).scale.zscore())
    chart = draw(frame.with_columns(c(odd) * 1000), fitted)
    svg = vl_convert.vegalite_to_svg(chart.to_json())
    places = [svg.index(words) for words in ("/script&gt;", "rating_0 and 5 more", ">height<")]
    assert svg.count("has a mean") >= 1
    assert places == sorted(places)
    assert "</script>" not in chart.to_json()
    with pytest.raises(TypeError, match=r"result of ps\.fit"):
        draw(frame, c("height").scale.zscore())
