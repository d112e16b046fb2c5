"""What is written appears whole, locally, and no more readable than what it replaces."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import polars_scale as ps
from polars_scale._core.files import local_path

FRAME = pl.DataFrame({"x": [0, 1, 2, 4]})
FITTED = ps.fit(FRAME, pl.col("x").scale.minmax())

KILLED_MIDWAY = """
import os, sys
import polars as pl
import polars_scale as ps

frame = pl.DataFrame({"x": [0, 1]})
fatal = frame.lazy().map_batches(lambda _: os._exit(9))
ps.fit(frame, pl.col("x").scale.minmax()).sink_parquet([frame, fatal], sys.argv[1])
"""


def test_a_killed_sink_leaves_no_rows_and_can_be_run_again(tmp_path):
    out = tmp_path / "out"
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, out]).returncode == 9
    assert list(tmp_path.rglob("part-00000"))
    assert not out.exists()
    assert not list(tmp_path.rglob("*.parquet"))
    FITTED.sink_parquet([FRAME[:2], FRAME[2:]], out)
    assert pl.read_parquet(out)["x"].to_list() == [0, 0.25, 0.5, 1]
    assert list(tmp_path.iterdir()) == [out]


def test_an_empty_folder_keeps_its_mode_and_its_link(tmp_path):
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "link").symlink_to(tmp_path / "private")
    FITTED.sink_parquet(FRAME, tmp_path / "link")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o700
    assert pl.read_parquet(tmp_path / "link").height == 4


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    def intrude(batch):
        (tmp_path / "theirs").write_text("kept")
        return batch

    with pytest.raises(OSError, match="not empty"):
        FITTED.sink_parquet(FRAME.lazy().map_batches(intrude), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["theirs"]


def test_the_working_directory_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="give a new folder inside it"):
        FITTED.sink_parquet(FRAME, ".")


def test_a_worker_that_does_not_share_the_folder(tmp_path):
    shared = tmp_path / "shared"
    with (
        ThreadPoolExecutor(1, initializer=shutil.rmtree, initargs=[shared]) as pool,
        pytest.raises(FileNotFoundError, match="storage that all workers share"),
    ):
        FITTED.sink_parquet([FRAME], shared / "out", executor=pool)


@pytest.mark.parametrize(
    "url", ["s3://bucket/out", Path("s3://bucket/out"), "file:///out", "cache::GS://bucket/out"]
)
def test_a_url_is_refused_before_anything_is_read(url, tmp_path, monkeypatch, counted):
    monkeypatch.chdir(tmp_path)
    source, reads = counted(FRAME)
    for call in (FITTED.save, ps.load, lambda folder: FITTED.sink_parquet([source], folder)):
        with pytest.raises(ValueError, match="expected a local path, got a URL"):
            call(url)
    assert not reads
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["C:/fits/a.json", "12:30.json", "runs/at:/a", "./s3:/a"])
def test_a_colon_alone_is_no_url(path):
    assert local_path(path) == Path(path)


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_draft_is_no_more_readable_than_the_file(tmp_path, monkeypatch, mode):
    path, modes, write = tmp_path / "fit.json", [], Path.write_text
    path.touch()
    path.chmod(mode)

    def watched(draft, *arguments, **options):
        write(draft, *arguments, **options)
        modes.append(os.stat(draft).st_mode & 0o777)

    monkeypatch.setattr(Path, "write_text", watched)
    FITTED.save(path)
    assert [found & ~mode for found in modes] == [0]
    assert path.stat().st_mode & 0o777 == mode
