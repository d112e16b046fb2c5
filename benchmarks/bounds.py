"""Jobs that miss their goal, beside the least that Polars must do for them."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import polars as pl

import polars_scale as ps
from benchmarks.cases import CASES
from benchmarks.data import INPUTS
from benchmarks.timing import header, race, row

Run = Callable[[pl.DataFrame], Any]

X = pl.exclude("g")
LOW, HIGH = pl.when(-math.inf < X).then(X).min(), pl.when(math.inf > X).then(X).max()
FINITE = pl.when(X.abs() < math.inf).then(X)
# Spelled another way, as a lazy query would buffer the column to share one mask.
ALSO_FINITE = pl.when(X.abs() <= sys.float_info.max).then(X)
GUARDED_MINMAX = (1 / ((HIGH - LOW) / (X - LOW))).name.keep()
GUARDED_ZSCORE = (X - FINITE.mean().clip(LOW, HIGH)) / ALSO_FINITE.std()


@dataclass(frozen=True)
class Bound:
    shape: str
    transform: str
    work: str
    least: Run
    interface: str = "fit_transform"
    peer: str = "scikit-learn"
    goal: float = 2
    """How many times as fast as the peer."""


def _lazy(*exprs: pl.Expr) -> Run:
    return lambda frame: frame.lazy().with_columns(exprs).collect()


def _read_then(first: pl.Expr, second: pl.Expr, write: pl.Expr) -> Run:
    def run(frame: pl.DataFrame) -> Any:
        frame.select(first, second.name.suffix("_"))
        return _lazy(write)(frame)

    return run


def _literals_after(frame: pl.DataFrame) -> pl.DataFrame:
    found = frame.select(X.mean(), X.std().name.suffix("_")).row(0, named=True)
    return frame.with_columns((pl.col(n) - found[n]) / found[f"{n}_"] for n in frame.columns)


def _as_one_array(first: pl.Expr, second: pl.Expr) -> Run:
    def run(frame: pl.DataFrame) -> pl.DataFrame:
        height, arrays = frame.height, pl.first()
        stack = pl.concat(frame.get_columns(), rechunk=True).reshape((-1, height)).to_frame()
        scaled = stack.select((arrays - arrays.arr.agg(first)) * arrays.arr.agg(second))
        flat = scaled.to_series().reshape((-1,))
        return pl.DataFrame(
            [flat.slice(i * height, height).alias(n) for i, n in enumerate(frame.columns)]
        )

    return run


def _products(frame: pl.DataFrame) -> Any:
    pairs = combinations_with_replacement(frame.columns, 2)
    return _lazy(*((pl.col(a) * pl.col(b)).alias(a + b) for a, b in pairs))(frame)


def _chain(frame: pl.DataFrame) -> Any:
    scores = _read_then(X.mean(), X.std(), X + 1)(_lazy((X + 1).log())(frame))
    return _read_then(X.min(), X.max(), X + 1)(scores)


def _by_group(frame: pl.DataFrame) -> Any:
    """The keys are 0, 1, 2 and so on, so they can index the statistics as they are."""
    found = frame.lazy().group_by("g").agg(X.mean(), X.std().name.suffix("_")).sort("g").collect()

    def look_up(name: str) -> pl.Expr:
        return pl.lit(found[name]).gather(pl.col("g"))

    names = frame.drop("g").columns
    return _lazy(*((pl.col(n) - look_up(n)) / look_up(f"{n}_") for n in names))(frame)


def _bounds() -> Iterator[Bound]:
    tall, item = "5M x 8", pl.element()
    extremes, plain = "`min`, `max`, then `x + 1`", _read_then(X.min(), X.max(), X + 1)
    guarded = "the formula, without infinities and exact on constants"
    yield Bound(tall, "minmax", extremes, plain, goal=3)
    yield Bound("500 chunks", "minmax", extremes, plain)
    widened = _read_then(X.min(), X.max(), (X.cast(pl.Float64) + 1).cast(pl.Float32))
    yield Bound("Float32", "minmax", f"{extremes} in Float64", widened)
    yield Bound(tall, "log", "`x.log()`", _lazy(X.log()))
    yield Bound(tall, "log1p", "`(x + 1).log()`", _lazy((X + 1).log()), "inline lazy", "lazy", 3)
    yield Bound(tall, "log1p, zscore, minmax", "that log, two reads and two writes", _chain)
    yield Bound(tall, "poly", "`x * x`", _lazy((X * X).name.suffix("^2")))
    yield Bound(tall, "interact", "the products", _lazy((X * pl.col("x0")).name.suffix("*")))
    yield Bound(tall, "polynomial", "the products", _products, goal=4)
    exact = "the formula, without infinities and exact at the ends"
    yield Bound(tall, "minmax", exact, _lazy(GUARDED_MINMAX), "inline lazy")
    yield Bound(tall, "zscore", guarded, _lazy(GUARDED_ZSCORE), "inline lazy", "lazy", 1 / 1.5)
    for shape in ("100 groups", "100,000 groups"):
        yield Bound(shape, "zscore", "`group_by`, then look-ups", _by_group, peer="lazy")
    yield Bound("12,500 x 8", "minmax", extremes, plain)
    yield Bound("12,500 x 8", "zscore", "`mean`, `std`, then literals", _literals_after)
    stacked = "stacking the columns, the formula, and parting them"
    for shape in ("1,000 x 1,000", "2,000 x 1,500"):
        yield Bound(shape, "minmax", stacked, _as_one_array(item.min(), item.max()), goal=1)
        yield Bound(shape, "zscore", stacked, _as_one_array(item.mean(), item.std()), goal=1)
    for interface, engine, run in [
        ("inline lazy", "lazy", _lazy(GUARDED_ZSCORE)),
        ("inline eager", "eager", lambda frame: frame.with_columns(GUARDED_ZSCORE)),
    ]:
        yield Bound("1,000 x 1,000", "zscore", guarded, run, interface, engine, 1 / 5)


def _times(bound: Bound, frame: pl.DataFrame) -> dict[str, float]:
    case, array = CASES[bound.transform], frame.drop("g", strict=False).to_numpy()
    ours, by_hand = case.ours(X), case.by_hand(X) if case.by_hand else X
    if "g" in frame.columns:
        ours, by_hand = ours.over("g"), by_hand.over("g")
    entrants = {
        "fit_transform": lambda: ps.fit_transform(frame, ours, progress=False),
        "inline lazy": lambda: _lazy(ours)(frame),
        "inline eager": lambda: frame.with_columns(ours),
        "scikit-learn": lambda: case.sklearn().fit_transform(array),
        "lazy": lambda: _lazy(by_hand)(frame),
        "eager": lambda: frame.with_columns(by_hand),
    }
    least = partial(bound.least, frame)
    return race({"peer": entrants[bound.peer], "least": least, "ours": entrants[bound.interface]})


def run(*, full: bool) -> None:
    if not full:
        return
    columns = ["input", "job", "goal", "goal, ms", "Polars' least work", "ms", "ours, ms"]
    header("What bounds us", columns)
    for bound in _bounds():
        times = _times(bound, INPUTS[bound.shape]())
        peer = bound.peer if bound.peer == "scikit-learn" else f"by hand {bound.peer}"
        is_faster = bound.goal >= 1
        goal = f"{bound.goal:g}× {peer}" if is_faster else f"within {1 / bound.goal:g}× of {peer}"
        job = f"{bound.transform}, {bound.interface}"
        goal_time = times["peer"] / bound.goal
        row([bound.shape, job, goal, goal_time, bound.work, times["least"], times["ours"]])
