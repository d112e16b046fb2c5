from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.feature_selection import RFE, SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from ways import close

import polars_scale as ps
from polars_scale._statistics.comoments import Products

RANDOM = np.random.default_rng(9)
ROWS, NAMES = 3000, list("abcdefgh")
X = scale(RANDOM.normal(size=(ROWS, 8)) @ (np.eye(8) + 0.2 * RANDOM.normal(size=(8, 8))))
Y = X @ [0, 3, 0, -2, 1, 0, 0.5, 0] + RANDOM.normal(size=ROWS)
FRAME = pl.DataFrame(X, NAMES).with_columns(y=Y)


def forward(*args, **options):
    return ps.select_stepwise(*args, direction="forward", **options)


def backward(*args, **options):
    return ps.select_stepwise(*args, direction="backward", **options)


SELECTORS = [ps.select_from_model, ps.select_recursive, forward, backward]


@pytest.mark.parametrize("keep", [1, 3, 4])
@pytest.mark.parametrize("model", [None, LinearRegression()])
def test_agrees_with_scikit_learn(keep, model):
    def chosen(selector):
        return selector.fit(X, Y).get_feature_names_out(NAMES).tolist()

    # Units and offsets must not matter.
    frame = FRAME.with_columns(pl.col("b") * 1e3, pl.col("d") * 1e-2 + (0 if model else 1.7e9))
    line = LinearRegression()
    assert ps.select_recursive(frame, "y", keep=keep, model=model).columns == chosen(
        RFE(line, n_features_to_select=keep)
    )
    for direction in ("forward", "backward"):
        found = ps.select_stepwise(frame, "y", direction=direction, keep=keep, model=model)
        assert found.columns == chosen(
            SequentialFeatureSelector(line, n_features_to_select=keep, direction=direction)
        )
        assert found.scores["kept"].to_list() == [True] * keep + [False] * (8 - keep)


def with_gaps():
    table = X.copy()
    table[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    return table


@pytest.mark.parametrize("model", [None, LinearRegression()])
def test_missing_features_count_as_their_mean(model, small_memory):
    table = with_gaps()
    frame = (
        pl.DataFrame(table, NAMES).with_columns(y=pl.Series(Y).scatter([0, 1], None)).fill_nan(None)
    )
    filled = np.where(np.isnan(table[2:]), np.nanmean(table[2:], axis=0), table[2:])
    expected = abs(LinearRegression().fit(scale(filled), scale(Y[2:])).coef_)
    if model is not None:
        expected *= Y[2:].std() * np.nanstd(table[2:], axis=0) / filled.std(axis=0)
    found = ps.select_from_model(frame.lazy(), "y", keep=4, model=model)
    assert found.scores.sort("feature")["score"].to_list() == close(expected, rel=1e-9)
    assert found.columns == sorted(NAMES[i] for i in np.argsort(-expected)[:4])


def test_stepwise_scores_are_held_out_errors(small_memory):
    table, folds = with_gaps(), Products(0, folds=4, seed=3)._folds(0, ROWS)
    assert np.bincount(folds.astype(int)).tolist() == [ROWS // 4] * 4

    def error(names):
        total = 0
        for held in (folds == fold for fold in range(4)):
            x = table[:, [NAMES.index(name) for name in names]]
            x = np.where(np.isnan(x), np.nanmean(x[~held], axis=0), x)
            total += np.sum(
                (LinearRegression().fit(x[~held], Y[~held]).predict(x[held]) - Y[held]) ** 2
            )
        return total / ROWS

    frame = pl.DataFrame(table, NAMES).with_columns(y=Y)
    options = {"keep": 2, "cv": 4, "seed": 3, "scoring": "neg_mean_squared_error"}
    for data in (frame, [frame[:77].lazy(), frame[77:].lazy()]):
        first, second = forward(data, "y", **options).scores.rows()[:2]
        assert second[1] == pytest.approx(error(first[0]) - error(first[0] + second[0]))
        name, loss, *_ = backward(data, "y", **options).scores.row(-1)
        assert loss == pytest.approx(error([n for n in NAMES if n != name]) - error(NAMES))


@pytest.mark.parametrize("select", [forward, backward])
def test_stepwise_stops_by_itself(select):
    assert select(FRAME, "y").columns == list("bdeg")
    assert select(FRAME.with_columns(y=pl.col("a") - pl.col("h")), "y").columns == ["a", "h"]
    assert set(select(FRAME, "y", model=LinearRegression()).columns) >= set("bdeg")


@pytest.mark.parametrize("select", SELECTORS)
def test_constant_duplicated_and_collinear_columns(select):
    level = pl.int_range(ROWS).alias("k") % 3
    frame = FRAME.select(
        flat=0.1, b="b", twin="b", void=pl.lit(None, pl.Float64), a="a"
    ).with_columns(level.scale.onehot([0, 1, 2]))
    frame = frame.with_columns(y=3 * pl.col("b") + 2 * pl.col("k_2") + 0.1 * FRAME["h"])
    found = select(frame, "y", keep=2)
    assert found.columns == ["b", "k_2"]
    reasons = dict(found.scores.select("feature", "reason").rows())
    assert [reasons[name] for name in ("flat", "void", "twin")] == [
        "constant",
        "constant",
        "a combination of other features",
    ]
    assert select(frame, "y", keep=8).columns == frame.columns[:8]


@pytest.mark.parametrize("select", SELECTORS)
def test_more_features_than_rows(select):
    frame = pl.DataFrame(np.random.default_rng(2).normal(size=(30, 60))).with_columns(
        y=5 * pl.col("column_7")
    )
    assert select(frame, "y", keep=1).columns == ["column_7"]


@pytest.mark.parametrize("select", SELECTORS)
@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_classes(select, model, small_memory):
    label = (
        pl.when(pl.col("c") > 0.5)
        .then(pl.lit("u"))
        .when(pl.col("f") > 0)
        .then(pl.lit("v"))
        .otherwise(pl.lit("w"))
    )
    frame = FRAME[:900].with_columns(y=pl.when(pl.col("a") < 2).then(label)).sort("y")
    assert select(frame.lazy(), "y", keep=2, model=model).columns == ["c", "f"]
    assert select(frame.with_columns(y=pl.col("h") > 0), "y", keep=1, model=model).columns == ["h"]


@pytest.mark.parametrize("select", SELECTORS)
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64, pl.Boolean])
@pytest.mark.parametrize("unit", [0.3, 100])
def test_least_squares_reads_once(select, dtype, unit, counted):
    source, reads = counted(FRAME.with_columns((pl.col("y") * unit).round().cast(dtype)))
    select(source, "y", keep=2)
    assert len(reads) == 1


@pytest.mark.parametrize("select", [*SELECTORS, ps.select_univariate])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "price"}, pl.exceptions.ColumnNotFoundError, "the target 'price' is not among"),
        ({"features": cs.numeric()}, ValueError, "the target 'y' is among the features"),
        ({"features": ["a", "p", "q"]}, pl.exceptions.ColumnNotFoundError, "'p', 'q'"),
        ({"features": ["text"]}, TypeError, "feature 'text' is String"),
        ({"keep": 0}, ValueError, "from 1 to 9, got 0"),
        ({"keep": 10}, ValueError, "from 1 to 9, got 10"),
        ({"keep": 2.0}, ValueError, "an integer, or a share above 0 and at most 1, got 2.0"),
        ({"keep": 0.0}, ValueError, "a share above 0"),
        ({"keep": True}, TypeError, "an integer"),
        ({"keep": "half"}, TypeError, "a number"),
        ({"target": "flat"}, ValueError, "the target 'flat' is constant"),
    ],
)
def test_bad_requests(select, options, error, message):
    with pytest.raises(error, match=message):
        select(
            FRAME.with_columns(flat=0.1, text=pl.lit("t")), **{"target": "y", "keep": 1, **options}
        )


def test_a_model_without_importances():
    with pytest.raises(TypeError, match="KNeighborsRegressor has neither"):
        ps.select_recursive(FRAME, "y", keep=2, model=KNeighborsRegressor())


@pytest.mark.parametrize("select", [*SELECTORS, ps.select_univariate])
def test_keep_as_a_share(select):
    assert [len(select(FRAME, "y", keep=k).columns) for k in (0.01, 0.45, 0.5, 1.0)] == [1, 3, 4, 8]


def test_a_share_is_not_rounded_down_by_binary_digits():
    frame = pl.DataFrame(np.random.default_rng(3).normal(size=(20, 101)))
    assert len(ps.select_univariate(frame, "column_0", keep=0.29).columns) == 29


@pytest.mark.parametrize("select", [*SELECTORS, ps.select_univariate])
def test_a_few_integers_are_classes(select):
    y = np.arange(ROWS) // 1000
    frame = pl.DataFrame({"line": 0.2 * y + X[:, 0], "marks": (y == 1) + 0.1 * X[:, 1], "y": y})
    assert select(frame, "y", keep=1).columns == ["marks"]
    assert select(frame.cast(pl.Float64), "y", keep=1).columns == ["line"]
    with ThreadPoolExecutor(2) as pool:
        assert select(list(frame.iter_slices(1000)), "y", keep=1, executor=pool).columns == [
            "marks"
        ]


@pytest.mark.parametrize("select", [ps.select_from_model, backward, ps.select_univariate])
@pytest.mark.parametrize(
    ("values", "rows", "like"),
    [(20, 200, pl.String), (20, 199, pl.Float64), (21, 400, pl.Float64), (300, 600, pl.Float64)],
)
@pytest.mark.parametrize(("dtype", "offset"), [(pl.Int16, -5), (pl.UInt64, 2**63)])
def test_where_integers_stop_being_classes(select, values, rows, like, dtype, offset):
    # The target is sorted, so each part has few of its values. The first has none.
    y = [None] * 3 + (np.arange(rows) * values // rows).tolist()
    frame = pl.DataFrame(with_gaps()[: len(y)], NAMES).with_columns(y=pl.Series(y))
    expected = select(frame.cast({"y": like}), "y", keep=2).scores
    frame = frame.with_columns(pl.col("y").cast(dtype) + pl.lit(offset, dtype))
    for data in (frame, [frame[:3], frame[3:20], frame[20:150], frame[150:170], frame[170:]]):
        assert_frame_equal(select(data, "y", keep=2).scores, expected, rel_tol=1e-8)


@pytest.mark.parametrize("classes", [False, True])
def test_every_backward_step_removes_the_feature_that_is_missed_least(classes):
    table, folds = X[:200].copy(), Products(0, folds=3)._folds(0, 200)
    table[:, 5] = table[:, 0] + 1e-4 * table[:, 5]
    labels = np.digitize(Y[:200], [-2, 2])
    target = np.eye(3)[labels] if classes else Y[:200]

    def error(names):
        x, total = table[:, [NAMES.index(name) for name in names]], 0
        for held in (folds == fold for fold in range(3)):
            line = LinearRegression().fit(x[~held], target[~held])
            total += np.sum((line.predict(x[held]) - target[held]) ** 2)
        return total / np.sum((target - target.mean(axis=0)) ** 2)

    frame = pl.DataFrame(table, NAMES).with_columns(y=labels if classes else target)
    left = set(NAMES)
    for name, loss, *_ in backward(frame, "y", keep=1, cv=3).scores.rows()[:0:-1]:
        losses = {each: error(left - {each}) - error(left) for each in left}
        assert loss == pytest.approx(losses[name], abs=1e-5)
        assert loss == pytest.approx(min(losses.values()), abs=1e-5)
        left.remove(name)


def test_too_many_features_are_refused_before_reading(counted):
    source, reads = counted(pl.DataFrame(np.eye(5, 2450)))
    with pytest.raises(ValueError, match=r"up to 2,448 features .* got 2,449 features"):
        backward(source, "column_0")
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="up to 2,235 features"):
        ps.select_recursive(source, "column_0", keep=1, executor=pool)
    assert not reads


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="8 features and at least 3,000 classes"):
        forward(FRAME.cast({"y": pl.String}), "y")
