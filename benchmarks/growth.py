"""How time grows with the data, and the cost of importing."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import polars as pl

import polars_scale as ps
from benchmarks.data import grouped, table
from benchmarks.timing import header, race, row

_IMPORT = """
import polars, time
start = time.perf_counter()
import polars_scale
print(time.perf_counter() - start)
"""


def run(*, full: bool) -> None:
    header(
        "Ten times the data, through `fit_transform` (ms)",
        ["what grows", "transform", "before", "after", "factor"],
    )
    rows = 500_000 if full else 50_000
    steps: dict[str, Callable[[int], pl.DataFrame]] = {
        f"{rows:,} rows of 8 columns": lambda factor: table(rows * factor, 8),
        "150 columns of 2,000 rows": lambda factor: table(2000, 150 * factor),
        f"10,000 groups in {4 * rows:,} rows": lambda factor: grouped(10_000 * factor, 4 * rows),
    }
    x = ps.wrap(pl.exclude("g"))
    for what, make in steps.items():
        frames = {"before": make(1), "after": make(10)}
        for name, expr in {"zscore": x.scale.zscore(), "robust": x.scale.robust()}.items():
            expr = expr.over("g") if "groups" in what else expr
            times = race({k: partial(ps.fit_transform, f, expr) for k, f in frames.items()})
            row([what, name, *times.values(), times["after"] / times["before"]])
    seconds = min(float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(3))
    print(f"\n`import polars_scale` adds {seconds * 1000:.1f} ms to `import polars`.")
