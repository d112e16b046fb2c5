"""How time and memory grow with each dimension of a job, and the cost of importing.

Each job runs in a process of its own, under a cap on memory, at one size and at ten times it.
"""

import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import polars as pl

import polars_scale as ps
from benchmarks.data import table
from benchmarks.file_job import anonymous_mb, measure
from benchmarks.timing import header, row

Job = Callable[[], object]
x = ps.col("^x.*$")
_CAP_BYTES, _MOST_SECONDS = 8 * 2**30, 120

_IMPORT = """
import polars, time
start = time.perf_counter()
import polars_scale
print(time.perf_counter() - start)
"""


def _keyed(rows: int, keys: int) -> pl.DataFrame:
    codes = pl.Series(np.random.default_rng(2).integers(0, keys, rows))
    return table(rows, 1).with_columns(g="key " + codes.cast(pl.String))


def _chain(steps: int) -> pl.Expr:
    return reduce(lambda expr, _: expr.scale.symlog().scale.zscore(), range(steps // 2), x)


# Each gives a frame and an expression, for a size of 1 or 10.
DIMENSIONS: dict[str, Callable[[int], tuple[pl.DataFrame, pl.Expr]]] = {
    "500,000 rows: zscore": lambda n: (table(500_000 * n, 8), x.scale.zscore()),
    "150 columns: zscore": lambda n: (table(2000, 150 * n), x.scale.zscore()),
    "150 columns: robust": lambda n: (table(2000, 150 * n), x.scale.robust()),
    "77 columns: normalize_rows": lambda n: (table(2000, 77 * n), ps.normalize_rows(x)),
    "20 columns: shared zscore": lambda n: (table(2000, 20 * n), ps.shared(x.scale.zscore())),
    "100 products: interact": lambda n: (table(2000, 10 * n), ps.interact(x, pl.nth(range(10)))),
    "10,000 groups: zscore": lambda n: (_keyed(1_000_000, 10_000 * n), x.scale.zscore().over("g")),
    "10,000 groups: robust": lambda n: (_keyed(1_000_000, 10_000 * n), x.scale.robust().over("g")),
    "100,000 categories: frequency": lambda n: (
        _keyed(2_000_000, 100_000 * n),
        ps.col("g").scale.frequency(),
    ),
    "1,000 bins": lambda n: (table(1_000_000, 1), x.scale.bin(1000 * n, method="quantile")),
    "10 bins: onehot": lambda n: (
        table(1_000_000, 1),
        x.scale.bin(10 * n, method="quantile").scale.onehot(),
    ),
    "5 knots: spline": lambda n: (table(200_000, 1), x.scale.spline(5 * n)),
    "10 steps in a chain": lambda n: (table(20_000, 1), _chain(10 * n)),
}


def _exprs(frame: pl.DataFrame, expr: pl.Expr) -> Job:
    fitted = ps.fit(frame, expr)
    return lambda: frame.lazy().select(fitted.exprs()).collect()


WAYS: dict[str, Callable[[pl.DataFrame, pl.Expr], Job]] = {
    "inline eager": lambda frame, expr: partial(frame.select, expr),
    "inline lazy": lambda frame, expr: frame.lazy().select(expr).collect,
    "fit_transform": lambda frame, expr: partial(ps.fit_transform, frame, expr),
    "lazy fit_transform": lambda frame, expr: (
        lambda: ps.fit_transform(frame.lazy(), expr).collect()
    ),
    "exprs()": _exprs,
}


def _stages(size: int) -> Job:
    def stage(rows: pl.LazyFrame, _: int) -> pl.LazyFrame:
        return ps.fit_transform(rows, x.scale.zscore())

    rows = table(100_000, 2).lazy()
    return lambda: reduce(stage, range(2 * size), rows).collect()


def _parts(size: int) -> Job:
    parts = [
        _keyed(1000, 100).with_columns(pl.col("g") + f" {i}").lazy() for i in range(100 * size)
    ]
    return partial(ps.fit, parts, x.scale.zscore().over("g"))


def _file_columns(size: int) -> Job:
    return partial(ps.fit, table(100_000, 50 * size).lazy(), x.scale.quantile())


def _stats(size: int) -> Job:
    fitted = ps.fit(table(100, 200 * size), x.scale.zscore())
    return lambda: fitted.stats


def _backward(size: int) -> Job:
    return partial(ps.select_stepwise, table(4000, 80 * size), "x0", direction="backward")


OTHERS: dict[str, Callable[[int], Job]] = {
    "2 lazy fits in a row": _stages,
    "100 parts with new groups": _parts,
    "50 columns: streamed quantile": _file_columns,
    "200 columns: stats": _stats,
    "80 features: backward stepwise": _backward,
}


def _one(what: str, way: str, size: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))
    ps.fit_transform(table(9, 1).lazy(), x.scale.robust()).select(x.scale.zscore()).collect()
    job = WAYS[way](*DIMENSIONS[what](size)) if way else OTHERS[what](size)
    idle = anonymous_mb()
    seconds, peak = measure(job)
    print(seconds * 1000, peak - idle)


def _figures(what: str, way: str, size: int) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.growth", what, way, str(size)]
    try:
        printed = subprocess.check_output(command, text=True, timeout=_MOST_SECONDS)
    except subprocess.SubprocessError:
        return [float("inf")] * 2
    return [float(figure) for figure in printed.split()]


def run(*, full: bool) -> None:
    header(
        "Ten times the size",
        ["what grows", "way", "ms before", "ms after", "factor", "MB before", "MB after"],
    )
    jobs = [(what, way) for what in DIMENSIONS for way in (WAYS if full else ["fit_transform"])]
    for what, way in [*jobs, *((what, "") for what in OTHERS if full)]:
        (before, small), (after, large) = (_figures(what, way, size) for size in (1, 10))
        row([what, way, before, after, after / before, small, large])
    seconds = min(float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(3))
    print(f"\n`import polars_scale` adds {seconds * 1000:.1f} ms to `import polars`.")


if __name__ == "__main__":
    _one(sys.argv[1], sys.argv[2], int(sys.argv[3]))
