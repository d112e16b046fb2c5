"""One file job in a process of its own. Prints its seconds and peak anonymous MB (Linux)."""

import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

import polars_scale as ps

x = ps.wrap(pl.all())


def _duckdb(source: str, target: str) -> None:
    import duckdb

    moments = ", ".join(f"avg(x{i}) m{i}, stddev(x{i}) s{i}" for i in range(8))
    scores = ", ".join(f"(x{i} - m{i}) / s{i} x{i}" for i in range(8))
    # Snappy is DuckDB's default, and quicker than the Zstandard that Polars writes.
    duckdb.sql(
        f"COPY (SELECT {scores} FROM '{source}', (SELECT {moments} FROM '{source}')) TO '{target}'"
    )


def jobs(source: str, target: str) -> dict[str, Callable[[], object]]:
    rows = pl.scan_csv(source) if source.endswith(".csv") else pl.scan_parquet(source)
    everything = pl.all()
    return {
        "floor: read": lambda: rows.select(everything.sum()).collect(),
        "floor: read and write": lambda: rows.select(everything + 1).sink_parquet(target),
        "zscore": lambda: ps.fit_transform(rows, x.scale.zscore()).sink_parquet(target),
        "zscore by hand": lambda: rows.select(
            (everything - everything.mean()) / everything.std()
        ).sink_parquet(target),
        "zscore inline": lambda: rows.select(x.scale.zscore()).sink_parquet(target),
        "zscore in DuckDB": lambda: _duckdb(source, target),
        "robust": lambda: ps.fit_transform(rows, x.scale.robust()).sink_parquet(target),
        "bin quantile": lambda: ps.fit_transform(rows, x.scale.bin(method="quantile")).sink_parquet(
            target
        ),
        "fit yeojohnson": lambda: ps.fit(rows, x.scale.yeojohnson()),
        "fit boxcox": lambda: ps.fit(rows, x.scale.boxcox()),
        "fit quantile": lambda: ps.fit(rows, x.scale.quantile()),
        "fit bin kmeans": lambda: ps.fit(rows, x.scale.bin(method="kmeans")),
        "anova": lambda: ps.score_features(rows.with_columns(pl.col("x0") > 3), "x0"),
        "mutual_info": lambda: ps.score_features(rows, "x0", method="mutual_info"),
        "stepwise": lambda: ps.select_stepwise(rows, "x0"),
    }


def anonymous_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1000


def measure(job: Callable[[], object]) -> tuple[float, float]:
    samples, done = [anonymous_mb()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(anonymous_mb())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    job()
    done.set()
    return time.perf_counter() - start, max(samples)


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    print(*measure(jobs(source, target)[name]))
