"""Running one task for each part of the data, here or on an executor."""

import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from itertools import islice
from multiprocessing.context import BaseContext
from typing import cast

import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.polars.scopes import named
from polars_scale._plan.schema import check_frame

type AnyFrame = pl.DataFrame | pl.LazyFrame
type Data = AnyFrame | Sequence[AnyFrame]

# Bounds the coordinator's memory: tasks are submitted only this far ahead of the merging.
BYTES_AHEAD = 200_000_000
_LEAST_AHEAD = 16


class Parts:
    """One frame, or a list of frames with the same columns."""

    def __init__(self, data: Data, executor: Executor | None = None) -> None:
        self._is_list = isinstance(data, list | tuple)
        self.frames: list[AnyFrame] = (
            list(data) if isinstance(data, Sequence) and self._is_list else [cast(AnyFrame, data)]
        )
        if not self.frames:
            raise ValueError("the list of parts is empty; check the pattern that found the files")
        for frame in self.frames:
            check_frame(frame)
        if executor is not None:
            _check_executor(executor)
        self.executor = executor
        self.schema = self._first_schema()

    def map[T](self, task: Callable[[int, AnyFrame], T]) -> Iterator[T]:
        """Yield the result for each part, in order. An error names its part."""
        if not self._is_list and self.executor is None:
            yield task(0, self.frames[0])
            return
        jobs = (partial(_on_part, task, self.schema, *part) for part in enumerate(self.frames))
        if self.executor is None:
            yield from (job() for job in jobs)
        else:
            yield from _in_order(self.executor, jobs, len(pickle.dumps(task)))

    def _first_schema(self) -> pl.Schema:
        """Return the schema of the first part with rows: an empty file may have any."""
        if not self._is_list:
            (frame,) = self.frames
            if isinstance(frame, pl.DataFrame):
                return pl.Schema(dtypes.schema_of(frame), check_dtypes=False)
            return frame.collect_schema()
        heads = (_on_part(_head, None, *part) for part in enumerate(self.frames))
        widest = pl.DataFrame()
        for head in heads:
            if head.height:
                return self._with_values(head)
            widest = max(widest, head, key=lambda frame: frame.width)
        return widest.schema

    def _with_values(self, head: pl.DataFrame) -> pl.Schema:
        """Take each dtype from a part with values, as a CSV column of blanks is read as text."""
        schema = head.schema
        doubtful = {c.name for c in head if c.has_nulls() and c.dtype in (pl.String, pl.Null)}
        for index, part in enumerate(self.frames):
            if not doubtful:
                break
            found = _on_part(partial(_filled, doubtful), None, index, part)
            schema.update(found)
            doubtful -= found.keys()
        return schema


def _check_executor(executor: Executor) -> None:
    if not hasattr(executor, "submit"):
        raise TypeError(f"`executor` must be a concurrent.futures.Executor, got {executor!r}")
    # Pools keep their context under various private names, so it is found by its type.
    held = getattr(executor, "__dict__", {}).values()
    if any(isinstance(each, BaseContext) and each.get_start_method() == "fork" for each in held):
        raise ValueError(
            "`executor` starts its workers by fork, after which Polars hangs; use "
            'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))'
        )


def _run[T](job: Callable[[], T], _unique: str) -> T:
    return job()


def _in_order[T](
    executor: Executor, jobs: Iterator[Callable[[], T]], job_bytes: int
) -> Iterator[T]:
    # Dask answers a task that equals an earlier one from memory, though its files may have changed.
    jobs = (partial(_run, job, uuid.uuid4().hex) for job in jobs)
    futures: deque[Future[T]] = deque(map(executor.submit, islice(jobs, _LEAST_AHEAD)))
    result_bytes = 0
    try:
        while futures:
            result = futures.popleft().result()
            result_bytes = max(result_bytes, len(pickle.dumps(result)))
            ahead = max(BYTES_AHEAD // (job_bytes + result_bytes), _LEAST_AHEAD)
            futures.extend(map(executor.submit, islice(jobs, max(ahead - len(futures), 0))))
            yield result
    finally:
        for future in futures:
            future.cancel()


def _head(_: int, part: AnyFrame) -> pl.DataFrame:
    return part.lazy().head(1).collect()


def _on_part[T](
    task: Callable[[int, AnyFrame], T], schema: pl.Schema | None, index: int, part: AnyFrame
) -> T:
    try:
        if schema is not None and list(part.collect_schema().items()) != list(schema.items()):
            part = _conformed(part, schema)
        return task(index, part)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise type(error)(f"part {index}{_file_of(part)}: {error}") from error


def _file_of(part: AnyFrame) -> str:
    """Name the file that a part scans, unless it is so damaged that Polars cannot plan it."""
    try:
        plan = part.lazy().explain(optimized=False)
    except pl.exceptions.PolarsError, OSError:
        return ""
    path = plan.partition(" SCAN [")[2].partition("]\n")[0]
    return f" ({path})" if path else ""


def _filled(names: Iterable[str], _: int, part: AnyFrame) -> dict[str, pl.DataType]:
    """Return the dtypes of those of these columns that have a value in the part."""
    schema = part.collect_schema()
    firsts = {n: part.lazy().select(named(n).drop_nulls().head(1)) for n in names if n in schema}
    return {name: schema[name] for name, first in firsts.items() if first.collect().height}


def _conformed(part: AnyFrame, schema: pl.Schema) -> AnyFrame:
    found = part.collect_schema()
    others = [name for name in schema if name in found and found[name] != schema[name]]
    if blank := set(others) - _filled(others, 0, part).keys():
        part = part.with_columns(pl.lit(None, schema[name]).alias(name) for name in blank)
        found = part.collect_schema()
    differences = [
        f"{name!r} is {found.get(name, 'absent')} here "
        f"and {schema.get(name, 'absent')} in the first part"
        for name in {**schema, **found}
        if name not in found or name not in schema or found[name] != schema[name]
    ]
    if not differences:
        return part.select(pl.nth([found.names().index(name) for name in schema]))
    if _head(0, part).is_empty():
        return pl.DataFrame(schema=schema)
    raise pl.exceptions.SchemaError(f"it has another schema: {'; '.join(differences)}")
