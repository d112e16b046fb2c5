"""The inputs. All are generated from fixed seeds, and positive so that every transform applies."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

TALL = (5_000_000, 8)


def table(rows: int, columns: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    return pl.DataFrame({f"x{i}": random.lognormal(1 + i % 3, 0.6, rows) for i in range(columns)})


def _with_gaps(share: float, gap: float | None) -> pl.DataFrame:
    frame, random = table(*TALL), np.random.default_rng(1)
    return pl.DataFrame(
        s.scatter(np.flatnonzero(random.random(len(s)) < share), gap) for s in frame
    )


def grouped(groups: int, rows: int = TALL[0]) -> pl.DataFrame:
    keys = np.random.default_rng(2).integers(0, groups, rows)
    return table(rows, TALL[1]).with_columns(g=keys)


INPUTS: dict[str, Callable[[], pl.DataFrame]] = {
    "5M x 8": lambda: table(*TALL),
    "1 x 25": lambda: table(1, 25),
    "1,000 x 8": lambda: table(1000, 8),
    "12,500 x 8": lambda: table(12_500, 8),
    "250k x 8": lambda: table(250_000, 8),
    "50M x 1": lambda: table(50_000_000, 1),
    "2,000 x 1,500": lambda: table(2000, 1500),
    "1,000 x 1,000": lambda: table(1000, 1000),
    "25,000 x 1,000": lambda: table(25_000, 1000),
    "500k x 8, gamma": lambda: pl.DataFrame(
        np.random.default_rng(4).gamma(0.7, 30, (8, 500_000)),
        [f"x{i}" for i in range(8)],
        orient="col",
    ),
    "10% nulls": lambda: _with_gaps(0.1, None),
    "0.1% NaN": lambda: _with_gaps(0.001, np.nan),
    "Int64": lambda: table(*TALL).select((pl.all() * 1000).cast(pl.Int64) + 1),
    "Float32": lambda: table(*TALL).cast(pl.Float32),
    "500 chunks": lambda: pl.concat((table(10_000, 8, seed) for seed in range(500)), rechunk=False),
    "100 groups": lambda: grouped(100),
    "100,000 groups": lambda: grouped(100_000),
}


def write_file(path: Path, rows: int) -> None:
    """Write 8 Float64 columns, as Parquet or CSV by the suffix."""
    step = min(rows, 3_750_000)
    frame = pl.concat(table(step, 8, seed).lazy() for seed in range(rows // step))
    (frame.sink_csv if path.suffix == ".csv" else frame.sink_parquet)(path)
