"""Bins, interactions and polynomials let a linear model follow a wave.

The recipe for the data is from chapter 4 of Müller and Guido's Introduction to Machine
Learning with Python.
"""

import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression

import polars_scale as ps


def wave(rows: int, seed: int) -> pl.DataFrame:
    random = np.random.RandomState(seed)
    x = random.uniform(-3, 3, rows)
    return pl.DataFrame({"x": x, "y": (np.sin(4 * x) + x + random.normal(size=rows)) / 2})


train, test = wave(1000, 42), wave(10_000, 0)
unit = ps.col("x").scale.minmax(-1, 1)
bins = ps.col("x").scale.bin(10).scale.onehot()
feature_sets = {
    "a line": [unit],
    "a level for each bin": [bins],
    "a slope for each bin too": [bins, ps.interact(bins, "x")],
    "a polynomial of degree 13": [unit, unit.scale.poly(13)],
}

for title, features in feature_sets.items():
    fitted = ps.fit(train, features)
    known, new = (fitted.transform(rows).select(fitted.outputs) for rows in (train, test))
    score = LinearRegression().fit(known, train["y"]).score(new, test["y"])
    print(f"{title}: test R² {score:.2f}")
