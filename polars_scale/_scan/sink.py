"""Writing one Parquet file for each part of the data."""

from functools import partial
from pathlib import Path

from polars_scale._fit.files import remove_drafts, write_atomically
from polars_scale._fit.parts import AnyFrame, Parts
from polars_scale._fit.progress import progress_bar
from polars_scale._fit.query import Query


def sink_parts(query: Query, parts: Parts, folder: Path, *, progress: bool) -> list[Path]:
    folder = folder.expanduser().resolve()
    # No input can then be overwritten, and no file of an earlier run be taken for new.
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty; give a new or empty folder for the output")
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    with progress_bar(progress, "writing", "files", len(parts.frames)) as advance:
        for path in parts.map(partial(_sink_part, query, folder, len(parts.frames))):
            paths.append(path)
            advance(1)
    return paths


def _sink_part(query: Query, folder: Path, count: int, index: int, part: AnyFrame) -> Path:
    # The name depends on the part alone, so a retry replaces its own file.
    path = folder / f"part-{index:0{max(5, len(str(count)))}}.parquet"
    write_atomically(path, query.with_columns(part.lazy()).sink_parquet)
    remove_drafts(path)
    return path
