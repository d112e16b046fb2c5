"""Transforms on frames in memory, through each interface."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

import polars_scale as ps
from benchmarks.cases import CASES, Case
from benchmarks.data import INPUTS
from benchmarks.timing import header, race, row

CORE = ["minmax", "zscore", "robust", "bin quantile"]
SLOW_PEERS = ["bin kmeans", "boxcox", "yeojohnson", "quantile", "quantile normal"]
QUICK = {
    "5M x 8": CORE[:3],
    "250k x 8": [name for name in CASES if name not in (*CORE[:3], *SLOW_PEERS)],
    "12,500 x 8": SLOW_PEERS,
    **dict.fromkeys(["1 x 25", "1,000 x 1,000", "10% nulls", "Int64", "100 groups"], CORE[1:2]),
}
FULL = {
    "5M x 8": list(CASES),
    **dict.fromkeys(["1,000 x 8", "12,500 x 8"], (*CORE, "log1p", "yeojohnson", "quantile")),
    "500k x 8, gamma": ["yeojohnson"],
    "50M x 1": CORE[:3],
    **dict.fromkeys(["Int64", "Float32", "500 chunks"], (*CORE, "log1p")),
    **dict.fromkeys(["10% nulls", "0.1% NaN"], (*CORE[:3], "impute", "log1p")),
    **dict.fromkeys(["1 x 25", "1,000 x 1,000"], CORE[:2]),
    "2,000 x 1,500": CORE,
    "25,000 x 1,000": CORE[:2],
    **dict.fromkeys(["100 groups", "100,000 groups"], CORE[:3]),
}

FITTING = [
    "inline eager",
    "inline lazy",
    "fit_transform",
    "scikit-learn",
    "scikit-learn on frames",
    "by hand eager",
    "by hand lazy",
    "polars-ds",
    "NumPy",
]
FITTED = ["transform", "scikit-learn", "polars-ds", "inverse", "scikit-learn inverse"]


def _sample(result: Any, width: int | None = None) -> Any:
    rows = result[:: len(result) // 20_000 + 1]
    table = rows.select(cs.exclude("g")).to_numpy() if isinstance(rows, pl.DataFrame) else rows
    return table[:, -width if width else None :].astype(float)


class Contest:
    """One transform on one input."""

    def __init__(self, case: Case, frame: pl.DataFrame) -> None:
        self.case, columns = case, cs.exclude("g").as_expr()
        self.frame = frame.with_columns(case.prepare(columns)) if case.prepare else frame
        self.is_grouped = "g" in frame.columns
        self.expr = case.ours(columns).over("g") if self.is_grouped else case.ours(columns)
        # One row stands for serving, where the fit is of other rows.
        self.is_one_row = frame.height == 1
        self.train = pl.concat([frame, frame * 2, frame * 4]) if self.is_one_row else self.frame
        self.fitted = ps.fit(self.train, self.expr)
        self.output = self.fitted.transform(self.frame)
        self.array = self.frame.drop("g", strict=False).to_numpy()
        first = self.frame.to_series()
        self.has_nan = first.dtype.is_float() and first.is_nan().any()
        self.has_gaps = self.has_nan or first.has_nulls()

    def fitting(self) -> dict[str, float]:
        case, frame, expr, array = self.case, self.frame, self.expr, self.array
        entrants: dict[str, Callable[[], Any]] = {
            "inline eager": lambda: frame.with_columns(expr),
            "fit_transform": lambda: ps.fit_transform(frame, expr, progress=False),
        }
        entrants["inline lazy"] = lambda: frame.lazy().with_columns(expr).collect()
        # Polars takes minutes to plan its own lazy quantiles on hundreds of columns.
        plans_in_time = frame.width < 100 or case not in (CASES["robust"], CASES["bin quantile"])
        if self.is_one_row:
            # These learn from the row itself, so `output` is not their result.
            own = ps.fit(frame, expr).transform(frame)
            return race(entrants, partial(self._check, own))
        check = partial(self._check, self.output)
        # The unguarded forms are left out where they are wrong.
        if case.by_hand and not self.has_nan:
            plain = list(self._by_hand())
            entrants["by hand eager"] = lambda: frame.with_columns(plain)
            if plans_in_time:
                entrants["by hand lazy"] = lambda: frame.lazy().with_columns(plain).collect()
        if self.is_grouped:
            return race(entrants, check)
        if make := case.sklearn:
            entrants["scikit-learn"] = lambda: make().fit_transform(array)
            if frame.width >= 100:
                entrants["scikit-learn on frames"] = lambda: (
                    make().set_output(transform="polars").fit_transform(frame)
                )
        if (fit := case.polars_ds) and not self.has_nan:
            entrants["polars-ds"] = lambda: frame.with_columns(fit(frame))
        if (formula := case.numpy) and not self.has_gaps:
            entrants["NumPy"] = lambda: formula(array)
        return race(entrants, check)

    def applying(self) -> dict[str, float]:
        case, frame, fitted, output = self.case, self.frame, self.fitted, self.output
        entrants: dict[str, Callable[[], Any]] = {"transform": lambda: fitted.transform(frame)}
        inverts = not fitted.inverse(output.head(9)).equals(output.head(9))
        if inverts:
            entrants["inverse"] = lambda: fitted.inverse(output)
        if case.sklearn and not self.is_grouped:
            # A single row arrives as a frame, for the peer too.
            given = frame if self.is_one_row else self.array
            peer = case.sklearn().fit(self.train if self.is_one_row else self._peer_training_rows())
            entrants["scikit-learn"] = lambda: peer.transform(given)
            if (
                inverts
                and not isinstance(peer, Pipeline | SimpleImputer)
                and getattr(peer, "inverse_func", True)
            ):
                scaled = peer.transform(given)
                entrants["scikit-learn inverse"] = lambda: peer.inverse_transform(scaled)
        if case.polars_ds and not self.has_nan and not self.is_grouped:
            frozen = case.polars_ds(self.train)
            entrants["polars-ds"] = lambda: frame.with_columns(frozen)
        return race(entrants, partial(self._check, output, tolerance=max(case.tolerance, 0.02)))

    def _peer_training_rows(self) -> Any:
        """A slow fit is not being timed here, so a sample of the rows will do for it."""
        is_slow = any(self.case is CASES[name] for name in SLOW_PEERS)
        return self.array[:: len(self.array) // 200_000 + 1] if is_slow else self.array

    def _by_hand(self) -> Iterator[pl.Expr]:
        assert self.case.by_hand
        for name in self.frame.drop("g", strict=False).columns:
            made = self.case.by_hand(pl.col(name))
            for expr in made if isinstance(made, list) else [made]:
                yield expr.over("g") if self.is_grouped else expr

    def _check(
        self, output: pl.DataFrame, name: str, result: Any, tolerance: float | None = None
    ) -> None:
        width = len(self.fitted.outputs)
        found, expected = (
            _sample(result, width),
            _sample(self.frame if "inverse" in name else output, width),
        )
        if "inverse" in name:
            found, expected = found / expected, expected / expected
        same_gaps = np.array_equal(np.isnan(found), np.isnan(expected))
        if not same_gaps or np.nanmean(abs(found - expected)) > (tolerance or self.case.tolerance):
            raise AssertionError(f"{name} disagrees on {self.expr}")


def _ratio(times: dict[str, float], ours: str) -> float | None:
    return times["scikit-learn"] / times[ours] if {"scikit-learn", ours} <= times.keys() else None


def run(*, full: bool, only: str = "") -> list[dict[str, Any]]:
    """Print the tables, and return the ratios for the chart."""
    header("Fit and transform (ms)", ["input", "transform", "× scikit-learn", *FITTING])
    fitted_rows, floors, ratios = [], [], []
    for shape, names in (FULL if full else QUICK).items():
        names = [name for name in names if only in f"{shape}: {name}"]
        if not names:
            continue
        frame = INPUTS[shape]()
        floors.append([shape, *_floor(frame).values()])
        for name in names:
            contest = Contest(CASES[name], frame)
            times = contest.fitting()
            ratios += [
                {"input": shape, "transform": name, "way": way, "ratio": _ratio(times, way)}
                for way in ("inline lazy", "fit_transform")
            ]
            row([shape, name, ratios[-1]["ratio"], *map(times.get, FITTING)])
            times = contest.applying()
            fitted_rows.append([shape, name, _ratio(times, "transform"), *map(times.get, FITTED)])
    header("Already fitted (ms)", ["input", "transform", "× scikit-learn", *FITTED])
    for cells in fitted_rows:
        row(cells)
    header("The floor (ms)", ["input", "read once: `sum()`", "read and write: `x + 1`"])
    for cells in floors:
        row(cells)
    return ratios


def _floor(frame: pl.DataFrame) -> dict[str, float]:
    x = cs.exclude("g").as_expr()
    return race({"read": lambda: frame.select(x.sum()), "write": lambda: frame.with_columns(x + 1)})
