"""A lazy frame that fits only when it is collected.

The rows come from an IO source, into which Polars cannot see. So nothing downstream is pushed
into the fit, but two things must be put back:

- Polars refuses to sink onto a file that the plan scans. `_witness` shows it those scans.
- Each pass over a lazy fit would make that fit again. `fitting_once` shares it between passes.

This is the only use of `register_io_source` and `pipe_with_schema`, which Polars marks as
unstable. tests/test_deferred.py checks what is assumed of them.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from threading import Lock, get_ident
from typing import NamedTuple
from uuid import UUID, uuid4

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.scopes import named


class Transformed(NamedTuple):
    """A fit's query, and the context in which its errors are explained."""

    query: pl.LazyFrame
    explaining: Callable[[], AbstractContextManager[None]]


Fit = Callable[[pl.LazyFrame], Transformed]


def deferred(source: pl.LazyFrame, fit: Fit, schema: pl.Schema | None) -> pl.LazyFrame:
    """Return a frame with the rows of `fit(source)`, which is called at each collect or sink.

    If `schema` is None, the first request for the schema calls `fit` as well.
    """
    return _when_planned(_Node(_Stage(source, fit, schema)))


@contextmanager
def fitting_once(source: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    """Give `source` as a frame whose lazy fits are each made once, however often it is read.

    Other frames are not affected, whichever thread collects them. After the block, or in
    another process, the frame fits afresh like `source`.
    """
    with _new_run() as run:
        yield _within(run, source)


@dataclass
class _Stage:
    """One lazy fit: what it reads, how it fits, and the columns that it gives."""

    source: pl.LazyFrame
    fit: Fit
    schema: pl.Schema | None
    key: UUID = field(default_factory=uuid4)

    def output_schema(self) -> pl.Schema:
        if self.schema is None:
            with fitting_once(self.source) as source:
                self.schema = self.fit(source).query.collect_schema()
        return self.schema

    def scan(self, run: UUID | None) -> pl.LazyFrame:
        return register_io_source(
            partial(self._batches, run),
            schema=self.output_schema(),
            is_pure=True,
            explain_name="fit_transform",
        )

    def _batches(
        self,
        outer: UUID | None,
        columns: list[str] | None,
        predicate: pl.Expr | None,
        rows: int | None,
        _: int | None,
    ) -> Iterator[pl.DataFrame]:
        with _new_run() as own:
            query, explaining = self._fitted(outer if outer in _open_runs else own)
            if rows is not None:
                query = query.head(rows)
            if predicate is not None:
                query = query.filter(predicate)
            if columns is not None:
                # Polars counts rows by asking for no columns, and an empty `select` has no rows.
                query = query.select(map(named, columns)) if columns else query.drop(cs.all())
            with explaining():
                yield from unstable.batches(query)

    def _fitted(self, run: UUID) -> Transformed:
        shared = _open_runs.get(run, {}).setdefault(self.key, _Shared())
        with shared.lock:
            if shared.fitted is None:
                fitted = self.fit(_within(run, self.source))
                _check_columns(self.output_schema(), fitted.query.collect_schema())
                shared.fitted = fitted
            return shared.fitted


class _Node:
    """Stands for a stage in a plan, and chooses its scan each time that Polars plans."""

    def __init__(self, stage: _Stage) -> None:
        self._stage = stage
        self._alone: pl.LazyFrame | None = None

    def __call__(self) -> pl.LazyFrame:
        stage, run = self._stage, _planning.get(get_ident())
        if run in _open_runs:
            return stage.scan(run)
        # Polars merges two mentions of a frame, as in a self-join, only if they share one scan.
        if self._alone is None:
            witness = _witness(stage.source, stage.output_schema())
            self._alone = pl.concat([witness, stage.scan(None)])
        return self._alone

    def __reduce__(self) -> tuple[type[_Node], tuple[_Stage]]:
        # Each further copy of the source would multiply the size of a chain of fits.
        return _Node, (self._stage,)


@dataclass
class _Shared:
    """A stage's fitted query, for all the passes of one run."""

    fitted: Transformed | None = None
    lock: Lock = field(default_factory=Lock)


# A run is one outermost fit. Plans hold only its key, so they pickle, and cannot outlive it.
_open_runs: dict[UUID, dict[UUID, _Shared]] = {}
# The run whose query each thread is planning. Polars' own threads keep no context variables.
_planning: dict[int, UUID] = {}


@contextmanager
def _new_run() -> Iterator[UUID]:
    run = uuid4()
    _open_runs[run] = {}
    try:
        yield run
    finally:
        del _open_runs[run]


def _within(run: UUID, source: pl.LazyFrame) -> pl.LazyFrame:
    """Return `source`, marked so that the stages in it join `run`.

    Polars plans a query depth first on one thread, so exactly those stages are planned
    between `_enter` and `_leave`.
    """
    return _when_planned(partial(_enter, run, source))


def _enter(run: UUID, source: pl.LazyFrame) -> pl.LazyFrame:
    if _planning.get(get_ident()) in _open_runs:
        return source
    _planning[get_ident()] = run
    return source.pipe_with_schema(_leave)


def _leave(source: pl.LazyFrame, _: pl.Schema) -> pl.LazyFrame:
    del _planning[get_ident()]
    return source


def _when_planned(choose: Callable[[], pl.LazyFrame]) -> pl.LazyFrame:
    return pl.LazyFrame().pipe_with_schema(lambda *_: choose())


def _witness(source: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    """Return an empty frame whose plan holds the scans of `source`, but does not run them.

    The optimiser would remove a `head(0)`, but keeps two slices that leave nothing. Given those,
    the streaming engine starts no work, and the in-memory engine stops after the first row.
    """
    rows = pl.concat([pl.LazyFrame(height=1), _emptied(source, pl.Schema())])
    return _emptied(rows.head(1).slice(1, 1), schema)


def _emptied(frame: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    """Drop all rows in a way that the optimiser cannot use to prune `frame`."""
    return frame.map_batches(
        lambda _: pl.DataFrame(schema=schema),
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
        streamable=True,
    )


def _check_columns(promised: pl.Schema, found: pl.Schema) -> None:
    for pair in zip_longest(promised.items(), found.items()):
        if pair[0] != pair[1]:
            was, now = (f"column {c[0]!r} ({c[1]})" if c else "no column" for c in pair)
            raise ValueError(
                f"this query's schema has {was} where the fit now gives {now}, as the source's "
                "columns or categories have changed; call ps.fit_transform again"
            )
