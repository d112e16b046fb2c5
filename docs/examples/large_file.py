"""A nightly job: fit on a large history, save the fit, and apply it to the next file.

    python large_file.py [millions of rows]

It writes its own input, 2 million orders by default, into a temporary folder. Memory stays
the same however many there are.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import polars_scale as ps


def write_orders(path: Path, seed: int, inflation: float = 1.0) -> None:
    random, rows = np.random.default_rng(seed), 1_000_000
    shop = random.integers(0, 50, rows)
    orders = {
        "shop": shop,
        "amount": random.lognormal(2 + shop / 25, 1) * inflation,
        "minutes": random.gamma(2, 15, rows),
    }
    pl.DataFrame(orders).write_parquet(path)


features = {
    "amount_z": ps.col("amount").scale.log().scale.zscore().over("shop"),
    "minutes_decile": ps.col("minutes").scale.bin(10, method="quantile"),
}

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for part in range(int(sys.argv[1]) if len(sys.argv) > 1 else 2):
        write_orders(folder / f"history-{part}.parquet", seed=part + 1)
    write_orders(folder / "today.parquet", seed=0, inflation=1.5)

    history = pl.scan_parquet(folder / "history-*.parquet")
    ps.fit(history, **features).save(folder / "scaler.json")

    today = pl.scan_parquet(folder / "today.parquet")
    ps.load(folder / "scaler.json").transform(today).sink_parquet(folder / "scaled.parquet")

    # Prices rose by half. Only the frozen statistics can show it.
    frozen, refitted = (
        rows.select(pl.col("amount_z").mean().abs()).collect().item()
        for rows in (
            pl.scan_parquet(folder / "scaled.parquet"),
            ps.fit_transform(today, **features),
        )
    )
    print(f"today's mean z-score: {frozen:.1f} by the saved fit, {refitted:.1f} if refitted")
