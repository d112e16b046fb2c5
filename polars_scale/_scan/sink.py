"""Writing one Parquet file for each part of the data."""

from functools import partial
from pathlib import Path

from polars_scale._core.files import whole_file, whole_folder
from polars_scale._engines.polars.query import Query
from polars_scale._scan.parts import AnyFrame, Parts
from polars_scale._scan.progress import progress_bar


def sink_parts(
    query: Query, parts: Parts, folder: Path, remainder: str, *, progress: bool
) -> list[Path]:
    folder, count = folder.resolve(), len(parts.frames)
    with (
        whole_folder(folder) as draft,
        progress_bar(progress, "writing", "files", count) as advance,
    ):
        written = []
        for path in parts.map(partial(_sink_part, query, remainder, draft, count)):
            written.append(path)
            advance(1)
        # A killed worker leaves the file that it was writing.
        for unfinished in set(draft.iterdir()).difference(written):
            unfinished.unlink(missing_ok=True)
        # The suffix comes last, so that a search of the parent for Parquet files finds no draft.
        names = [path.rename(path.with_suffix(".parquet")).name for path in written]
    return [folder / name for name in names]


def _sink_part(
    query: Query, remainder: str, draft: Path, count: int, index: int, part: AnyFrame
) -> Path:
    if not draft.is_dir():
        raise FileNotFoundError(
            f"a worker does not see the folder {draft}; write to storage that all workers "
            "share, at the same path"
        )
    # The name depends on the part alone, so a retry replaces its own file.
    path = draft / f"part-{index:0{max(5, len(str(count)))}}"
    rows = part.lazy()
    with whole_file(path) as file, query.explaining(rows):
        query.applied(rows, remainder).sink_parquet(file)
    return path
