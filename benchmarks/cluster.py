"""What crosses the network, and what the coordinator holds, as the parts multiply."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import polars as pl
from distributed import Client, LocalCluster

import polars_scale as ps
from benchmarks.data import table
from benchmarks.file_job import anonymous_mb, measure
from benchmarks.timing import header, row

PART_ROWS = 50_000
x = ps.wrap(pl.all())
EXPRS = {"zscore": x.scale.zscore(), "robust": x.scale.robust(), "quantile": x.scale.quantile()}


class Metered(Executor):
    """Counts the bytes of tasks and their results."""

    def __init__(self, inner: Executor) -> None:
        self._inner = inner
        self.sent: list[int] = []
        self.returned: list[int] = []

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.sent.append(len(pickle.dumps(task)))
        future = self._inner.submit(task, *args, **kwargs)
        future.add_done_callback(
            lambda done: self.returned.append(len(pickle.dumps(done.result())))
        )
        return future


def _fit(name: str, folder: str, count: int) -> None:
    parts = [pl.scan_parquet(Path(folder, f"{i}.parquet")) for i in range(count)]
    loopback: Any = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
        Client(cluster) as client,
    ):
        executor, idle = Metered(client.get_executor()), anonymous_mb()
        seconds, peak = measure(
            lambda: ps.fit(parts, EXPRS[name], executor=executor, progress=False)
        )
    tasks = len(executor.sent)
    row(
        [
            name,
            count,
            tasks // count,
            sum(executor.sent) / tasks / 1000,
            sum(executor.returned) / tasks / 1000,
            peak - idle,
            seconds,
        ]
    )


def run(*, full: bool) -> None:
    if not full:
        return
    header(
        f"Two Dask workers, parts of {PART_ROWS:,} x 8",
        [
            "transform",
            "parts",
            "passes",
            "kB sent per part and pass",
            "kB returned",
            "coordinator MB",
            "s",
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        for i in range(1000):
            table(PART_ROWS, 8, i).write_parquet(Path(folder, f"{i}.parquet"))
        for name in EXPRS:
            for count in (10, 100, 1000):
                command = [sys.executable, "-m", "benchmarks.cluster", name, folder, str(count)]
                print(subprocess.check_output(command, text=True), end="", flush=True)


if __name__ == "__main__":
    _fit(sys.argv[1], sys.argv[2], int(sys.argv[3]))
