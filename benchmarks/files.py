"""File to file: time and peak memory, at two sizes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.data import write_file
from benchmarks.file_job import jobs
from benchmarks.timing import header, row

SMALL, LARGE = 3_750_000, 37_500_000
CSV_JOBS = ("floor: read and write", "zscore", "zscore by hand", "zscore in DuckDB", "robust")


def _run(name: str, source: Path, expected: dict[Path, pl.DataFrame]) -> list[float]:
    target = source.with_name("out.parquet")
    command = [sys.executable, "-m", "benchmarks.file_job", name, str(source), str(target)]
    figures = subprocess.check_output(command, text=True).split()[-2:]
    if name.startswith("zscore"):
        head = pl.read_parquet(target, n_rows=1000)
        assert_frame_equal(head, expected.setdefault(source, head))
    target.unlink(missing_ok=True)
    return [float(figure) for figure in figures]


def run(*, full: bool) -> None:
    sizes = {"0.24 GB": SMALL, "2.4 GB": LARGE} if full else {"0.24 GB": SMALL}
    header(
        "Files of 8 Float64 columns",
        ["format", "job", *(f"{unit}, {size}" for size in sizes for unit in ("s", "MB"))],
    )
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("parquet", "csv") if full else ("parquet",):
            sources = [Path(folder, f"{rows}.{suffix}") for rows in sizes.values()]
            for source, rows in zip(sources, sizes.values(), strict=True):
                write_file(source, rows)
            expected: dict[Path, pl.DataFrame] = {}
            for name in (
                jobs("in.parquet", "out.parquet") if full and suffix == "parquet" else CSV_JOBS
            ):
                row(
                    [suffix, name, *(f for source in sources for f in _run(name, source, expected))]
                )
            for source in sources:
                source.unlink()
